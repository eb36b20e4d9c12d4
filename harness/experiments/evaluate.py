"""Scoring and timing any ONNX model, whether fireharness trained it or not."""

from dataclasses import replace
from pathlib import Path

from harness.data.inventory import DataOptions
from harness.data.rasters import MissingBandError
from harness.errors import InputError
from harness.experiments.records import Evaluation
from harness.experiments.train import origin
from harness.farm import open_farm
from harness.progress import SILENT, Progress
from harness.search.model_origin import ModelOrigin, read_model_origin
from harness.search.references import model_reference, open_for_model
from harness.tasks.options import TaskOptions
from harness.tasks.task import MODEL_FILE, Task


def evaluate(
    model: Path | str,
    data: Path | str | None,
    *,
    task: str = "fire",
    output: str | None = None,
    device: str | None = None,
    farm_file: Path | None = None,
    options: TaskOptions | None = None,
    progress: Progress = SILENT,
) -> Evaluation:
    """Score a model on a data set and time it on a device.

    Args:
        model: An ONNX file, or a directory that contains model.onnx.
        output: The output to score; by default, the one that is best on validation.
        options: What they leave unset is taken from the model's own preprocessing.
    """
    path = Path(model, MODEL_FILE) if Path(model).is_dir() else Path(model)
    if not path.is_file():
        raise InputError(f"{path}: no such file. Name an ONNX model, or a folder of `train`.")
    options = options or TaskOptions()
    model_origin = read_model_origin(path, task, data, options)
    with open_farm(device, farm_file=farm_file, progress=progress) as farm:
        opened = _open_data(model_origin, task, data, options, progress)
        progress.update(f"Measuring and scoring {path.name}")
        scored = model_reference(path, model_origin, opened, farm, output)
    assert scored.measurement is not None
    progress.update("Scoring the non-learned baseline")
    baseline = opened.score_baseline()
    return Evaluation(
        **origin(opened),
        onnx=str(path),
        measurement=scored.measurement,
        val=scored.val,
        test=scored.test,
        preprocessing=opened.data.preprocessing,
        baseline_name=baseline.name,
        baseline_test=baseline.test,
        notes=(*_describe_known_scenes(model_origin, opened), *scored.notes),
    )


def _open_data(
    model: ModelOrigin,
    task: str,
    data: Path | str | None,
    options: TaskOptions,
    progress: Progress,
) -> Task:
    stored = DataOptions(model.preprocessing, known_splits=model.splits_by_id or {})
    try:
        return open_for_model(model, task, data, options, stored, progress)
    except MissingBandError:
        if options.bands:
            raise
    # The files may contain only the bands that training selected from larger ones.
    stored = replace(stored, preprocessing=model.preprocessing.model_copy(update={"bands": ()}))
    return open_for_model(model, task, data, options, stored, progress)


def _describe_known_scenes(model: ModelOrigin, task: Task) -> list[str]:
    known = model.splits_by_id or {}
    count = sum(known.get(scene_id) == "train" for scene_id in task.data.splits_by_id)
    note = f"It was trained on {count} of these scenes, which are left out of its scores."
    return [note] if count else []
