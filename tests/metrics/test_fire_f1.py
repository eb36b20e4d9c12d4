import numpy as np
import pytest

from harness.metrics import fire_f1
from harness.metrics.maps import ScoreMap
from harness.metrics.scorecard import score_scenes
from tests.metrics import brute_force


def as_scenes(*arrays):
    return [ScoreMap(*parts) for parts in zip(*arrays, strict=True)]


@pytest.mark.parametrize("seed", range(60))
def test_equals_brute_force(seed):
    scores, labels, valid = brute_force.random_maps(seed)
    for threshold in (-9, 0, 1, 2, 9):
        expected = brute_force.fire_f1(scores, labels, threshold, valid)
        assert fire_f1(scores, labels, threshold, valid) == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(60))
def test_chosen_threshold_is_the_best_precise_one(seed):
    scores, labels, valid = brute_force.random_maps(seed)
    tried = [
        brute_force.fire_f1(scores, labels, threshold, valid)
        for threshold in np.unique(scores[labels & valid])
        if labels[valid & (scores >= threshold)].mean() >= 0.1
    ]
    scored = score_scenes(as_scenes(scores, labels, valid))
    assert scored.values["fire_f1"] == pytest.approx(max(tried, default=0))


def test_calling_everything_fire_never_wins():
    labels = np.zeros((2, 40, 40), bool)
    labels[:, 5, 5] = labels[:, 30, 30] = True
    everything = np.ones(labels.shape)
    assert fire_f1(everything, labels, 0.5) == 1
    scored = score_scenes(as_scenes(everything, labels))
    assert scored.values["fire_f1"] == 0 and scored.thresholds["fire_f1"] is None

    half = everything.copy()
    half[:, 5, 5] = 2
    scored = score_scenes(as_scenes(half, labels))
    assert scored.thresholds["fire_f1"] == 2
    assert scored.values["fire_f1"] == pytest.approx(2 / 3)
