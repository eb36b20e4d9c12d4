"""A trial's trained ONNX file: checking that it is the one that was scored."""

import hashlib
import zipfile
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from harness.errors import InputError
from harness.search.records import Trial
from harness.search.store import Run
from harness.tasks.task import CHECKPOINT_FILE, MODEL_FILE


def load_trial_model(run: Run, trial: Trial) -> onnx.ModelProto:
    """Return a fully trained trial's model.

    Raises:
        InputError: The file is missing, truncated, or is another model.
    """
    assert trial.full is not None
    path = run.trial_dir(trial) / MODEL_FILE
    try:
        content = path.read_bytes()
        model = onnx.load_from_string(content)
        onnx.checker.check_model(model)
        if trial.full.model_sha256:
            is_intact = hashlib.sha256(content).hexdigest() == trial.full.model_sha256
        else:
            is_intact = _matches_checkpoint(model, path.with_name(CHECKPOINT_FILE))
    except (FileNotFoundError, DecodeError, onnx.checker.ValidationError):
        is_intact = False
    if not is_intact:
        raise InputError(
            f"{path}: is missing, damaged, or not the model that trial {trial.number} was scored "
            "with. Restore it from a copy, or run the same search again to rewrite it."
        )
    return model


def _matches_checkpoint(model: onnx.ModelProto, checkpoint: Path) -> bool:
    """Format 1 stored no checksum, but the exporter copies unfused biases from the checkpoint."""
    try:
        with zipfile.ZipFile(checkpoint) as archive:
            tensors = {archive.read(name) for name in archive.namelist()}
    except (FileNotFoundError, zipfile.BadZipFile):
        return True
    biases = [weight for weight in model.graph.initializer if weight.name.endswith(".bias")]
    return all(bias.raw_data in tensors for bias in biases)
