"""Measuring on stand-in boards behind a real sshd."""

import os

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

from harness.errors import DeviceFault, InputError, ModelFault
from harness.farm import Measurement, check_devices, open_farm
from tests.farm.expected import LOADED_W, WAIT_S, latency_ms, measure
from tests.standin import wait_until
from tests.standin.board import RELEASES
from tests.standin.models import SHAPE, parameters, write_model
from tests.standin.onboard.state import IDLE_MW, LOAD_MEMORY_KB


@pytest.mark.parametrize("release", RELEASES)
def test_each_tensorrt_is_measured_in_fp16_at_10_w(lab, model, tmp_path, release):
    board = lab.jetson("nx", tensorrt=release)
    version, l4t, module = RELEASES[release]
    tiles = np.random.default_rng(0).normal(size=(4, *SHAPE[1:])).astype(np.float32)
    with open_farm() as farm:
        assert farm.opset == (11 if release == "7.1" else 13)
        assert farm.measures_power and not farm.shares_this_machine and not farm.is_local
        reading = farm.submit(model, inputs=tiles, keep_engine=tmp_path / "engine").result(WAIT_S)

    found = reading.measurement
    mode, gpu_mhz = ("MODE_10W_4CORE", 803.25) if module == "xavier-nx" else ("10W", 612)
    assert (found.setup.runtime_version, found.setup.l4t) == (version, l4t)
    assert (found.setup.power_mode, found.setup.precision) == (mode, "FP16")
    assert found.latency_ms == latency_ms(gpu_mhz=gpu_mhz)
    assert found.latency_ms <= found.latency_p95_ms <= found.latency_p99_ms
    assert found.latency_p99_ms < 1.01 * found.latency_ms
    assert found.gpu_compute_ms == pytest.approx(found.latency_ms - 0.5, abs=1e-3)
    assert len(found.latency_samples_ms) >= 30
    assert found.size_bytes == (tmp_path / "engine").stat().st_size == 20_000 + 2 * parameters(8)
    assert [layer.name[:4] for layer in found.layers if "Cast" not in layer.name] == [
        "Conv",
        "Relu",
        "Conv",
    ]
    assert (found.power_w, found.idle_power_w) == (LOADED_W, pytest.approx(IDLE_MW / 1000))
    assert found.power_source == "tegrastats" and found.power_samples >= 30
    assert found.energy_mj == pytest.approx(found.power_w * found.gpu_compute_ms, rel=0.01)
    assert found.peak_memory_mb == pytest.approx(LOAD_MEMORY_KB * 1024 / 1e6)
    assert found.temperature_c == 55 and found.gpu_mhz == pytest.approx(gpu_mhz, abs=1)
    assert found.build_s > 0 and found.input_shape == SHAPE
    assert Measurement.model_validate_json(found.model_dump_json()) == found

    in_fp32 = ReferenceEvaluator(str(model))
    expected = [in_fp32.run(None, {"image": batch})[0] for batch in np.split(tiles, 2)]
    np.testing.assert_allclose(reading.outputs, np.concatenate(expected), atol=0.02)
    assert board.is_as_found
    wait_until(lambda: not board.processes())


def test_the_agent_runs_under_a_real_python_3_6(lab, model):
    if not os.environ.get("FIREHARNESS_TEST_PYTHON36"):
        pytest.skip("set FIREHARNESS_TEST_PYTHON36 to a Python 3.6")
    lab.jetson("nx", tensorrt="8.2", jtop="old", rails=False)
    assert check_devices()[0].found.python.startswith("3.6.")
    found = measure(model)
    assert (found.latency_ms, found.power_source) == (latency_ms(), "jtop")


def test_an_fp16_overflow_comes_back_as_it_is(lab, model):
    lab.jetson("nx")
    tiles = np.ones(SHAPE, np.float32)
    tiles[1, 0, 8, 8] = 1e6
    with open_farm() as farm:
        outputs = farm.submit(model, inputs=tiles).result(WAIT_S).outputs
    assert np.isfinite(outputs[0]).all() and not np.isfinite(outputs[1]).all()


