import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from scipy import ndimage
from torch import nn

from harness.errors import ModelFault
from harness.experiments.densemae import paper
from harness.farm import preflight
from harness.models.build import build_network
from harness.models.export import export_onnx, with_distinct_weights
from harness.models.layers import Extremes
from harness.search.space_file import read_space
from harness.tasks.fire.config import parse_config

SHAPE = (2, 1, 64, 64)
MODELS = [
    *(row.params for row in paper.TABLE_5),
    {"head": "linear", "l2_normalise": True, "width": 0.25, "dilations": "1-2-4"},
    {"head": "context", "norm": "batch", "activation": "relu", "compress_input": True},
    {"family": "unetpp", "depth": 2, "refinement": False, "deep_supervision": True},
    {"family": "unet", "stride": 1, "levels": 5, "norm": "group"},
    {"family": "unet", "stride": 2, "levels": 3, "activation": "silu"},
    {"family": "unet", "stride": 4, "levels": 1, "norm": "none"},
    {"family": "unet", "stride": 1, "high_pass": 3},
    {"family": "unet", "extremes": 5},
    {"family": "unet", "extremes": 5, "level_input": True, "contrast_input": 7},
]
# Each of these is in the operator table of onnx-tensorrt's 7.1 branch.
TENSORRT_7_OPERATORS = {
    *("Add", "Concat", "Constant", "Conv", "DepthToSpace", "Div", "Erf", "Identity"),
    *("InstanceNormalization", "Log", "Mul", "ReduceMean", "ReduceSum", "Relu", "Reshape"),
    *("Resize", "Shape", "Sigmoid", "Sqrt", "Sub", "AveragePool", "MaxPool", "Neg", "Abs"),
}


def network_of(params):
    return build_network(parse_config(params, "test", {}).network, bands=1, seed=0)


@pytest.mark.parametrize("opset", [11, 13])
@pytest.mark.parametrize("params", MODELS, ids=lambda params: "-".join(map(str, params.values())))
def test_every_family_exports_matches_torch_and_builds(tmp_path, params, opset):
    network, path = with_distinct_weights(network_of(params)).eval(), tmp_path / "model.onnx"
    export_onnx(network, path, SHAPE, opset)
    model = onnx.load(path)
    assert [entry.version for entry in model.opset_import] == [opset]
    assert {node.op_type for node in model.graph.node} <= TENSORRT_7_OPERATORS
    image = np.random.default_rng(1).normal(0, 3, SHAPE).astype(np.float32)
    (logits,) = onnxruntime.InferenceSession(path).run(None, {"image": image})
    np.testing.assert_allclose(logits, network(torch.tensor(image)).detach(), atol=2e-3, rtol=1e-3)
    pytest.importorskip("tensorrt_rtx")
    preflight(path)


@pytest.mark.parametrize("front", [{}, {"high_pass": 3}, {"high_pass": 9}, {"extremes": 5}])
def test_a_filter_hides_the_grounds_level_up_to_the_edges(front):
    network, image = network_of({"family": "unet", **front}).eval(), torch.randn(SHAPE)
    assert torch.allclose(network(image), network(image + 5), atol=1e-4) == bool(front)


@pytest.mark.parametrize("side", [3, 5, 9])
def test_extremes_match_scipys_filters(side):
    image, window = torch.randn(SHAPE).numpy(), (1, 1, side, side)
    under, over = Extremes(side)(torch.tensor(image)).split(1, 1)
    np.testing.assert_array_equal(under, ndimage.maximum_filter(image, window) - image)
    np.testing.assert_array_equal(over, image - ndimage.minimum_filter(image, window))


@pytest.mark.parametrize(
    ("params", "identity"),
    [({}, "1f1c6ec8ad53db817bca"), ({"high_pass": 3}, "4259e40e1fcfb3bf24f0")],
)
def test_a_unet_keeps_the_identity_that_stored_results_have(params, identity):
    assert parse_config({"family": "unet", **params}, "test", {}).identity == identity


def test_the_default_encoder_is_table_2():
    convolutions = [one for one in network_of({}).encoder.modules() if isinstance(one, nn.Conv2d)]
    assert [one.out_channels for one in convolutions] == [32, 64, 64, 96, 96, 128, 128, 64]
    assert [one.stride[0] for one in convolutions] == [1, 2, 1, 1, 1, 1, 1, 1]
    assert [one.dilation[0] for one in convolutions] == [1, 1, 1, 1, 1, 2, 1, 1]
    assert 470_000 < sum(weight.numel() for weight in network_of({}).parameters()) < 490_000


def test_the_paper_space_holds_table_5_pretrained():
    configs = [parse_config(one.params, "test", {}) for one in read_space("paper").space.grid()]
    held = {(config.network, config.recipe.transfer) for config in configs}
    wanted = [parse_config(row.params, "test", {}) for row in paper.TABLE_5]
    assert len(wanted) == 9
    assert {(config.network, config.recipe.transfer) for config in wanted} <= held


def test_an_untrained_network_is_sized_like_a_trained_one(tmp_path):
    params = {"width": 0.25}
    trained = network_of(params)
    optimiser = torch.optim.Adam(trained.parameters())
    trained(torch.randn(SHAPE)).square().mean().backward()
    optimiser.step()
    export_onnx(trained, tmp_path / "a.onnx", SHAPE)
    export_onnx(with_distinct_weights(network_of(params)), tmp_path / "b.onnx", SHAPE)
    assert (tmp_path / "a.onnx").stat().st_size == (tmp_path / "b.onnx").stat().st_size


def test_a_model_that_mixes_tiles_is_refused(tmp_path):
    class Mixing(nn.Module):
        def forward(self, image):
            return image - image.mean(0, keepdim=True)

    with pytest.raises(ModelFault, match="differs from torch"):
        export_onnx(Mixing(), tmp_path / "model.onnx", SHAPE)
    assert not list(tmp_path.iterdir())
