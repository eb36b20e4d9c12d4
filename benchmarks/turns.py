"""Times models in turns, so that a machine's drift favours none of them."""

import statistics
from pathlib import Path

from harness.farm import Farm

ROUNDS = 5


def latencies_ms(farm: Farm, models: list[Path]) -> dict[Path, float]:
    times_ms = {onnx: [] for onnx in models}
    for _ in range(ROUNDS):
        for onnx, times in times_ms.items():
            times.append(farm.submit(onnx, fresh=True).result().measurement.latency_ms)
    return {onnx: statistics.median(times) for onnx, times in times_ms.items()}
