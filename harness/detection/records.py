"""What a bundle says of its model."""

from typing import Any

from pydantic import BaseModel, model_validator

from harness.data.preprocessing import Preprocessing
from harness.farm.records import Measurement
from harness.scores import Scores
from harness.search.budget import Budget
from harness.tasks.task import CheckResult, Parity

FORMAT = 2


class Bundle(BaseModel, frozen=True):
    format: int = FORMAT
    task: str
    trial: int
    params: dict[str, Any]
    parameters: int
    data: str
    simulated: bool
    preprocessing: Preprocessing
    input_shape: tuple[int, ...]
    # Alerts are raised from this output up. None where no threshold was precise enough.
    threshold_logit: float | None
    metric_names: dict[str, str]
    val: Scores
    test: Scores | None
    budget: Budget
    measurement: Measurement
    parity: Parity | None
    # By check name.
    robustness: dict[str, CheckResult] = {}
    # Failed checks, and references that score better.
    warnings: tuple[str, ...] = ()
    # The trial's graph overflowed FP16, and was rewritten after it had been measured.
    is_graph_repaired: bool = False
    # By file name.
    sha256: dict[str, str]

    @model_validator(mode="before")
    @classmethod
    def _migrate_format_1(cls, stored: Any) -> Any:
        if isinstance(stored, dict) and {"reading", "input_shape"} <= stored.keys():
            return stored | {"preprocessing": Preprocessing.from_bundle(stored)}
        return stored
