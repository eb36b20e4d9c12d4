"""What a baseline and a check store."""

import math
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Literal, Self

from pydantic import BaseModel, Field, model_validator

from harness.errors import InputError
from harness.farm.records import Setup
from harness.search.budget import Budget
from harness.tasks.task import DataInfo

FORMAT = 2
MIN_BUILDS, MAX_BUILDS = 3, 100
DEFAULT_RECORDED_BUILDS, DEFAULT_MAX_BUILDS = 8, 64

Verdict = Literal["regression", "board differs", "inconclusive", "improved", "pass", "not checked"]


class Build(BaseModel, frozen=True):
    """One engine, built with no timing cache. It is the unit of repetition."""

    device: str
    # A digest of the board's serial number; None where it has none, or none was recorded.
    hardware_id: str | None = None
    latency_ms: float
    latency_p95_ms: float
    latency_samples_ms: tuple[float, ...] = ()
    steady: bool = True
    # As in `Measurement`.
    calibration_ms: dict[str, float] | None = None
    size_mb: float
    power_w: float | None = None
    energy_mj: float | None = None
    peak_memory_mb: float | None = None
    layers_ms: dict[str, float] = {}
    outputs_are_finite: bool = True
    # Root mean square against the reference outputs, over their deviation.
    output_error: float | None = None
    ap: float | None = None

    def is_from_same_board(self, other: "Build") -> bool:
        if self.hardware_id and other.hardware_id:
            return self.hardware_id == other.hardware_id
        return self.device == other.device


class RecordedModel(BaseModel):
    name: str
    input_shape: tuple[int, ...]
    # False where no inputs can be made up for it, so that its outputs are not compared.
    takes_inputs: bool = True
    builds: list[Build] = []
    # These two are for the tolerances given to `record`.
    detectable_slowdown_pct: float | None = None
    unresolved_aspects: list[str] = []


class Baseline(BaseModel):
    format: int = FORMAT
    recorded_at: datetime = Field(default_factory=lambda: datetime.now(UTC))
    setup: Setup
    budget: Budget
    # The minimum for each model.
    builds: int
    is_recording: bool = False
    models: list[RecordedModel]
    task: str = "fire"
    # Where labelled tiles come from, and their checksum.
    data: DataInfo | None = None
    # By path inside the baseline.
    sha256: dict[str, str]

    @property
    def is_whole(self) -> bool:
        has_minimum = all(len(model.builds) >= self.builds for model in self.models)
        return has_minimum and not self.is_recording

    def find_other_boards(self, builds: Iterable[Build]) -> list[str]:
        """Return the devices of those `builds` whose board took no part in the recording."""
        recorded = {(b.device, b.hardware_id): b for model in self.models for b in model.builds}
        others = (b for b in builds if not any(map(b.is_from_same_board, recorded.values())))
        return sorted({build.device for build in others})


class Tolerances(BaseModel, frozen=True):
    latency_pct: float = 5
    energy_pct: float = 10
    size_pct: float = 10
    output_pct: float = 2
    ap: float = 0.01

    @model_validator(mode="after")
    def _is_positive(self) -> Self:
        for name, value in self:
            if not 0 < value < math.inf:
                option = f"--{name.removesuffix('_pct')}-tolerance"
                raise InputError(f"{option} is {value:g}. Give a number above zero.")
        return self


class Finding(BaseModel, frozen=True):
    aspect: str
    verdict: Verdict
    before: float | None = None
    after: float | None = None
    unit: str = ""
    # In `change_unit`: against the baseline, or for a budget against its limit.
    change: float | None = None
    interval: tuple[float, float] | None = None
    change_unit: str = "%"
    reason: str = ""


class LayerChange(BaseModel, frozen=True):
    """Layers that hold the same nodes of the graph, under their old and new names."""

    before: list[str]
    after: list[str]
    before_ms: float
    after_ms: float


class ModelCheck(BaseModel):
    name: str
    verdict: Verdict = "inconclusive"
    findings: list[Finding] = []
    slower_layers: list[LayerChange] = []
    builds: list[Build] = []
    # Why it no longer builds or runs.
    failure: str | None = None


class Check(BaseModel, frozen=True):
    format: int = FORMAT
    checked_at: datetime = Field(default_factory=lambda: datetime.now(UTC))
    verdict: Verdict
    baseline: str
    baseline_digest: str
    baseline_setup: Setup
    setup: Setup
    changed_versions: list[str]
    # As in "nx1 -> nx2". None if every build was on a board of the baseline.
    changed_board: str | None = None
    tolerances: Tolerances
    models: list[ModelCheck]


def require_builds(option: str, count: int) -> None:
    if not MIN_BUILDS <= count <= MAX_BUILDS:
        raise InputError(f"{option} is {count}. Give a number from {MIN_BUILDS} to {MAX_BUILDS}.")
