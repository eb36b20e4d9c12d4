import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import average_precision_score, jaccard_score

from harness.metrics import fire_f1
from harness.metrics.maps import ScoreMap
from harness.metrics.scorecard import score_scenes


@pytest.fixture
def maps():
    rng = np.random.default_rng(0)
    labels = rng.random((16, 20, 20)) < 0.03
    return rng.normal(labels * rng.uniform(0.5, 4, (16, 1, 1)), 1), labels


def test_interval_agrees_with_scipys_bootstrap_of_scenes(maps):
    scores, labels = maps
    expected = stats.bootstrap(
        (np.arange(len(scores)),),
        lambda drawn: average_precision_score(labels[drawn].ravel(), scores[drawn].ravel()),
        n_resamples=400,
        method="percentile",
        random_state=0,
    ).confidence_interval
    found = score_scenes(list(map(ScoreMap, *maps))).intervals["ap"]
    assert found == pytest.approx(tuple(expected), abs=0.03)


def test_other_splits_keep_the_thresholds_of_validation(maps):
    scores, labels = maps
    scored = score_scenes(list(map(ScoreMap, *maps)), {"fire_f1": 99, "iou": 1.5})
    assert scored.values["fire_f1"] == 0
    expected = jaccard_score(labels.ravel(), scores.ravel() >= 1.5)
    assert scored.values["iou"] == pytest.approx(expected)


def test_paired_error_ignores_what_two_models_share(maps):
    scores, labels = maps
    jitter = np.random.default_rng(1).normal(0, 0.05, scores.shape)
    one, twin = (score_scenes(list(map(ScoreMap, s, labels))) for s in (scores, scores + jitter))
    assert 0 < one.paired_error(twin, "ap") < np.std(one.resamples["ap"]) / 5


def test_recall_by_fire_size():
    labels, scores = np.zeros((2, 20, 20))
    labels[0, 0] = labels[0, 5] = labels[3, :3] = labels[10:15, 10:15] = 1
    scores[0, 0] = scores[12, 12] = scores[19, 0] = 1
    scored = score_scenes([ScoreMap(scores, labels)], {"fire_f1": 1, "iou": 1})
    assert scored.found_by_size == {"1": (1, 2), "2-4": (0, 1), "5-16": (0, 0), "17+": (1, 1)}
    assert scored.counts["false"] == 1


@pytest.mark.parametrize("scene_count", [1, 2, 5])
def test_few_scenes_are_resampled_in_blocks(scene_count):
    """The paired error is near the standard deviation over independent data sets."""

    def draw_scores(seed):
        rng = np.random.default_rng(seed)
        labels = rng.random((scene_count, 61, 47)) < 0.03
        return rng.normal(2.5 * labels, 1, (2, *labels.shape)), labels

    differences = [
        np.subtract(*(average_precision_score(labels.ravel(), s.ravel()) for s in pair))
        for pair, labels in map(draw_scores, range(1, 61))
    ]
    pair, labels = draw_scores(0)
    first, second = (score_scenes(list(map(ScoreMap, scores, labels))) for scores in pair)
    assert first.paired_error(second, "ap") == pytest.approx(np.std(differences), rel=0.4)
    assert first.values["ap"] == pytest.approx(
        average_precision_score(labels.ravel(), pair[0].ravel())
    )
    expected_f1 = fire_f1(pair[0], labels, first.thresholds["fire_f1"])
    assert first.values["fire_f1"] == pytest.approx(expected_f1)