@pytest.mark.parametrize("rails", [False, "swapped"])
def test_without_sound_rails_power_is_unknown(lab, model, rails):
    # jtop reads the same rails, so it is no remedy for swapped labels.
    lab.jetson("nx", rails=rails, jtop=rails == "swapped")
    with open_farm() as farm:
        assert not farm.measures_power
        found = farm.submit(model).result(WAIT_S).measurement
    assert (found.power_w, found.idle_power_w, found.energy_mj) == (None, None, None)
    assert found.latency_ms == latency_ms()
    (report,) = check_devices()
    assert report.can_measure and "power is unknown" in report.problems[0].cause


def test_without_sudo_it_measures_only_a_board_that_is_already_pinned(lab, model):
    board = lab.jetson("nx", sudo=False, tensorrt="8.2")
    with pytest.raises(InputError, match=r"MODE_10W_DESKTOP.*ALL=\(root\) NOPASSWD: /usr/sbin/nv"):
        measure(model)
    board.state.set_mode(board.state.mode_id("MODE_10W_4CORE"))
    with pytest.raises(InputError, match="not pinned"):
        measure(model)
    assert not board.events("build")
    board.pin_by_hand()
    assert measure(model).latency_ms == latency_ms()
    assert board.state.is_pinned


def test_a_board_that_was_pinned_in_another_mode_is_left_so(lab, model):
    board = lab.jetson("nx")
    board.pin_by_hand("MODE_15W_6CORE")
    assert measure(model).latency_ms == latency_ms()
    assert board.state.mode == board.state.mode_id("MODE_15W_6CORE") and board.state.is_pinned


def test_another_mode_is_chosen_by_name(lab, model):
    board = lab.jetson()
    with pytest.raises(InputError, match=r"no power mode 10W.*MODE_15W_6CORE"):
        lab.register("nx", board.sshd, power_mode="10W")
    lab.register("nx", board.sshd, power_mode="mode_15w_6core")
    found = measure(model)
    assert found.latency_ms == latency_ms(gpu_mhz=1109.25)
    assert "MODE_15W_6CORE, GPU pinned at 1109 MHz" in found.setup.label


@pytest.mark.parametrize(
    ("trap", "message"),
    [("mode_is_only_named", "limit is 510 MHz, not 803"), ("mode_needs_reboot", "reboot it")],
)
def test_a_mode_that_does_not_take_is_never_measured_in(lab, model, trap, message):
    board = lab.jetson("nx", **{trap: True})
    with pytest.raises(DeviceFault, match=message):
        measure(model)
    assert not board.events("build") and board.is_as_found


def test_results_are_cached_by_graph_and_setup(lab, model, tmp_path):
    board = lab.jetson("nx")
    first = measure(model)
    assert measure(write_model(tmp_path / "copy.onnx")) == first
    assert len(board.events("build")) == 1
    with open_farm() as farm:
        assert not farm.submit(model, fresh=True).result(WAIT_S).cached
        assert len(board.events("cache_used")) == 1
        farm.submit(model, timing_cache=False).result(WAIT_S)
    assert (len(board.events("build")), len(board.events("cache_used"))) == (3, 1)
    board.flash("8.2")
    assert measure(model).setup.runtime_version == "8.2.1"
    assert len(board.events("cache_used")) == 1
    assert len(list(board.root.glob("var/tmp/*/*"))) == 1


def test_a_graph_that_old_parsers_misread_is_refused(lab, tmp_path):
    lab.jetson("nx")
    path = write_model(tmp_path / "new.onnx", middle="ReduceMean", opset=18)
    model = onnx.load(path)
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.array([2]), "axes"))
    model.graph.node[1].input.append("axes")
    onnx.save(model, path)
    with pytest.raises(ModelFault, match="misreads ReduceMean"):
        measure(path)
