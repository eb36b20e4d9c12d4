"""Measuring any ONNX files."""

from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from harness.errors import ModelFault
from harness.farm.graph import Shapes, load_graph
from harness.farm.input_values import InputValues
from harness.farm.pool import open_farm
from harness.farm.records import Measurement, Reading
from harness.farm.workstation_build import preflight
from harness.progress import SILENT, Progress


@dataclass(frozen=True)
class BenchResult:
    """A measurement, or why the model has none."""

    model: Path
    runtime: str
    measurement: Measurement | None = None
    failure: str | None = None
    cached: bool = False
    generated_inputs: tuple[str, ...] = ()
    """The inputs that were given no values, and were timed with random ones."""

    def as_record(self) -> dict[str, Any]:
        found = self.measurement
        figures = (
            found.model_dump(mode="json") if found else dict.fromkeys(Measurement.model_fields)
        )
        record: dict[str, Any] = {
            "model": str(self.model),
            "runtime": self.runtime,
            "failure": self.failure,
        }
        record["generated_inputs"] = list(self.generated_inputs)
        return {**record, "cached": self.cached, "size_mb": found and found.size_mb, **figures}


def bench(
    models: Sequence[Path],
    device: str | None = None,
    *,
    shapes: Shapes | None = None,
    values: InputValues | None = None,
    fresh: bool = False,
    farm_file: Path | None = None,
    progress: Progress = SILENT,
) -> list[BenchResult]:
    """Measure each model, spread over the devices. One that fails does not stop the others.

    `values` maps an input's name to an array, or to one number that fills the input.
    """
    # A bad file is refused before any device is kept busy.
    generated_inputs = [load_graph(model, shapes, values).generated_inputs for model in models]
    with open_farm(device, farm_file=farm_file, progress=progress) as farm:
        progress.say(f"Measuring on {', '.join(farm.names)}: {farm.setup.label}")
        # Only a build is worth caching: a CPU's timing takes a second, and its load changes.
        fresh = fresh or farm.setup.runtime == "onnxruntime"
        futures = [
            farm.submit(model, fresh=fresh, shapes=shapes, values=values) for model in models
        ]
        results: list[BenchResult] = []
        for model, future, names in zip(models, futures, generated_inputs, strict=True):
            progress.update(f"Measuring {model.name}", len(results) / len(models))
            result = _result(model, farm.setup.runtime, future)
            results.append(replace(result, generated_inputs=names))
    return results


def preflight_all(models: Sequence[Path], *, shapes: Shapes | None = None) -> list[BenchResult]:
    """`preflight` for each model. The results hold failures, and never a measurement."""
    results = []
    for model in models:
        try:
            preflight(model, shapes=shapes)
            results.append(BenchResult(model, "tensorrt"))
        except ModelFault as fault:
            results.append(BenchResult(model, "tensorrt", failure=str(fault)))
    return results


def _result(model: Path, runtime: str, future: Future[Reading]) -> BenchResult:
    try:
        reading = future.result()
    except ModelFault as fault:
        return BenchResult(model, runtime, failure=str(fault))
    return BenchResult(model, runtime, reading.measurement, cached=reading.cached)
