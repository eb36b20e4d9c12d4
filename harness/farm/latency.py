"""From timed batches to the figures of a measurement."""

from collections.abc import Sequence
from typing import Any

import numpy as np

MAX_KEPT_SAMPLES = 500
# Jitter of this size is the operating system's, however short the model.
JITTER_MS = 0.05
MAX_DRIFT = 0.05
MAX_SPREAD = 0.10
MAX_TAIL = 0.5


def latency_fields(samples_ms: Sequence[float]) -> dict[str, Any]:
    median, p95, p99 = np.percentile(samples_ms, [50, 95, 99]).tolist()
    kept = np.linspace(0, len(samples_ms) - 1, min(len(samples_ms), MAX_KEPT_SAMPLES))
    return {
        "latency_ms": median,
        "latency_p95_ms": p95,
        "latency_p99_ms": p99,
        "latency_samples_ms": [round(samples_ms[round(index)], 5) for index in kept],
    }


def unsteadiness(samples_ms: Sequence[float], repeat_ms: float) -> str | None:
    """Why a timing on pinned clocks cannot be trusted, given a second run's median."""
    low, median, high, p95 = np.percentile(samples_ms, [25, 50, 75, 95])
    first, second = (np.median(half) for half in np.array_split(np.array(samples_ms), 2))
    for gap_ms, limit, cause in (
        (abs(second - first), MAX_DRIFT, "latency drifted by"),
        (abs(repeat_ms - median), MAX_DRIFT, "two runs differed by"),
        (high - low, MAX_SPREAD, "the middle half of the batches spread over"),
        (p95 - median, MAX_TAIL, "p95 exceeded the median by"),
    ):
        if gap_ms > limit * median + JITTER_MS:
            return f"{cause} {gap_ms / median:.0%}"
    return None
