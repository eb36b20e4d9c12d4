"""What a build is given, and which builds are cached, on stand-in boards behind a real sshd."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from torch import nn

from harness.errors import InputError
from harness.farm import check_devices, open_farm
from harness.farm.agent.commands import machine_id
from harness.locations import config_dir, shipped_dir
from harness.models.export import export_onnx
from tests.farm.expected import WAIT_S, measure
from tests.standin.board import RELEASES
from tests.standin.models import SHAPE, parameters
from tests.standin.onboard import tensorrt_7


class NormalizedNetwork(nn.Module):
    """Has equal untrained weights, which the exporter shares through Identity nodes."""

    def __init__(self):
        super().__init__()
        self.convolution = nn.Conv2d(1, 8, 3, padding=1)
        self.group_norms = nn.Sequential(nn.GroupNorm(4, 8), nn.ReLU(), nn.GroupNorm(2, 8))
        self.sequence_norm = nn.InstanceNorm1d(8, affine=True)
        self.image_norm = nn.InstanceNorm2d(8, affine=True)

    def forward(self, image):
        features = self.group_norms(self.convolution(image))
        sequence = self.sequence_norm(features.flatten(2))
        return self.image_norm(sequence.view(features.size(0), 8, *features.shape[2:]))


def write_profile(extra_line="", module="xavier-nx", workspace_mib=2048):
    path = config_dir() / f"devices/{module}.toml"
    path.parent.mkdir(parents=True, exist_ok=True)
    text = (shipped_dir("devices") / path.name).read_text()
    text = text.replace("workspace_mib = 2048", f"workspace_mib = {workspace_mib}")
    path.write_text(f"{text}{extra_line}\n")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("dynamic_axes", [None, {"image": [0]}], ids=["static", "dynamic"])
def test_users_group_norm_builds_on_tensorrt_7(lab, tmp_path, dynamic_axes):
    lab.jetson("nx", tensorrt="7.1")
    torch.manual_seed(0)
    network, image, path = NormalizedNetwork().eval(), torch.randn(SHAPE), tmp_path / "user.onnx"
    options = {"input_names": ["image"], "opset_version": 11, "dynamic_axes": dynamic_axes}
    torch.onnx.export(network, (image,), path, dynamo=False, **options)
    assert tensorrt_7.find_failed_assertion(path.read_bytes())
    with open_farm() as farm:
        reading = farm.submit(path, inputs=image.numpy(), shapes={"image": SHAPE}).result(WAIT_S)
    # The stand-in halves the latency of an engine whose norms do not run.
    assert reading.measurement.latency_ms == pytest.approx(4.5, abs=0.05)
    np.testing.assert_allclose(reading.outputs, network(image).detach(), atol=0.02)


def test_exported_group_norm_needs_no_rewrite_on_tensorrt_7(tmp_path):
    network, image, path = NormalizedNetwork().eval(), torch.randn(SHAPE), tmp_path / "model.onnx"
    export_onnx(network, path, SHAPE, opset=11)
    onnx.checker.check_model(path, full_check=True)
    assert tensorrt_7.find_failed_assertion(path.read_bytes()) is None
    assert not tensorrt_7.has_misread_norm(path.read_bytes())
    (output,) = onnxruntime.InferenceSession(path).run(None, {"image": image.numpy()})
    np.testing.assert_allclose(output, network(image).detach(), atol=1e-4)


def test_workspace_note_is_cached_for_that_workspace(lab, model):
    board = lab.jetson("nx", tensorrt="8.2")
    board.fail("small_workspace", times=99)
    board.fail("skip_kernels")
    assert "lack of memory" in measure(model).notes[0]
    first = measure(model)
    assert "workspace_mib" in first.notes[0]
    assert measure(model) == first and len(board.events("build")) == 2
    write_profile(workspace_mib=16)
    second = measure(model)
    assert second.latency_ms == pytest.approx(1.5 * first.latency_ms, rel=0.01)
    assert (first.workspace_mib, second.workspace_mib) == (2048, 16)
    assert len(board.events("cache_used")) == 1


def test_profile_sets_tactic_sources(lab, cli, model):
    lab.jetson("nx")
    default = measure(model)
    assert "tactic_sources" not in default.setup.model_dump()
    write_profile('tactic_sources = "-edge_mask_convolutions, +CUDNN"')
    (record,) = json.loads(cli("bench", model, "--json").stdout)
    assert record["setup"]["tactic_sources"] == "+CUDNN,-EDGE_MASK_CONVOLUTIONS"
    assert record["size_bytes"] == default.size_bytes - 15_000
    assert record["weight_bytes"] == default.weight_bytes == 2 * parameters(8)


@pytest.mark.parametrize(
    ("release", "applied"), [("7.1", None), ("8.2", "-CUBLAS"), ("11", "-EDGE_MASK_CONVOLUTIONS")]
)
def test_tactic_source_that_a_release_lacks_is_omitted(lab, model, release, applied):
    lab.jetson("nx", tensorrt=release)
    write_profile('tactic_sources = ["-EDGE_MASK_CONVOLUTIONS", "-CUBLAS"]', RELEASES[release][2])
    assert measure(model).setup.tactic_sources == applied
    (problem,) = check_devices()[0].problems
    assert "no switch for the tactic source" in problem.cause and not problem.blocking


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ('["CUDNN"]', "'CUDNN' must start with"),
        ('["-EDGE_MASKS"]', "unknown.*EDGE_MASK_CONVOLUTIONS"),
        ('["-CUDNN", "+cudnn"]', "CUDNN is both"),
        ("3", "tactic_sources = 3"),
    ],
)
def test_invalid_tactic_source_names_the_profile(lab, model, value, message):
    lab.jetson("nx")
    write_profile(f"tactic_sources = {value}")
    with pytest.raises(InputError, match=rf"xavier-nx\.toml: .*{message}"):
        measure(model)


def test_onnx_runtime_reports_fp32_weight_size(model):
    assert measure(model, "local").weight_bytes == 4 * parameters(8)


def test_workstation_that_is_the_tensorrt_device_is_recognized(lab):
    lab.jetson("nx").state.write("/proc/sys/kernel/random/boot_id", machine_id())
    with open_farm() as farm:
        assert farm.shares_this_machine
