import numpy as np
import pytest

from harness.search.surrogate import TURNS_FROM_POINTS, Surrogate, single_threaded


def errors_of_each_fit(points, turn):
    """One feature of eight matters, which only a tuned kernel knows."""
    features = np.random.default_rng(0).random((points + 100, 8))
    targets = np.sin(9 * features[:, 0])
    surrogate = Surrogate(range(8), turn)
    with single_threaded():
        return [
            np.abs(
                surrogate.fit(features[100:], targets[100:]).mean(features[:100]) - targets[:100]
            ).mean()
            for _ in range(4)
        ]


@pytest.mark.parametrize(
    ("points", "turn", "waits"),
    [(TURNS_FROM_POINTS, 2, 0), (TURNS_FROM_POINTS + 1, 0, 0), (TURNS_FROM_POINTS + 1, 2, 2)],
)
def test_a_tuning_waits_for_its_turn_only_with_many_points(points, turn, waits):
    is_close = [error < 0.02 for error in errors_of_each_fit(points, turn)]
    assert is_close == [False] * waits + [True] * (4 - waits)
