"""Choosing the threshold with the best Fire-F1, among the scores of all fire pixels at once.

At any threshold, groups = pixels - edges of a spanning forest. A forest that prefers high scores
spans every threshold, so one forest counts the alarms at all of them.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import minimum_spanning_tree

from harness.metrics.events import event_f1, label_groups, neighbours
from harness.metrics.maps import ScoreMap
from harness.metrics.ranking import Ranking, count_at_least

# Without it, calling everything fire gives one alarm that finds every fire: Fire-F1 1.0.
MIN_PIXEL_PRECISION = 0.1

# A level is the number of candidate thresholds that a score reaches.
Levels = NDArray[np.int64]


def best_fire_threshold(scenes: Iterable[ScoreMap], ranking: Ranking) -> float | None:
    """The highest of the best thresholds, or None where none is precise enough."""
    candidates = ranking.thresholds[ranking.precision >= MIN_PIXEL_PRECISION]
    if not candidates.size:
        return None
    per_scene = [_levels(scene, candidates) for scene in scenes]
    levels = [np.sort(np.concatenate(kind)) for kind in zip(*per_scene, strict=True)]
    steps = np.arange(1, len(candidates) + 1)
    found, pixels, joins, joins_or_fires = (count_at_least(kind, steps) for kind in levels)
    false_alarms = pixels - joins_or_fires
    f1 = event_f1(found, len(levels[0]), pixels - joins - false_alarms, false_alarms)
    return float(candidates[::-1][np.argmax(f1[::-1])])


def _levels(scene: ScoreMap, candidates: NDArray[Any]) -> tuple[Levels, Levels, Levels, Levels]:
    """The levels at which fires are found, pixels appear, and alarms join.

    The last also ties every fire pixel to one extra node, so the groups left over are false.
    """
    fire_ids, fires = label_groups(scene.fire())
    rows, columns = np.nonzero(scene.at_least(candidates[0]))
    level = np.searchsorted(candidates, scene.scores[rows, columns], side="right")
    fire_id = fire_ids[rows, columns]
    peaks = np.zeros(fires + 1, np.int64)
    np.maximum.at(peaks, fire_id, level)

    edges = neighbours(rows, columns, scene.scores.shape[1])
    on_fire = np.flatnonzero(fire_id)
    to_extra_node = np.stack([on_fire, np.full_like(on_fire, len(level))])
    node_levels = np.append(level, len(candidates))
    joins = _forest_levels(edges, node_levels)
    return peaks[1:], level, joins, _forest_levels(np.hstack([edges, to_extra_node]), node_levels)


def _forest_levels(edges: NDArray[np.int64], node_levels: Levels) -> Levels:
    ceiling = node_levels[-1] + 1
    cost = ceiling - node_levels[edges].min(axis=0)
    graph = coo_array((cost, tuple(edges.astype(np.int32))), shape=(len(node_levels),) * 2)
    return np.asarray(ceiling - minimum_spanning_tree(graph).data, np.int64)
