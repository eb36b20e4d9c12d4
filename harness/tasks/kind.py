"""What a task brings beside training. A task is a package with these names, loaded as needed."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from harness.errors import InputError

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray
    from PIL.Image import Image

    from harness.data.preprocessing import Preprocessing
    from harness.data.tiling import Span
    from harness.progress import Progress
    from harness.scores import Scores
    from harness.tasks.options import TaskOptions
    from harness.tasks.parity import Outputs, ParityTiles
    from harness.tasks.task import DataInfo, Task


@dataclass(frozen=True)
class Facts:
    # What it detects, as in "3 fires".
    finding: str
    tile: int
    # The scaling method of format 1 models, which other ONNX files are assumed to take too.
    format_1_scaling: str
    # The threshold of this metric raises alerts.
    alert_metric: str
    # For the model card: what the output is, and how to use it with a {threshold}.
    output: str
    # Of a search that is only to show the tool at work.
    quick_trials: int
    quick_timeout_s: float


@dataclass(frozen=True)
class Survey:
    """What a data set holds."""

    simulator: str | None
    preprocessing: Preprocessing
    # A record for each split, and for each of its keys a heading and a format.
    splits: list[dict[str, Any]]
    columns: Mapping[str, tuple[str, str]]
    unlabelled: int
    sheet_legend: str
    # Why it cannot be trained on.
    refusal: InputError | None = None


@dataclass(frozen=True)
class Finding:
    """In pixels, whole at a pixel's centre. `outline` is one point, or a closed ring."""

    outline: NDArray[np.float64]
    properties: dict[str, Any]
    # Rows and columns of its pixels, where they are few.
    pixels: NDArray[np.int64] | None = None


class Finder(Protocol):
    """Collects one scene's findings, tile by tile."""

    def add(
        self, rows: Span, columns: Span, output: Outputs, has_data: NDArray[np.bool_]
    ) -> Outputs:
        """The logits of the part that the tile owns, to which `has_data` belongs too."""

    def findings(self) -> list[Finding]:
        """The surest first."""


class Validation(Protocol):
    """A data set's validation split, without torch."""

    @property
    def data(self) -> DataInfo: ...

    def parity_tiles(self, batch: int) -> ParityTiles: ...

    def examples(self, onnx: Path, batch: int, val: Scores) -> dict[str, list[Image]]:
        """Pictures of hits, misses and false alarms."""


class TaskKind(Protocol):
    @property
    def FACTS(self) -> Facts: ...

    def open_task(
        self,
        data: Path | str | None,
        options: TaskOptions,
        progress: Progress,
        *,
        quick: bool = ...,
        sources: Mapping[str, str] | None = ...,
    ) -> Task:
        """With no `data`, on simulated data. `sources` are the users' own families."""

    def open_validation(
        self, data: Path | str, options: TaskOptions, progress: Progress = ...
    ) -> Validation: ...

    def survey(self, data: Path, options: TaskOptions, sheet: Path, progress: Progress) -> Survey:
        """Also draws sample tiles to `sheet`."""

    def synthesise(
        self,
        out: Path | str,
        *,
        scenes: int | None = ...,
        size: int | None = ...,
        seed: int = ...,
        backgrounds: Path | str | None = ...,
        progress: Progress = ...,
    ) -> Path: ...

    def label_scores(self, outputs: Outputs, size: tuple[int, ...]) -> Outputs:
        """From a model's outputs for tiles of that size, a score for each label."""

    def new_finder(self, threshold: float) -> Finder: ...
