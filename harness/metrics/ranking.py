"""Exact average precision in bounded memory.

Recall only changes at the score of a fire pixel, so those scores are the only thresholds needed.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from harness.metrics.maps import ScoreMap

BLOCK_PIXELS = 1 << 18
COARSE_LEVELS = 1024

Counts = NDArray[np.int64]


@dataclass(frozen=True)
class Ranking:
    """Pixels at or above each threshold, lowest threshold first."""

    thresholds: NDArray[Any]
    hits: Counts
    alarms: Counts
    # One row for each map, at fewer thresholds: enough to resample scenes.
    coarse_hits: Counts
    coarse_alarms: Counts

    @property
    def precision(self) -> NDArray[np.float64]:
        return self.hits / self.alarms

    @property
    def average_precision(self) -> float:
        return float(area_under_steps(self.hits, self.alarms)) if self.hits.size else 0.0


def average_precision(
    scores: ArrayLike, labels: ArrayLike, valid: ArrayLike | None = None
) -> float:
    """Pixel AP over arrays of shape (N, H, W), as scikit-learn defines it (0 with no fire)."""
    whole = ScoreMap.of(scores, labels, valid)
    count = len(whole.scores)
    step = max(1, BLOCK_PIXELS * count // max(1, whole.scores.size))
    return rank([whole.part(slice(i, i + step)) for i in range(0, count, step)]).average_precision


def rank(maps: Iterable[ScoreMap]) -> Ranking:
    """`maps` is read twice, one map at a time."""
    fire_scores = [np.sort(one.scores[one.fire()]) for one in maps]
    all_fire_scores = np.sort(np.concatenate(fire_scores or [np.empty(0)]))
    thresholds = np.unique(all_fire_scores)
    coarse = thresholds[:: max(1, -(-len(thresholds) // COARSE_LEVELS))]
    # Bin i holds the pixels that reach exactly i thresholds.
    bins = np.zeros(len(thresholds) + 1, np.int64)
    coarse_alarms = []
    for one in maps:
        ordered = _sorted_valid_scores(one)
        if len(ordered) > len(thresholds):
            bins += np.diff(np.searchsorted(ordered, thresholds), prepend=0, append=len(ordered))
        else:
            np.add.at(bins, np.searchsorted(thresholds, ordered, side="right"), 1)
        coarse_alarms.append(count_at_least(ordered, coarse))
    return Ranking(
        thresholds,
        hits=count_at_least(all_fire_scores, thresholds),
        alarms=np.cumsum(bins[::-1])[::-1][1:],
        coarse_hits=np.array([count_at_least(scores, coarse) for scores in fire_scores]),
        coarse_alarms=np.array(coarse_alarms),
    )


def count_at_least(ordered: NDArray[Any], thresholds: NDArray[Any]) -> Counts:
    return len(ordered) - np.searchsorted(ordered, thresholds)


def area_under_steps(hits: NDArray[Any], alarms: NDArray[Any]) -> NDArray[np.float64]:
    """AP along the last axis."""
    gained = -np.diff(hits, append=0)
    return np.asarray((gained * (hits / np.maximum(alarms, 1))).sum(axis=-1) / hits[..., 0])


def _sorted_valid_scores(one: ScoreMap) -> NDArray[Any]:
    scores = one.scores.flatten() if one.valid is None else one.scores[one.valid != 0]
    scores.sort()
    if scores.size and np.isnan(scores[-1]):
        raise ValueError("a valid pixel has a score of NaN")
    return scores
