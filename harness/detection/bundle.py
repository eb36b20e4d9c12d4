"""A trial as a directory that can be passed on. It contains no imagery."""

import hashlib
from pathlib import Path

from harness.detection.card import model_card
from harness.detection.records import FORMAT, Bundle
from harness.errors import InputError
from harness.models.fp16 import repair_signed_log
from harness.search.model_files import load_trial_model
from harness.search.records import Trial
from harness.search.report import Front, front
from harness.storage import encode_json, file_digest, read_record, remove_drafts, write_bytes
from harness.tasks.metadata import SPLITS_FILE, encode_splits
from harness.tasks.registry import task_kind
from harness.tasks.task import BUNDLE_FILE, ENGINE_FILE, MODEL_FILE

CARD_FILE = "README.md"


def export(run: Path | str, out: Path | str, *, trial: int | None = None) -> Bundle:
    """Write a trial, by default the recommended one, to the directory `out`.

    `out` must be new or empty, or be what an interrupted call with these arguments left.
    """
    run_front, out = front(run), Path(out)
    chosen = _chosen(run_front, trial)
    model = load_trial_model(run_front.run, chosen)
    is_repaired = repair_signed_log(model)
    files = {MODEL_FILE: model.SerializeToString()}
    engine = run_front.run.trial_dir(chosen) / ENGINE_FILE
    # An engine that has no parity was cut short, or is of other weights.
    if chosen.parity and engine.exists() and not is_repaired:
        files[ENGINE_FILE] = _read_engine(engine, chosen)
    sha256 = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    bundle = _described(run_front, chosen, sha256, is_repaired)
    if splits := run_front.run.info.data.splits_by_id:
        files[SPLITS_FILE] = encode_splits(splits)
    files[CARD_FILE] = model_card(bundle).encode()
    # Last, so that a directory which has it is complete.
    files[BUNDLE_FILE] = encode_json(bundle.model_dump(mode="json"))
    _check_output_directory(out, files)
    remove_drafts(out)
    for name, content in files.items():
        write_bytes(out / name, content)
    return bundle


def _read_engine(path: Path, trial: Trial) -> bytes:
    content = path.read_bytes()
    assert trial.measurement is not None
    is_same = trial.engine_sha256 in (None, hashlib.sha256(content).hexdigest())
    if not is_same or len(content) != trial.measurement.size_bytes:
        raise InputError(
            f"{path}: is not the engine that was measured. Restore it from a copy, or delete it "
            "to export the ONNX model alone."
        )
    return content


def _check_output_directory(out: Path, files: dict[str, bytes]) -> None:
    def is_reusable(path: Path) -> bool:
        is_hidden = path.name.startswith(".")
        return is_hidden or (path.is_file() and path.read_bytes() == files.get(path.name))

    if out.exists() and (out.is_file() or not all(map(is_reusable, out.iterdir()))):
        raise InputError(f"{out}: is a file, or holds other files. Name a new folder.")


def read_bundle(folder: Path) -> Bundle:
    path = folder / BUNDLE_FILE
    if not path.is_file():
        raise InputError(f"{folder}: is no bundle. Name the folder that `export` wrote.")
    bundle = read_record(path, Bundle, FORMAT, "Export it again.")
    for file in (
        folder / name for name in {MODEL_FILE, ENGINE_FILE} & {MODEL_FILE, *bundle.sha256}
    ):
        if not file.is_file() or file_digest(file) != bundle.sha256.get(file.name):
            raise InputError(f"{file}: is missing or not as exported. Copy the bundle again.")
    return bundle


def _chosen(found: Front, number: int | None) -> Trial:
    run = found.run
    if number is None:
        if found.recommended is None:
            raise InputError(
                f"{run.folder}: has no trained model within {found.budget}. Search on, or give "
                "--trial."
            )
        return found.recommended
    trial = run.trials[number] if 0 <= number < len(run.trials) else None
    if trial is None or trial.full is None or trial.fault:
        cause = (
            "does not exist" if not trial else "failed" if trial.fault else "is not fully trained"
        )
        raise InputError(
            f"{run.folder}: trial {number} {cause}. Take one from `fireharness front`."
        )
    return trial


def _described(found: Front, trial: Trial, sha256: dict[str, str], is_repaired: bool) -> Bundle:
    info = found.run.info
    assert trial.full and trial.measurement
    return Bundle(
        task=info.task,
        trial=trial.number,
        params=trial.params,
        parameters=trial.full.parameters,
        data=info.data.simulator or Path(info.data.location).name,
        simulated=info.data.simulator is not None,
        preprocessing=info.data.get_model_preprocessing(info.input_shape[-1]),
        input_shape=info.input_shape,
        threshold_logit=trial.full.val.thresholds[task_kind(info.task).FACTS.alert_metric],
        metric_names=info.metric_names,
        val=trial.full.val.without_resamples(),
        test=trial.test.without_resamples() if trial.test else None,
        budget=info.budget,
        measurement=trial.measurement,
        parity=trial.parity,
        robustness=trial.robustness,
        warnings=tuple(found.get_warnings(trial)),
        is_graph_repaired=is_repaired,
        sha256=sha256,
    )
