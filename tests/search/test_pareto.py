import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.search.pareto import front_indices, hypervolume
from harness.search.strategy import Goal
from harness.search.surrogate import expected_gain

POINTS = st.lists(st.tuples(st.integers(1, 12), st.integers(0, 12)), max_size=15)


@given(POINTS)
def test_the_front_is_what_nothing_dominates(points):
    undominated = {
        (ms, score)
        for ms, score in points
        if not any(m <= ms and s >= score for m, s in set(points) - {(ms, score)})
    }
    assert [points[index] for index in front_indices(points)] == sorted(undominated)


@given(POINTS)
def test_hypervolume_counts_the_dominated_cells(points):
    cells = itertools.product(range(10), range(3, 12))
    covered = sum(any(ms <= x and score > y for ms, score in points) for x, y in cells)
    assert hypervolume(points, limit_ms=10, floor=3) == covered


@pytest.mark.parametrize("latency_ms", [0.5, 3, 7, 11])
def test_expected_gain_agrees_with_sampling(latency_ms):
    front, goal = [(2, 5), (6, 7), (12, 9)], Goal(limit_ms=10, floor=3)
    drawn = np.random.default_rng(0).normal(6, 2, 20_000)
    volumes = [hypervolume([*front, (latency_ms, score)], 10, 3) for score in drawn]
    (gain,) = expected_gain(front, goal, np.array([latency_ms]), np.array([6]), np.array([2]))
    assert gain == pytest.approx(np.mean(volumes) - hypervolume(front, 10, 3), rel=0.05)
