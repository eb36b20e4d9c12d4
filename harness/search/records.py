"""What a run stores."""

from typing import Any, Literal

from pydantic import BaseModel

from harness.farm.records import Measurement, Setup
from harness.scores import Scores
from harness.search.budget import Budget
from harness.tasks.task import CheckResult, DataInfo, Parity, Trained

Sampler = Literal["guided", "tpe", "nsga2", "gp", "grid"]
Status = Literal["proposed", "measured", "over_budget", "stopped_early", "trained", "failed"]


class Trial(BaseModel):
    number: int
    variant: str
    params: dict[str, Any]
    # Of the untrained network at first; of the trained one once it is verified.
    measurement: Measurement | None = None
    short: Trained | None = None
    full: Trained | None = None
    # Search time at which the full training ended.
    trained_at_s: float | None = None
    # A finalist's trained model was measured again and compared with ONNX Runtime.
    parity: Parity | None = None
    # That timing was steady and agreed with the one before training.
    is_timing_confirmed: bool = False
    engine_sha256: str | None = None
    # By check name; empty until the search has checked the fully trained model.
    robustness: dict[str, CheckResult] = {}
    test: Scores | None = None
    # `fault` is from scoring the test split.
    failed_on_test: bool = False
    # The model's own fault. A device's fault leaves no mark on a trial.
    fault: str | None = None
    # The earlier run that did this work, in a warm start.
    adopted_from: str | None = None

    @property
    def failed_checks(self) -> list[str]:
        return [name for name, result in self.robustness.items() if not result.passed]

    def status(self, budget: Budget) -> Status:
        """Derived and never stored, so that another budget can be applied at any time."""
        if self.fault:
            return "failed"
        if self.measurement is None:
            return "proposed"
        if budget.excess(self.measurement):
            return "over_budget"
        return "trained" if self.full else "stopped_early" if self.short else "measured"


class Reference(BaseModel, frozen=True):
    """Shown beside the front: the no-learning baseline, or a team's own model."""

    name: str
    digest: str | None = None
    val: Scores
    test: Scores
    measurement: Measurement | None = None
    # What a reader must know to interpret its scores.
    notes: tuple[str, ...] = ()


class RunInfo(BaseModel):
    task: str
    data: DataInfo
    space: str
    space_summary: dict[str, str]
    setup: Setup
    input_shape: tuple[int, ...]
    metric: str
    metric_names: dict[str, str]
    effort: dict[str, Any]
    sampler: Sampler
    seed: int
    # These may change when a run resumes.
    budget: Budget
    elapsed_s: float = 0
    # The limits under which the search came to its end; None while it has not.
    finished_under: str | None = None
    # Each device's state when the search last looked.
    devices: dict[str, str] = {}
    baseline: Reference | None = None
    compared: list[Reference] = []

    def differences(self, new: "RunInfo") -> list[str]:
        """Why the figures of `new` could not stand on this run's front."""
        found = [f"set-up: {change}" for change in self.setup.differences(new.setup)]
        if self.data.fingerprint != new.data.fingerprint:
            found.append(f"data: {_data_change(self.data, new.data)}")
        space = _less_new_variants(self.space_summary, new.space_summary)
        found += [f"space: {change}" for change in _changes(self.space_summary, space)]
        fixed = {"task", "input_shape", "metric", "sampler", "seed"}
        found += _changes(self.model_dump(include=fixed), new.model_dump(include=fixed))
        return found or _changes(self.effort, new.effort)


def _changes(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    return [
        f"{key} {old.get(key, 'absent')} -> {new.get(key, 'absent')}"
        for key in old | new
        if old.get(key) != new.get(key)
    ]


def _less_new_variants(old: dict[str, str], new: dict[str, str]) -> dict[str, str]:
    """A space may gain variants, since that changes no earlier trial. Keys are 'variant.key'."""

    def variant(key: str) -> str:
        return key.rpartition(".")[0]

    known = set(map(variant, old)) | {""}
    return new if known == {""} else {k: v for k, v in new.items() if variant(k) in known}


def _data_change(old: DataInfo, new: DataInfo) -> str:
    if old.source != new.source:
        return f"{old.source} -> {new.source}"
    before, after = (
        data.preprocessing.model_dump(mode="json", include={"bands", "nodata", "units"})
        | {"scaling": data.preprocessing.scaling.method, "mask_values": list(data.mask_values)}
        for data in (old, new)
    )
    changes = _changes(before, after) or _changes(old.splits, new.splits)
    return (
        changes[0] if changes else f"an image or mask in {new.source} has changed, or its scaling"
    )
