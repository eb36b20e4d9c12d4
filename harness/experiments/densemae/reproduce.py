"""Running the DenseMAE paper's experiments on the user's data and device."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.errors import InputError
from harness.experiments.densemae import claims, paper
from harness.experiments.densemae.paper import Row
from harness.experiments.densemae.tables import Reproduction, write_reproduction
from harness.experiments.records import (
    CrossValidation,
    TrainResult,
    read_stored,
    store,
)
from harness.experiments.train import (
    cross_validate_in,
    device_opset,
    origin,
    train_in,
)
from harness.experiments.workplace import get_resume_options, workplace
from harness.farm import Farm, Measurement, open_farm
from harness.progress import SILENT, Progress
from harness.tasks.fire.opening import GPU_EFFORT, open_task
from harness.tasks.fire.task import FireTask
from harness.tasks.options import TaskOptions
from harness.tasks.task import MODEL_FILE, TrainingJob
from harness.training.config import Effort
from harness.training.hardware import describe_training_device
from harness.user_files import suggest

MEASUREMENT_FILE = "measurement.json"


@dataclass(frozen=True)
class Size:
    effort: Effort
    width: float
    head_width: int
    learning_rate: float
    description: str


SIZES = {
    "small": Size(
        Effort(steps=600, pretrain_steps=400, batch_pixels=4 * 96**2),
        width=0.25,
        head_width=16,
        learning_rate=0.01,
        description="DenseMAE encoders at a quarter of the published width, all heads at half",
    ),
    "full": Size(
        GPU_EFFORT,
        width=1.0,
        head_width=32,
        learning_rate=0.003,
        description="models as published",
    ),
}


def reproduce(
    data: Path | str | None,
    *,
    size: str = "small",
    folds: int = 5,
    device: str | None = None,
    farm_file: Path | None = None,
    out: Path | str | None = None,
    options: TaskOptions | None = None,
    seed: int = 0,
    progress: Progress = SILENT,
) -> tuple[Reproduction, Path]:
    """Write Tables 3, 4 and 5 and Figure 3 to a folder, where the same call resumes."""
    if size not in SIZES:
        raise InputError(f"--size: '{size}' is unknown. {suggest(size, SIZES)}")
    opset = device_opset(device, farm_file, progress)
    task = open_task(
        data, get_resume_options("fire", out, options), progress, effort=SIZES[size].effort
    )
    task.dataset.folds(folds)
    settings = {"seed": seed, "size": size, "folds": folds, "opset": opset}
    with workplace("reproduce", task, settings, out, progress) as folder:
        progress.say(f"At this size: {SIZES[size].description}.")
        work = _Work(task, SIZES[size], folder, opset, seed, folds, progress)
        models = dict(work.train([*paper.TABLE_3, *paper.TABLE_5]))
        arms = dict(work.cross_validate([*paper.TABLE_4, claims.REFINED, claims.HYBRID]))
        few_labels = [claims.FEW_FINE_TUNED, claims.FEW_RANDOM_START]
        arms |= work.cross_validate(few_labels, claims.FEW_LABELS_SHARE)
        with open_farm(device, farm_file=farm_file, progress=progress) as farm:
            measurements = work.measure(paper.TABLE_5, farm)
        result = Reproduction(
            **origin(task),
            size=f"{size}: {SIZES[size].description}",
            effort=task.effort,
            trained_on=describe_training_device(),
            baseline_test=task.score_baseline().test,
            models=models,
            arms=arms,
            measurements=measurements,
            verdicts=claims.judge(arms),
        )
        write_reproduction(folder, result)
    return result, folder


@dataclass(frozen=True)
class _Work:
    task: FireTask
    size: Size
    folder: Path
    opset: int
    seed: int
    folds: int
    progress: Progress

    def train(self, rows: Sequence[Row]) -> Iterator[tuple[str, TrainResult]]:
        for row in self._counted(rows):
            yield row.name, train_in(self.task, self._job(row, "models"), self.progress, row.name)

    def cross_validate(
        self, rows: Sequence[Row], label_share: float = 1
    ) -> Iterator[tuple[str, CrossValidation]]:
        for row in self._counted(rows):
            job = self._job(row, "folds" if label_share == 1 else "few-labels")
            arm = cross_validate_in(
                self.task, job, self.folds, self.progress, row.name, label_share
            )
            yield row.name, arm

    def measure(self, rows: Sequence[Row], farm: Farm) -> dict[str, Measurement]:
        self.progress.update(f"Measuring {len(rows)} models")
        folders = {row.name: self._job(row, "models").folder for row in rows}
        found = {
            name: read_stored(one / MEASUREMENT_FILE, Measurement) for name, one in folders.items()
        }
        measured = {name: one for name, one in found.items() if one and one.setup == farm.setup}
        pending = {
            name: farm.submit(folder / MODEL_FILE, fresh=True, log_dir=folder)
            for name, folder in folders.items()
            if name not in measured
        }
        for name, future in pending.items():
            measured[name] = future.result().measurement
            store(folders[name] / MEASUREMENT_FILE, measured[name])
        return measured

    def _job(self, row: Row, kind: str) -> TrainingJob:
        params: dict[str, Any] = row.params | {"head_width": self.size.head_width}
        params |= {"learning_rate": self.size.learning_rate}
        if "family" not in params:
            params["width"] = self.size.width
        folder = self.folder / kind / self.task.identity(params, row.name)[:10]
        return TrainingJob(params, folder, self.opset, self.seed)

    def _counted(self, rows: Sequence[Row]) -> Iterator[Row]:
        for number, row in enumerate(rows, 1):
            started = time.monotonic()
            yield row
            took_s = time.monotonic() - started
            self.progress.say(f"{number} of {len(rows)}: {row.name} ({took_s:.0f} s)")
