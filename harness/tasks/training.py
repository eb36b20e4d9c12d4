"""What every task's training ends with."""

import time
from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from harness.data.tiling import Predict
from harness.models.export import export_onnx
from harness.models.inference import OnnxModel
from harness.scores import CurvePoint, Scores
from harness.storage import file_digest
from harness.tasks.metadata import make_model_metadata
from harness.tasks.task import MODEL_FILE, DataInfo, Trained, TrainingJob
from harness.training.hardware import classify_out_of_memory, training_device

# Of a training that only tells how long one takes.
TIMED_STEPS = 30


@classify_out_of_memory()
def train_and_score(
    job: TrainingJob,
    shape: tuple[int, ...],
    data: DataInfo,
    train: Callable[[], tuple[nn.Module, list[CurvePoint]]],
    score: Callable[[Predict], Scores],
) -> Trained:
    started, onnx = time.monotonic(), job.folder / MODEL_FILE
    network, curve = train()
    export_onnx(network, onnx, shape, job.opset, make_model_metadata(data))
    return Trained(
        val=score(_on_gpu(network) if training_device().type == "cuda" else OnnxModel(onnx)),
        curve=curve,
        parameters=sum(weight.numel() for weight in network.parameters()),
        train_s=time.monotonic() - started,
        model_sha256=file_digest(onnx),
    )


def _on_gpu(network: nn.Module) -> Predict:
    def predict(tiles: NDArray[np.float32]) -> NDArray[np.float32]:
        with torch.no_grad():
            return np.asarray(network(torch.as_tensor(tiles, device=training_device())).cpu())

    return predict
