import numpy as np
import onnx
import pytest
import torch
from onnx.reference import ReferenceEvaluator
from torch import nn

from harness import export
from harness.data.scaling import SCALED_LIMIT
from harness.models.build import build_network
from harness.models.config import WiseConfig
from harness.models.export import export_onnx
from harness.models.fp16 import repair_signed_log, round_to_fp16
from harness.models.inference import OnnxModel
from harness.models.layers import Compress
from harness.tasks.fp16_check import check_fp16_range
from tests.models.test_export import MODELS, SHAPE, network_of
from tests.samples import BUNDLE, STORED

NOISE = np.random.default_rng(0).normal(size=SHAPE).astype(np.float32)


def run_in_fp16(model, inputs):
    return OnnxModel(round_to_fp16(model).SerializeToString(), optimise=False)(inputs)


def test_rounding_matches_numpys_float16(tmp_path):
    class Arithmetic(nn.Module):
        def forward(self, image):
            return (image + 2048 - 2048) * image * 40

    export_onnx(Arithmetic(), tmp_path / "model.onnx", SHAPE)
    half = (NOISE * 20).astype(np.float16)
    with np.errstate(over="ignore"):
        expected = (half + 2048 - 2048) * half * 40
    assert np.isinf(expected).any()
    np.testing.assert_array_equal(
        run_in_fp16(onnx.load(tmp_path / "model.onnx"), NOISE * 20), expected
    )


def test_signed_log_is_accurate_for_every_float16():
    values = torch.arange(2**16).to(torch.int16).view(torch.float16)
    values = values[values.abs() <= 2 * SCALED_LIMIT]
    expected = values.double().sign() * values.double().abs().log1p()
    torch.testing.assert_close(Compress()(values).double(), expected, atol=6e-3, rtol=0)


@pytest.mark.parametrize(
    "params",
    [*MODELS, {"family": "unetpp", "compress_input": True}, None],
    ids=lambda params: "-".join(map(str, (params or {"": "wise"}).values())),
)
def test_every_family_matches_fp32_at_the_clipping_limit(tmp_path, params):
    network = network_of(params) if params else build_network(WiseConfig(width=0.25), 1, 0)
    path, inputs = tmp_path / "model.onnx", NOISE.copy()
    export_onnx(network, path, SHAPE)
    inputs[..., 9, 9] = inputs[..., 30:40, 30:40] = SCALED_LIMIT
    inputs[1, :, 9, 10] = inputs[1, :, 50:, 50:] = -SCALED_LIMIT
    expected = OnnxModel(path)(inputs)
    tolerance = 0.02 * max(1, np.abs(expected).max())
    np.testing.assert_allclose(run_in_fp16(onnx.load(path), inputs), expected, atol=tolerance)


def test_export_repairs_the_graph_of_a_format_1_run(tmp_path):
    bundle = export(STORED / "run", tmp_path)
    old, new = BUNDLE / "model.onnx", tmp_path / "model.onnx"
    assert not check_fp16_range(old, NOISE, SCALED_LIMIT).passed
    assert check_fp16_range(new, NOISE, SCALED_LIMIT).passed and bundle.is_graph_repaired
    (expected,) = ReferenceEvaluator(str(old)).run(None, {"image": NOISE * 9})
    np.testing.assert_allclose(OnnxModel(new)(NOISE * 9), expected, atol=1e-3)
    assert not repair_signed_log(onnx.load(new))
