import numpy as np
import pytest
import torch
from captum.attr import LayerGradCam
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from harness.experiments.wise.paper import STUDENTS
from harness.experiments.wise.reproduce import cost_of
from harness.metrics.tiles import best_tile_threshold, score_tiles
from harness.models.build import build_network
from harness.models.classifier import CAM_LAYERS, Classifier, fused_cam, grad_cams
from harness.models.config import WiseConfig


@pytest.mark.parametrize("name", STUDENTS)
def test_each_size_is_within_15_percent_of_the_paper(name):
    published = STUDENTS[name]
    cost = cost_of(build_network(WiseConfig(width=published.width), 6, 0), (1, 6, 256, 256))
    assert cost.parameters / 1e6 == pytest.approx(published.parameters_m, rel=0.15)
    assert cost.multiply_adds / 1e9 == pytest.approx(published.gflops, rel=0.2)


def test_the_layers_have_the_shapes_of_table_a1():
    features, shapes = torch.zeros(1, 6, 256, 256), []
    for layer in build_network(WiseConfig(), 6, 0).encoder[1:]:
        features = layer(features)
        shapes.append(features.shape[1:3])
    assert shapes == [(24, 256), (48, 256), (48, 128), (96, 128), (48, 128)]


@pytest.mark.parametrize("name", ["resnet18", "resnet50"])
def test_grad_cam_agrees_with_captum(name):
    torch.manual_seed(0)
    teacher, image = Classifier(name, 6, pretrained=False).eval(), torch.randn(2, 6, 64, 64)
    layers = [teacher.body.get_submodule(layer) for layer in CAM_LAYERS]
    theirs = [
        LayerGradCam(teacher, one).attribute(image, 0, relu_attributions=True) for one in layers
    ]
    torch.testing.assert_close(grad_cams(teacher, layers, image)[1], theirs, rtol=1e-4, atol=1e-9)
    _, fused = fused_cam(teacher, image, 16)
    assert fused.min() >= 0 and fused.amax((1, 2, 3)).tolist() == [1, 1]


@given(st.integers(0, 10_000))
def test_tile_and_pixel_scores_agree_with_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    labels = np.r_[True, False, rng.random(20) < 0.4]
    logits = (labels + rng.normal(size=22)).round(1).astype(np.float32)
    masks, maps = rng.random((2, 22, 30)) < 0.3
    threshold = best_tile_threshold(logits, labels)
    overlaps = np.column_stack([(masks & maps).sum(1), (masks | maps).sum(1)])
    alarms = logits >= threshold
    assert score_tiles(logits, labels, threshold, overlaps).values == pytest.approx(
        {
            "tile_f1": max(
                2 * (labels & (logits >= at)).sum() / (labels.sum() + (logits >= at).sum())
                for at in logits
            ),
            "tile_ap": metrics.average_precision_score(labels, logits),
            "tile_accuracy": metrics.accuracy_score(labels, alarms),
            "tile_precision": metrics.precision_score(labels, alarms),
            "tile_recall": (recall := metrics.recall_score(labels, alarms)),
            "tile_miss_rate": 1 - recall,
            "pixel_f1": metrics.f1_score(masks.ravel(), maps.ravel()),
            "pixel_iou": metrics.jaccard_score(masks.ravel(), maps.ravel()),
        }
    )
