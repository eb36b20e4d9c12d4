import numpy as np
import pytest
from sklearn.metrics import average_precision_score

from harness.metrics import average_precision
from tests.metrics.brute_force import random_maps


@pytest.mark.parametrize("seed", range(60))
def test_equals_scikit_learn_with_ties_and_no_data(seed):
    scores, labels, valid = random_maps(seed)
    scores[~valid] = np.nan
    expected = average_precision_score(labels[valid], scores[valid])
    assert average_precision(scores, labels, valid) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("dtype", [np.uint8, np.int32, np.float16, np.float32, np.float64])
@pytest.mark.parametrize("fire_share", [0.001, 0.6])
def test_equals_scikit_learn_over_many_blocks(dtype, fire_share):
    rng = np.random.default_rng(0)
    labels = (rng.random((9, 250, 260)) < fire_share).astype(np.uint8)
    scores = rng.normal(100 + 30 * labels, 15).astype(dtype)
    before = scores.copy()
    expected = average_precision_score(labels.ravel(), scores.ravel())
    assert average_precision(scores, labels * 255) == pytest.approx(expected, abs=1e-9)
    assert np.array_equal(scores, before)


def test_no_fire_scores_zero():
    assert average_precision(np.ones((1, 2, 2)), np.zeros((1, 2, 2))) == 0


def test_nan_on_a_valid_pixel_is_an_error():
    with pytest.raises(ValueError, match="NaN"):
        average_precision([[[np.nan, 1]]], [[[0, 1]]])


def test_shapes_must_agree():
    with pytest.raises(ValueError, match="one shape"):
        average_precision(np.ones((2, 4, 4)), np.ones((1, 4, 4)))
