"""The one training loop: AdamW, cosine schedule, mixed precision, checkpoints and resume."""

import bisect
import itertools
import math
import statistics
import time
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader

from harness.errors import ModelFault
from harness.scores import CurvePoint
from harness.storage import atomic_path, refuse_newer_format
from harness.training.batch import Batch
from harness.training.config import Rates
from harness.training.hardware import (
    classify_out_of_memory,
    low_precision,
    placed_for_training,
    training_device,
)

CHECKPOINT_FORMAT = 1
CHECKPOINT_INTERVAL_S = 30
CURVE_POINTS = 10
# Assessing takes as long as several steps.
MIN_STEPS_A_POINT = 10
WARM_UP_SHARE = 0.05
MAX_GRADIENT_NORM = 1.0
GPU_LOADERS = 4

OnStep = Callable[[float], None]


class Sampler(Protocol):
    @property
    def pixels_per_step(self) -> int: ...

    def __getitem__(self, step: int) -> Any:
        """Arrays that depend on the seed and the step alone, so that training resumes exactly."""


class Objective(nn.Module):
    """A network with its loss. Everything in `state_dict` is checkpointed."""

    def as_batch(self, drawn: Any, device: torch.device) -> Any:
        return Batch.of(drawn, device)

    def forward(self, batch: Any) -> Tensor:
        raise NotImplementedError

    def assess(self) -> float:
        """AP on a fixed pool from validation, for the learning curve."""
        raise NotImplementedError

    def after_step(self) -> None:
        pass


