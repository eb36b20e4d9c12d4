"""Finished measurements, by graph, set-up, workspace and device."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from harness.farm.graph import Graph
from harness.farm.records import WORKSPACE_NOTE, Measurement, Setup
from harness.locations import cache_dir
from harness.storage import value_digest, write_text

# Part of every file's path. Raise it when the method of measuring changes.
FORMAT = 2


class ResultCache:
    """Answers only with what one of `names` measured, so a result never names a stranger."""

    def __init__(
        self,
        setup: Setup,
        names: Iterable[str],
        *,
        workspace_mib: int | None,
        power_source: str | None,
        needs_power: bool,
    ) -> None:
        self._folder = cache_dir() / f"measurements-{FORMAT}" / value_digest(setup.model_dump())
        self._names = tuple(names)
        self._workspace_mib = workspace_mib
        self._power_sources = {power_source} if needs_power else {power_source, None}

    def find(self, graph: Graph) -> Measurement | None:
        digest = graph.digest
        for name in self._names:
            with suppress(OSError, ValidationError):
                path = self._path(digest, name, self._workspace_mib)
                measurement = Measurement.model_validate_json(path.read_bytes())
                if measurement.power_source in self._power_sources:
                    return measurement
        return None

    def store(self, graph: Graph, measurement: Measurement) -> None:
        """Skip a measurement that another attempt could improve on."""
        if measurement.steady and set(measurement.notes) <= {WORKSPACE_NOTE}:
            path = self._path(graph.digest, measurement.device, measurement.workspace_mib)
            write_text(path, measurement.model_dump_json())

    def _path(self, digest: str, name: str, workspace_mib: int | None) -> Path:
        return self._folder / f"{value_digest([digest, name, workspace_mib])}.json"
