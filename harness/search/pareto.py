"""Fronts of (latency, score) points, where lower latency and higher score are better."""

import itertools
import math
from collections.abc import Sequence

Outcome = tuple[float, float]


def front_indices(points: Sequence[Outcome]) -> list[int]:
    """Fastest first. Of equal points, the earliest stands for all."""
    front, best = [], -math.inf
    for index in sorted(range(len(points)), key=lambda i: (points[i][0], -points[i][1])):
        if points[index][1] > best:
            front.append(index)
            best = points[index][1]
    return front


def staircase(points: Sequence[Outcome], limit_ms: float, floor: float) -> list[Outcome]:
    """The front inside the corner (limit_ms, floor)."""
    inside = [
        (latency, score) for latency, score in points if latency <= limit_ms and score > floor
    ]
    return [inside[index] for index in front_indices(inside)]


def hypervolume(points: Sequence[Outcome], limit_ms: float, floor: float) -> float:
    steps = itertools.pairwise([*staircase(points, limit_ms, floor), (limit_ms, floor)])
    return sum((end - start) * (score - floor) for (start, score), (end, _) in steps)
