"""What stands beside a front: the non-learned baseline, and a team's own models."""

import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from humanfriendly.text import pluralize

from harness.data.inventory import DataOptions
from harness.errors import InputError, ModelFault
from harness.farm import Farm
from harness.models.inference import OnnxModel, copy_with_input_shape, load_onnx
from harness.progress import Progress
from harness.scores import Scores
from harness.search.model_origin import ModelOrigin, read_model_origin
from harness.search.records import Reference
from harness.storage import file_digest
from harness.tasks.metadata import compute_training_digest, get_training_ids
from harness.tasks.options import TaskOptions
from harness.tasks.registry import get_stored_options, task_kind
from harness.tasks.task import Task
from harness.user_files import suggest

# Stored as the baseline's digest. Raise it when the baseline changes, so that runs score it again.
BASELINE_VERSION = "2"
MAX_CLASS_COUNT = 8


def baseline_reference(task: Task, metric: str) -> Reference:
    name, val, test = task.score_baseline(metric)
    return Reference(name=name, digest=BASELINE_VERSION, val=val, test=test)


def compare_model(
    path: Path, task: Task, options: TaskOptions, farm: Farm, progress: Progress
) -> Reference:
    """Score a model on the scenes and splits of `task`, with the model's own scaling."""
    origin = read_model_origin(path, task.name, task.data.location, options)
    stored = get_stored_options(task.data, task.input_shape[-1])
    own_fields = ("scaling", "no_data_fill", "training_kinds")
    preprocessing = stored.preprocessing.model_copy(
        update={name: getattr(origin.preprocessing, name) for name in own_fields}
    )
    stored = replace(stored, preprocessing=preprocessing, check_scenes=False)
    options = replace(options, scaling="auto") if origin.is_known else options
    model_task = open_for_model(origin, task.name, task.data.location, options, stored, progress)
    return model_reference(path, origin, model_task, farm)


def open_for_model(
    origin: ModelOrigin,
    task_name: str,
    data: Path | str | None,
    options: TaskOptions,
    stored: DataOptions,
    progress: Progress,
) -> Task:
    """Open `data`, leaving the model's training scenes out of the held-out splits."""
    stored = replace(stored, trained_scenes=get_training_ids(origin.splits_by_id or {}))
    return task_kind(task_name).open_task(data, replace(options, stored=stored), progress)


def model_reference(
    path: Path, origin: ModelOrigin, task: Task, farm: Farm, output: str | None = None
) -> Reference:
    """Score and time a model at the input shape of a search's own models.

    Of several outputs, `output` is scored, or by default the one that is best on validation.
    """
    names = [entry.name for entry in load_onnx(path).graph.output]
    if not names:
        raise InputError(f"{path}: is not a whole ONNX model. Export it again.")
    if output is not None and output not in names:
        raise InputError(f"{path}: has no output '{output}'. {suggest(output, names)}")
    with tempfile.TemporaryDirectory() as directory:
        shaped = Path(directory, path.name)
        try:
            chosen, val = _choose_output(path, shaped, [output] if output else names, task)
            copy_with_input_shape(path, shaped, task.input_shape, chosen)
            # A CPU's timing takes a second, and its load changes. Only a build is worth caching.
            is_fresh = farm.setup.runtime == "onnxruntime"
            measurement = farm.submit(shaped, fresh=is_fresh).result().measurement
            test = task.score(shaped, "test", val)
            notes = [
                *_describe_leakage(origin, task),
                *_describe_output(shaped, names, chosen, task),
            ]
        except ModelFault as fault:
            raise InputError(f"{path}: {fault}") from None
    return Reference(
        name=str(path),
        digest=file_digest(path),
        val=val,
        test=test,
        measurement=measurement,
        notes=tuple(notes),
    )


def _choose_output(path: Path, shaped: Path, names: list[str], task: Task) -> tuple[str, Scores]:
    scores, faults, metric = {}, [], next(iter(task.metrics))
    for name in names:
        copy_with_input_shape(path, shaped, task.input_shape, name)
        try:
            scores[name] = task.score(shaped, "val")
        except ModelFault as fault:
            faults.append(fault)
    if not scores:
        raise faults[0]
    return max(scores.items(), key=lambda item: item[1].values[metric])


def _describe_leakage(origin: ModelOrigin, task: Task) -> Iterator[str]:
    if task.excluded_count:
        yield (
            f"Left out of its validation and test scores: "
            f"{pluralize(task.excluded_count, 'scene')} that it was trained on."
        )
    if origin.are_splits_assumed:
        yield (
            "Its training scenes were inferred from the file names. If any was renamed or added "
            "since it was trained, its scores may be too high."
        )
    is_same_training = origin.training_digest == compute_training_digest(task.data.splits_by_id)
    if origin.is_known and origin.splits_by_id is None and not is_same_training:
        yield (
            "Its training scenes could not be identified, so its scores are too high if any of "
            "them is in this validation or test split."
        )


def _describe_output(shaped: Path, names: list[str], chosen: str, task: Task) -> Iterator[str]:
    if len(names) > 1:
        yield (
            f"It has {len(names)} outputs ({', '.join(names)}), and '{chosen}' was scored. The "
            "default is the best on validation; `evaluate --output NAME` chooses another."
        )
    values = np.unique(OnnxModel(shaped)(task.parity_tiles.inputs))
    if len(values) <= MAX_CLASS_COUNT and not (values % 1).any():
        yield (
            "Its output is class numbers, not scores, so its AP cannot be compared with that of "
            "a model that gives scores. Export it without the final argmax or threshold."
        )
