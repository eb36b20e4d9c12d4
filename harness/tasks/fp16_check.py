"""The robustness check that every task has: the most extreme input, computed in FP16."""

from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray

from harness.models.fp16 import round_to_fp16
from harness.models.inference import OnnxModel
from harness.tasks.task import CheckResult

# Squares of these sides are set to the clipping limit.
SIDES_PIXELS = (1, 8)


def check_fp16_range(model_path: Path, tiles: NDArray[np.float32], limit: float) -> CheckResult:
    """Pass if every output is finite for `tiles` with patches at plus and minus `limit`."""
    tiles, size = tiles.copy(), tiles.shape[-1]
    for index, side in enumerate(SIDES_PIXELS):
        start = size * (1 + 2 * index) // 4 - side // 2
        tiles[..., start : start + side, start : start + side] = limit
        tiles[1::2, :, start : start + side, start - 1] = -limit
    model = OnnxModel(round_to_fp16(onnx.load(model_path)).SerializeToString(), optimise=False)
    invalid_count = np.count_nonzero(~np.isfinite(model(tiles)))
    return CheckResult(
        passed=not invalid_count,
        detail=f"{invalid_count:,} outputs are NaN or infinite for inputs of ±{limit:g}",
    )
