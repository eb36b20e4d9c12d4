"""Scores of a detector that labels whole tiles, and perhaps their pixels."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness.metrics.maps import ScoreMap
from harness.metrics.ranking import area_under_steps, rank
from harness.metrics.resampling import precision_curve, resample_weights, with_intervals
from harness.scores import Scores


def best_tile_threshold(logits: NDArray[Any], labels: NDArray[np.bool_]) -> float:
    """Of the best F1, half-way down to the next score, so that small errors flip no tile."""
    ranking = rank([ScoreMap(logits, labels)])
    best = ranking.thresholds[np.argmax(ranking.hits / (ranking.alarms + ranking.hits[0]))]
    below = logits[logits < best]
    return (float(best) + float(below.max() if below.size else best)) / 2


def score_tiles(
    logits: NDArray[Any],
    labels: NDArray[np.bool_],
    threshold: float,
    overlaps: NDArray[np.int64] | None,
) -> Scores:
    """`overlaps` has a row for each tile: pixels in both mask and map, and in either."""
    alarms = logits.astype(float) >= threshold
    weights = resample_weights(labels)
    hits, raised, positives = (weights @ part for part in (alarms & labels, alarms, labels))
    ranking = rank([ScoreMap(logits, labels)])
    order = np.argsort(-logits)

    def at_each_threshold(counted: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.cumsum(counted[:, order], axis=1)[:, ranking.alarms - 1]

    drawn: dict[str, NDArray[np.float64]] = {
        "tile_f1": 2 * hits / (raised + positives),
        "tile_ap": area_under_steps(
            at_each_threshold(weights * labels), at_each_threshold(weights)
        ),
        "tile_accuracy": weights @ (alarms == labels) / len(labels),
        "tile_precision": hits / np.maximum(raised, 1),
        "tile_recall": hits / positives,
        "tile_miss_rate": 1 - hits / positives,
    }
    if overlaps is not None:
        both, either = (weights @ overlaps).T
        drawn["pixel_f1"] = 2 * both / np.maximum(both + either, 1)
        drawn["pixel_iou"] = both / np.maximum(either, 1)
    counts = {"tiles": len(labels), "smoke": positives[0], "found": hits[0]}
    return Scores(
        **with_intervals(drawn),
        thresholds={"tile_f1": threshold},
        counts=counts | {"false": raised[0] - hits[0]},
        recall_precision=precision_curve(ranking),
    )
