"""Pretraining, training and cross-validation of one configuration. Each resumes in its folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from harness.errors import InputError
from harness.experiments.figures import write_curves
from harness.experiments.records import (
    CrossValidation,
    PretrainResult,
    TrainResult,
    read_stored,
    store,
)
from harness.experiments.workplace import get_resume_options, workplace
from harness.farm import open_farm
from harness.models.config import DenseMaeConfig
from harness.models.export import DEFAULT_OPSET
from harness.progress import SILENT, Progress, step_reporter
from harness.search.space_file import read_sources
from harness.storage import atomic_path, write_bytes
from harness.tasks.fire.task import FireTask
from harness.tasks.fire.trainer import FireTrainer
from harness.tasks.metadata import SPLITS_FILE, encode_splits
from harness.tasks.options import TaskOptions
from harness.tasks.registry import task_kind
from harness.tasks.task import MODEL_FILE, RESULT_FILE, Params, Task, TrainingJob
from harness.user_files import plain_key

ENCODER_FILE = "encoder.pt"


def pretrain(
    data: Path | str | None,
    params: Params | None = None,
    *,
    out: Path | str | None = None,
    options: TaskOptions | None = None,
    seed: int = 0,
    progress: Progress = SILENT,
) -> tuple[PretrainResult, Path]:
    """Pretrain a DenseMAE encoder. Any later training that needs the same one finds it cached."""
    opened = _opened("pretrain", "fire", data, params, out, options, seed, progress)
    with opened as (task, params, folder):
        assert isinstance(task, FireTask)
        config = task.config(params)
        if not isinstance(config.network, DenseMaeConfig):
            raise InputError("Only the densemae family can be pretrained. Leave out 'family'.")
        trainer = FireTrainer(
            task.dataset, task.effort, seed, step_reporter(progress, "Pretraining")
        )
        pretrained = trainer.pretrain(config)
        best = max(pretrained.curve, key=lambda point: point.pool_ap)
        result = PretrainResult(**origin(task), params=params, curve=pretrained.curve, best=best)
        with atomic_path(folder / ENCODER_FILE) as draft, draft.open("wb") as file:
            torch.save(pretrained.encoder.cpu().state_dict(), file)
        write_curves(folder, {"pretraining": pretrained.curve}, task.data.label)
        store(folder / RESULT_FILE, result)
        return result, folder


def train(
    data: Path | str | None,
    params: Params | None = None,
    *,
    task: str = "fire",
    out: Path | str | None = None,
    options: TaskOptions | None = None,
    seed: int = 0,
    opset: int = DEFAULT_OPSET,
    progress: Progress = SILENT,
) -> tuple[TrainResult, Path]:
    """Train one model. Its folder holds model.onnx, the scores and the learning curve."""
    opened = _opened("train", task, data, params, out, options, seed, progress, opset=opset)
    with opened as (opened_task, params, folder):
        opened_task.prepare(params, progress)
        return train_in(opened_task, TrainingJob(params, folder, opset, seed), progress), folder


def cross_validate(
    data: Path | str | None,
    params: Params | None = None,
    *,
    folds: int = 5,
    out: Path | str | None = None,
    options: TaskOptions | None = None,
    seed: int = 0,
    opset: int = DEFAULT_OPSET,
    progress: Progress = SILENT,
) -> tuple[CrossValidation, Path]:
    """Train once for each fold of the training split's scenes, or of their groups."""
    opened = _opened(
        "folds", "fire", data, params, out, options, seed, progress, opset=opset, folds=folds
    )
    with opened as (task, params, folder):
        assert isinstance(task, FireTask)
        job = TrainingJob(params, folder, opset, seed)
        return cross_validate_in(task, job, folds, progress), folder


def train_in(task: Task, job: TrainingJob, progress: Progress, name: str = "") -> TrainResult:
    if finished := read_stored(job.folder / RESULT_FILE, TrainResult):
        return finished
    trained = task.train(job, step_reporter(progress, f"Training {name}".strip()))
    progress.update(f"Scoring {name or 'the model'} on the test split")
    test = task.score(job.folder / MODEL_FILE, "test", trained.val)
    result = TrainResult(**origin(task), params=job.params, trained=trained, test=test)
    write_curves(job.folder, {"training": trained.curve}, task.data.label)
    write_bytes(job.folder / SPLITS_FILE, encode_splits(task.data.splits_by_id))
    store(job.folder / RESULT_FILE, result)
    return result


def cross_validate_in(
    task: FireTask,
    job: TrainingJob,
    folds: int,
    progress: Progress,
    name: str = "",
    label_share: float = 1,
) -> CrossValidation:
    """A fold's scenes stay out of its pretraining too."""
    results = []
    for number, dataset in enumerate(task.dataset.folds(folds), 1):
        fold_job = replace(job, folder=job.folder / f"fold-{number}")
        label = f"{name} fold {number} of {folds}".strip()
        fold_task = replace(task, dataset=dataset.with_label_share(label_share))
        results.append(train_in(fold_task, fold_job, progress, label))
    result = CrossValidation(**origin(task), folds=results)
    curves = {f"fold {number}": fold.trained.curve for number, fold in enumerate(results, 1)}
    write_curves(job.folder, curves, task.data.label)
    store(job.folder / RESULT_FILE, result)
    return result


def origin(task: Task) -> dict[str, Any]:
    data = task.data
    return {
        "data": data.label,
        "simulated": data.simulator is not None,
        "metric_names": task.metrics,
        "band_scaling": data.preprocessing.scaling.fixed,
    }


@contextmanager
def _opened(
    kind: str,
    task_name: str,
    data: Path | str | None,
    params: Params | None,
    out: Path | str | None,
    options: TaskOptions | None,
    seed: int,
    progress: Progress,
    **more_settings: int,
) -> Iterator[tuple[Task, Params, Path]]:
    params = {plain_key(key): value for key, value in (params or {}).items()}
    sources = read_sources({params.get("family")}, Path())
    task = task_kind(task_name).open_task(
        data, get_resume_options(task_name, out, options), progress, sources=sources
    )
    model = {"model": task.identity(params, "Parameters")}
    settings = {"command": kind, "seed": seed, **params, **model, **more_settings}
    with workplace(kind, task, settings, out, progress) as folder:
        yield task, params, folder


def device_opset(device: str | None, farm_file: Path | None, progress: Progress) -> int:
    """Asked briefly: a bad device should stop us now, and no board should be held for hours."""
    with open_farm(device, farm_file=farm_file, progress=progress) as farm:
        return farm.opset