@dataclass(frozen=True)
class Schedule:
    learning_rate: float
    weight_decay: float
    # The rate anneals to each of these steps, so a model stopped at one is fit to be judged.
    cycle_ends: tuple[int, ...]

    @classmethod
    def in_rungs(cls, rates: Rates, steps: int, rungs: tuple[float, ...]) -> "Schedule":
        ends = tuple(max(1, round(share * steps)) for share in rungs)
        return cls(rates.learning_rate, rates.weight_decay, ends)

    def rate_at(self, step: int) -> float:
        cycle = bisect.bisect_right(self.cycle_ends, step)
        start = self.cycle_ends[cycle - 1] if cycle else 0
        done, length = step - start, self.cycle_ends[cycle] - start
        warm_up = min(1.0, (done + 1) / (WARM_UP_SHARE * length))
        return self.learning_rate * warm_up * (1 + math.cos(math.pi * done / length)) / 2

    def curve_steps(self) -> set[int]:
        last = self.cycle_ends[-1]
        points = min(CURVE_POINTS, last // MIN_STEPS_A_POINT)
        return {last * n // points for n in range(1, points)} | set(self.cycle_ends)


def has_checkpoint(path: Path) -> bool:
    """Return True for an intact checkpoint. Training is repeated in place of a damaged one."""
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.testzip() is None
    except (FileNotFoundError, zipfile.BadZipFile, EOFError):
        return False


@classify_out_of_memory()
def fit(
    objective: Objective,
    sampler: Sampler,
    schedule: Schedule,
    checkpoint: Path,
    *,
    until_step: int,
    seed: int,
    on_step: OnStep,
) -> list[CurvePoint]:
    """Train up to `until_step`, from the checkpoint if there is one."""
    with placed_for_training(objective, training_device()):
        state = _State(objective, schedule)
        if has_checkpoint(checkpoint):
            state.load(checkpoint)
        first_step, saved_at, curve_steps = state.step, time.monotonic(), schedule.curve_steps()
        objective.train()
        for drawn in _loader(sampler, range(first_step, until_step), state.device):
            # Seeding each step makes dropout and masking independent of where a run resumed.
            _generator(state.device).manual_seed(hash((seed, state.step)))
            state.advance(objective.as_batch(drawn, state.device))
            if state.step in curve_steps:
                state.add_curve_point(sampler.pixels_per_step)
            if state.step == until_step or time.monotonic() - saved_at > CHECKPOINT_INTERVAL_S:
                state.save(checkpoint)
                saved_at = time.monotonic()
            on_step((state.step - first_step) / (until_step - first_step))
    objective.eval()
    return state.curve


def seconds_per_step(train: Callable[[OnStep], object]) -> float:
    times: list[float] = []
    train(lambda _: times.append(time.monotonic()))
    return statistics.median(b - a for a, b in itertools.pairwise(times))


def _loader(sampler: Any, steps: range, device: torch.device) -> Any:
    """A CPU has no core to spare for loading; a GPU must not wait for it."""
    if device.type == "cpu" or "fork" not in torch.multiprocessing.get_all_start_methods():
        return map(sampler.__getitem__, steps)
    return DataLoader(
        sampler,
        batch_size=None,
        sampler=steps,
        num_workers=GPU_LOADERS,
        pin_memory=True,
        multiprocessing_context="fork",
    )


def _generator(device: torch.device) -> torch.Generator:
    if device.type == "cuda":
        return torch.cuda.default_generators[torch.cuda.current_device()]
    return torch.default_generator


class _State:
    def __init__(self, objective: Objective, schedule: Schedule) -> None:
        self.device = training_device()
        self.objective = objective
        self.schedule = schedule
        self.weights = [weight for weight in objective.parameters() if weight.requires_grad]
        self.optimiser = torch.optim.AdamW(
            self.weights, weight_decay=schedule.weight_decay, betas=(0.9, 0.99), fused=True
        )
        self.dtype = low_precision(self.device)
        self.scaler = torch.GradScaler(self.device.type, enabled=self.dtype == torch.float16)
        self.step = 0
        self.curve: list[CurvePoint] = []
        self.loss_sum = torch.zeros((), device=self.device)

    def advance(self, batch: Any) -> None:
        self.optimiser.param_groups[0]["lr"] = self.schedule.rate_at(self.step)
        with torch.autocast(self.device.type, self.dtype, enabled=self.dtype is not None):
            loss = self.objective(batch)
        self.optimiser.zero_grad()
        self.scaler.scale(loss).backward()
        self.scaler.unscale_(self.optimiser)
        nn.utils.clip_grad_norm_(self.weights, MAX_GRADIENT_NORM, foreach=True)
        self.scaler.step(self.optimiser)
        self.scaler.update()
        self.objective.after_step()
        self.loss_sum += loss.detach()
        self.step += 1

    def add_curve_point(self, pixels_per_step: int) -> None:
        loss = self.loss_sum.item() / (self.step - (self.curve[-1].step if self.curve else 0))
        if not math.isfinite(loss):
            raise ModelFault(f"training diverged by step {self.step}; lower its learning_rate")
        self.loss_sum.zero_()
        self.objective.eval()
        with torch.no_grad():
            pool_ap = self.objective.assess()
        self.objective.train()
        pixels = self.step * pixels_per_step
        self.curve.append(CurvePoint(step=self.step, pixels=pixels, loss=loss, pool_ap=pool_ap))

    def save(self, path: Path) -> None:
        content = {
            "format": CHECKPOINT_FORMAT,
            "objective": self.objective.state_dict(),
            "optimiser": self.optimiser.state_dict(),
            "scaler": self.scaler.state_dict(),
            "step": self.step,
            "loss_sum": self.loss_sum,
            "curve": [point.model_dump() for point in self.curve],
        }
        with atomic_path(path) as draft, draft.open("wb") as file:
            torch.save(content, file)

    def load(self, path: Path) -> None:
        content = torch.load(path, self.device, weights_only=True)
        refuse_newer_format(path, content["format"], CHECKPOINT_FORMAT)
        self.objective.load_state_dict(content["objective"])
        self.optimiser.load_state_dict(content["optimiser"])
        if content["scaler"]:
            self.scaler.load_state_dict(content["scaler"])
        self.step, self.loss_sum = content["step"], content["loss_sum"]
        self.curve = [CurvePoint(**point) for point in content["curve"]]
