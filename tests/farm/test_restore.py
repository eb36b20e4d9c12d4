"""Entering and leaving the power mode, on stand-in boards behind a real sshd."""

import pytest

from harness.errors import DeviceFault, InputError
from harness.farm import check_devices, list_devices
from tests.farm.expected import latency_ms, measure
from tests.standin.onboard.state import EMC_LOCK, EMC_RATE, GPU


def test_clocks_are_unpinned_before_each_mode_change(lab, model):
    board = lab.jetson("orin", tensorrt="10")
    board.pin_by_hand("15W")
    board.state.write(EMC_RATE, 665600000)
    assert measure(model).setup.power_mode == "10W"
    assert board.state.mode == board.state.mode_id("15W") and board.state.is_pinned
    assert (board.state.read(EMC_LOCK), board.state.read(EMC_RATE)) == ("1", "665600000")


def test_mode_with_another_gating_mask_is_not_entered(lab, model):
    # Until the GPU has been used, nvpmodel would accept the change. It would reject the way back.
    board = lab.jetson("orin", tensorrt="10")
    board.state.set_mode(board.state.mode_id("MAXN"))
    with pytest.raises(InputError, match=r"MAXN.*10W.*reboot.*sudo nvpmodel -m 1"):
        measure(model)
    assert not check_devices()[0].can_measure
    assert board.state.mode == board.state.mode_id("MAXN") and not board.events("build")
    board.state.set_mode(board.state.mode_id("10W"))
    assert measure(model).latency_ms == latency_ms(gpu_mhz=612)


@pytest.mark.parametrize("fault", ["gpu_restore_fails", "default_mode_fails"])
def test_transient_restore_failure_is_retried(lab, model, heard, fault):
    board = lab.jetson("orin", tensorrt="10")
    board.fail(fault)
    measure(model, progress=heard)
    assert board.is_as_found and not heard.text


def test_failed_step_neither_skips_the_others_nor_blocks_the_board(lab, cli, model):
    board = lab.jetson("nx", tensorrt="8.2")
    board.fail("default_mode_fails", times=99)
    done = cli("bench", model)
    assert done.returncode == 0 and not board.state.has_any_pinned_clock
    for text in ("nx: ", "not restored", "failed to set power mode", "sudo nvpmodel -m 5"):
        assert text in done.stderr
    (report,) = list_devices()
    assert report.state == "up" and "not restored" in report.problems[0].cause
    assert measure(model, fresh=True).latency_ms == latency_ms()
    assert not list_devices()[0].problems


@pytest.mark.parametrize(
    ("fault", "evidence"),
    [("gpu_restore_fails", "min_freq is 803250000"), ("emc_restore_fails", "FreqOverride=0")],
)
def test_restore_is_checked_by_reading_the_clocks(lab, model, heard, fault, evidence):
    board = lab.jetson("nx")
    board.state.set_mode(board.state.mode_id("MODE_10W_4CORE"))
    board.fail(fault, times=99)
    measure(model, progress=heard)
    assert "not restored" in heard.text and evidence in heard.text
    board.fail(fault, times=0)
    assert not list_devices()[0].problems and not board.state.has_any_pinned_clock


@pytest.mark.parametrize("shows_unrounded_limit", [False, True])
def test_gpu_limit_between_two_steps_is_accepted(lab, model, shows_unrounded_limit):
    board = lab.jetson(tensorrt="10", shows_unrounded_limit=shows_unrounded_limit)
    lab.register("orin", board.sshd, power_mode="MODE_15W")
    measurement = measure(model)
    assert measurement.latency_ms == latency_ms(gpu_mhz=408)
    assert measurement.setup.clocks == "GPU pinned at 408 MHz"


def test_gpu_limit_one_small_step_too_high_is_rejected(lab, model):
    # An Orin Nano has these two steps, 2% apart.
    board = lab.jetson("orin", tensorrt="10")
    board.state.set_mode(board.state.mode_id("10W"))
    board.state.write(f"{GPU}/available_frequencies", "306000000 612000000 624750000")
    board.state.write(f"{GPU}/max_freq", 624750000)
    with pytest.raises(DeviceFault, match="limit is 625 MHz, not 612"):
        measure(model)
