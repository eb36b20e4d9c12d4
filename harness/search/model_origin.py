"""What is known about an ONNX file's training: its preprocessing and the scenes that it saw."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import ValidationError

from harness.data.inventory import DataOptions
from harness.data.preprocessing import Preprocessing
from harness.errors import InputError
from harness.models.inference import load_onnx
from harness.search.store import DATABASE, read_run
from harness.storage import read_json
from harness.tasks.metadata import (
    PREPROCESSING_KEY,
    SPLITS_FILE,
    TRAINING_DIGEST_KEY,
    compute_training_digest,
    read_splits_file,
)
from harness.tasks.options import TaskOptions
from harness.tasks.registry import make_format_1_options, reopen_validation, task_kind
from harness.tasks.task import BUNDLE_FILE, MODEL_FILE, RESULT_FILE, SETTINGS_FILE

WHEN_DAMAGED = "Restore it from a copy."
# Of bundles and results.
NEWEST_FORMAT = 2


@dataclass(frozen=True)
class ModelOrigin:
    preprocessing: Preprocessing
    # False for a model that fireharness did not train.
    is_known: bool = True
    # Scene id -> split, if the file is still in its run, bundle or `train` directory.
    splits_by_id: Mapping[str, str] | None = None
    training_digest: str | None = None
    # A bundle of format 1 cannot show whether its data set has changed since.
    are_splits_assumed: bool = False


def read_model_origin(
    path: Path, task: str, data: Path | str | None, options: TaskOptions
) -> ModelOrigin:
    """`data` and `options` give the data set to score on, which format 1 needs for its splits."""
    metadata = {entry.key: entry.value for entry in load_onnx(path).metadata_props}
    if PREPROCESSING_KEY not in metadata:
        origin = (
            _read_format_1_origin(path, task, data, options) if path.name == MODEL_FILE else None
        )
        return origin or ModelOrigin(make_format_1_options(task).preprocessing, is_known=False)
    try:
        preprocessing = Preprocessing.model_validate_json(metadata[PREPROCESSING_KEY])
    except ValidationError:
        raise InputError(
            f"{path}: its preprocessing is damaged or from a newer release. Upgrade fireharness."
        ) from None
    splits: Mapping[str, str] = {}
    if path.with_name(SPLITS_FILE).is_file():
        splits = read_splits_file(path.parent)
    elif run_directory := _find_run_directory(path):
        splits = read_run(run_directory).info.data.splits_by_id
    digest = metadata.get(TRAINING_DIGEST_KEY)
    is_matching = compute_training_digest(splits) == digest
    return ModelOrigin(preprocessing, True, splits if is_matching else None, digest)


def _find_run_directory(path: Path) -> Path | None:
    directory = path.absolute().parent.parent.parent
    return directory if (directory / DATABASE).is_file() else None


def _read_format_1_origin(
    path: Path, task: str, data: Path | str | None, given: TaskOptions
) -> ModelOrigin | None:
    """Format 1 drew splits by file name, so they are drawn again where the data is unchanged."""
    bundle, result, settings = (
        read_json(path.with_name(name), NEWEST_FORMAT, WHEN_DAMAGED)
        if path.with_name(name).is_file()
        else {}
        for name in (BUNDLE_FILE, RESULT_FILE, SETTINGS_FILE)
    )
    if bundle:
        options = DataOptions(Preprocessing.from_bundle(bundle), split_method="name")
    elif result:
        options = make_format_1_options(task, result.get("band_scaling", ()))
    elif run_directory := _find_run_directory(path):
        info, splits = read_run(run_directory).info, None
        tile = info.input_shape[-1]
        with suppress(InputError):
            stored = info.data.model_copy(update={"location": str(data or info.data.location)})
            is_in_place = Path(info.data.location).exists()
            validation = reopen_validation(info.task, info.data if is_in_place else stored, tile)
            splits = validation.data.splits_by_id
        return ModelOrigin(info.data.get_model_preprocessing(tile), splits_by_id=splits)
    else:
        return None
    origin = ModelOrigin(options.preprocessing)
    if data is None:
        return origin
    with suppress(InputError):
        tile = (settings.get("input_shape") or [options.preprocessing.tile])[-1]
        options = replace(options, check_scenes=False)
        opened = (
            task_kind(task)
            .open_validation(data, replace(given, stored=options, tile=tile, scaling="auto"))
            .data
        )
        names = (opened.simulator or Path(opened.location).name, opened.fingerprint)
        if bundle.get("data", settings.get("data")) in names:
            return replace(
                origin, splits_by_id=opened.splits_by_id, are_splits_assumed=bool(bundle)
            )
    return origin
