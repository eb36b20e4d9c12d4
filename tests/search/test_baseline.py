import numpy as np
import pytest
from scipy import ndimage
from sklearn.metrics import average_precision_score

from harness import open_dataset
from harness.tasks.fire import baseline
from tests.samples import scene

REFERENCE_FILTERS = {
    "median high pass 9 x 9": lambda plane: plane - ndimage.median_filter(plane, 9),
    "top-hat 21 x 21": lambda plane: plane - ndimage.grey_opening(plane, 21),
    "brightness": lambda plane: plane,
}


@pytest.mark.parametrize("name", REFERENCE_FILTERS)
def test_filters_match_scipy_across_strips(name, monkeypatch):
    monkeypatch.setattr(baseline, "STRIP_PIXELS", 1)
    plane = np.random.default_rng(0).normal(size=(200, 50)).astype(np.float16)
    (detector,) = [item for item in baseline.list_detectors() if item.name == name]
    np.testing.assert_array_equal(
        detector.apply(plane), REFERENCE_FILTERS[name](plane.astype("f4"))
    )


def test_baseline_is_at_least_each_classical_detector_on_raw_values(scenes):
    dataset = open_dataset(scenes)
    val = dataset.labelled("val")
    images, masks = zip(*(scene(int(item.name[8:-4])) for item in val), strict=True)
    scores = baseline.score_baseline(val, dataset.labelled("test"), "ap")
    for compute in REFERENCE_FILTERS.values():
        expected = average_precision_score(np.ravel(masks), np.ravel([*map(compute, images)]))
        assert scores.val.values["ap"] >= expected - 0.01
    assert scores.test.thresholds == scores.val.thresholds
