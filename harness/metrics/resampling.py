"""Intervals and curves that every task's scores carry."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness.metrics.ranking import Ranking

RESAMPLES = 1000
KEPT_RESAMPLES = 200
CURVE_POINTS = 50


def resample_weights(positives: NDArray[Any]) -> NDArray[np.float64]:
    """The first row weighs every scene once; the others are the resamples.

    Every model of a split gets the same draws, which is what makes their scores paired.
    """
    scenes = len(positives)
    draws = np.random.default_rng(0).multinomial(
        scenes, np.full(scenes, 1 / scenes), RESAMPLES if scenes > 1 else 0
    )
    return np.vstack([np.ones(scenes), draws[draws @ positives > 0]])


def with_intervals(drawn: Mapping[str, NDArray[np.float64]]) -> dict[str, Any]:
    """The fields of `Scores`, from each metric under each row of the weights."""
    resampled = {name: row[1:] for name, row in drawn.items() if len(row) > 1}
    return {
        "values": {name: float(row[0]) for name, row in drawn.items()},
        "intervals": {
            name: tuple(np.percentile(row, [2.5, 97.5])) for name, row in resampled.items()
        },
        "resamples": {
            name: row[:KEPT_RESAMPLES].round(5).tolist() for name, row in resampled.items()
        },
    }


def precision_curve(ranking: Ranking) -> list[tuple[float, float]]:
    points = np.unique(np.linspace(0, len(ranking.hits) - 1, CURVE_POINTS).astype(int))[::-1]
    curve = np.stack([ranking.hits / ranking.hits[0], ranking.precision], axis=1)
    return [(recall, precision) for recall, precision in curve[points].round(4).tolist()]
