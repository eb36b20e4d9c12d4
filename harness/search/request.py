"""What a search is asked to do."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, get_args

from harness.errors import InputError
from harness.search.budget import Budget
from harness.search.records import Sampler
from harness.tasks.options import TaskOptions
from harness.user_files import suggest

MAX_TRIALS = 10_000
MAX_SEED = 2**31 - 1


def plain_sampler(name: object) -> Any:
    return str(name).strip().lower().replace("nsga-ii", "nsga2")


@dataclass(frozen=True, kw_only=True)
class SearchRequest:
    """Each field is the option of `fireharness search` with that name."""

    data: Path | str | None = None
    demo: bool = False
    space: Path | str = "default"
    device: str | None = None
    farm_file: Path | None = None
    budget: Budget = field(default_factory=Budget)
    # None is the task's first: ap for fire, and tile_f1 for smoke.
    metric: str | None = None
    options: TaskOptions = field(default_factory=TaskOptions)
    compare: Sequence[Path | str] = ()
    trials: int | None = None
    timeout_s: float | None = None
    seed: int = 0
    out: Path | str | None = None
    sampler: Sampler | None = None
    warm_start: Sequence[Path | str] = ()
    workers: int | None = None
    ray_address: str | None = None
    parity_tolerance: float = 0.01

    def __post_init__(self) -> None:
        limits = {
            "--trials": (self.trials, 1, MAX_TRIALS),
            "--seed": (self.seed, 0, MAX_SEED),
            "--workers": (self.workers, 1, 256),
            "--parity-tolerance": (self.parity_tolerance, 0, 1),
        }
        for option, (value, low, high) in limits.items():
            if value is not None and not low <= value <= high:
                raise InputError(f"{option} is {value}. Give a number from {low} to {high}.")
        if self.timeout_s is not None and not self.timeout_s > 0:
            raise InputError("--timeout is not above zero. Give a time such as 30m or 2h.")
        if self.sampler not in (None, *get_args(Sampler)):
            hint = suggest(str(self.sampler), get_args(Sampler))
            raise InputError(f"--sampler: '{self.sampler}' is unknown. {hint}")
        if self.demo and self.data:
            raise InputError("--demo searches on simulated scenes. Leave out --demo or --data.")
        for model in self.compare:
            if not Path(model).is_file():
                raise InputError(f"{model}: no such file. Give --compare an ONNX model.")
