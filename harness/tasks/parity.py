"""Labelled tiles on which a device's engine is compared with ONNX Runtime FP32."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from harness.data.masks import IGNORED
from harness.metrics import average_precision
from harness.tasks.task import Parity

Outputs = NDArray[np.float32]


@dataclass(frozen=True)
class ParityTiles:
    # Whole batches.
    inputs: NDArray[np.float32]
    # 0, 1 or IGNORED, for each pixel or for each tile.
    labels: NDArray[np.uint8]
    # From a model's outputs and a tile's size, a score for each label.
    scores_of: Callable[[Outputs, tuple[int, ...]], Outputs]

    def average_precision(self, outputs: Outputs) -> float:
        scores = self.scores_of(outputs, self.inputs.shape[2:])
        return average_precision(scores, self.labels == 1, self.labels != IGNORED)

    def compare(self, reference: Outputs, device: Outputs) -> Parity:
        error = change = None
        if np.isfinite(device).all():
            change = self.average_precision(device) - self.average_precision(reference)
            error = float(np.abs(device.reshape(reference.shape) - reference).max())
        positives = int(np.count_nonzero(self.labels == 1))
        return Parity(
            samples=len(self.labels), positives=positives, max_logit_error=error, ap_change=change
        )
