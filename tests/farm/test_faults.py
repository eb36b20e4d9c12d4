"""No failure loses a result, yields a false number or leaves the power mode changed."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

from harness.errors import DeviceFault, InputError, ModelFault
from harness.farm import check_devices, list_devices, open_farm
from tests.conftest import COMMAND
from tests.farm.expected import WAIT_S, latency_ms, measure
from tests.standin import wait_until
from tests.standin.models import write_model


def wait_until_left_as_found(board):
    wait_until(lambda: board.is_as_found and not board.processes())


def kept_logs(folder):
    return [path.read_text() for path in folder.glob("*.farm.log")]


def kill_the_worker(board):
    """The agent is two processes: the one that holds the lease, and its parent."""
    (build,) = [pid for pid in board.processes() if b"--onnx" in read_proc(pid, "cmdline")]
    os.kill(int(read_proc(build, "stat").rpartition(b")")[2].split()[1]), signal.SIGKILL)


def read_proc(pid, name):
    return Path(f"/proc/{pid}/{name}").read_bytes()


MISHAPS = {
    "cut link": lambda board: board.sshd.cut(),
    "silent link": lambda board: board.sshd.freeze(),
    "reboot": lambda board: board.reboot(),
    "killed worker": kill_the_worker,
    "killed agent": lambda board: board.kill_processes(),
}


@pytest.mark.parametrize("mishap", MISHAPS)
def test_a_mishap_in_mid_build_costs_only_time(lab, model, heard, mishap):
    board = lab.jetson("nx", tensorrt="8.2")
    if mishap == "silent link":
        lab.settings(link_timeout_s=3)
    board.fail("hang")
    with open_farm(progress=heard) as farm:
        future = farm.submit(model)
        wait_until(lambda: board.events("hung"))
        assert board.state.is_pinned
        MISHAPS[mishap](board)
        assert future.result(WAIT_S).measurement.latency_ms == latency_ms()
    assert "Check its power and its network" in heard.text
    wait_until_left_as_found(board)


@pytest.mark.parametrize(
    ("fault", "logged"),
    [
        ("hang", "&&&& RUNNING"),
        ("crash", "&&&& RUNNING"),
        ("out_of_memory", "out of memory"),
        ("disk_full", "Saving engine to file failed"),
        ("cut_export", '"startEnqMs"'),
    ],
)
def test_a_passing_fault_is_tried_again_and_its_log_kept(lab, model, tmp_path, fault, logged):
    board = lab.jetson("nx")
    if fault == "hang":
        lab.settings(build_timeout_s=3)
    board.fail(fault)
    assert measure(model, log_dir=tmp_path / "logs").latency_ms == latency_ms()
    (log,) = kept_logs(tmp_path / "logs")
    assert logged in log
    wait_until_left_as_found(board)


def test_what_fails_twice_on_a_sound_board_is_the_models_fault(lab, model):
    board = lab.jetson("nx")
    board.fail("out_of_memory", times=2)
    with pytest.raises(ModelFault, match=r"where other models run.*out of memory.*The log is"):
        measure(model)
    assert board.is_as_found


def test_what_fails_on_the_reference_too_is_the_boards_fault(lab, model):
    board = lab.jetson("nx")
    board.fail("crash", times=99, reference_too=True)
    with pytest.raises(DeviceFault, match=r"No device is left.*reference model too.*no verdict"):
        measure(model)
    assert board.is_as_found


def test_a_model_that_keeps_taking_the_board_down_is_given_up(lab, model):
    board = lab.jetson("nx")
    board.fail("hang", times=4)
    with open_farm() as farm:
        future = farm.submit(model)
        for count in range(1, 5):
            wait_until(lambda count=count: len(board.events("hung")) == count)
            board.reboot()
        with pytest.raises(ModelFault, match="went down 4 times"):
            future.result(WAIT_S)
        wait_until(lambda: board.is_as_found)


def test_an_unsupported_operator_is_the_models_fault_at_once(lab, tmp_path):
    board = lab.jetson("nx")
    odd = write_model(tmp_path / "odd.onnx", middle="SplitToSequence")
    with pytest.raises(ModelFault, match="unsupported operator: SplitToSequence"):
        measure(odd, log_dir=tmp_path / "logs")
    assert len(board.events("build")) == len(kept_logs(tmp_path / "logs")) == 1


def test_5_mb_of_log_is_read_and_skipped_kernels_are_noted(lab, model):
    board = lab.jetson("nx")
    board.fail("flood")
    board.fail("skip_kernels")
    found = measure(model)
    assert found.latency_ms == latency_ms() and "skipped some kernels" in found.notes[0]
    assert not measure(model).notes


def test_a_full_disk_is_named_before_any_build(lab, model):
    board = lab.jetson("nx", free_disk_mb=50)
    with pytest.raises(InputError, match=r"disk is full.*50 MB free.*Free at least"):
        measure(model)
    assert not check_devices()[0].can_measure and not board.events("build")


@pytest.mark.parametrize("fault", ["throttle", "overheat", "over_current", "unsteady"])
def test_a_throttled_or_unsteady_reading_is_repeated(lab, model, fault):
    # With no rails, no run is repeated for want of power samples.
    board = lab.jetson("nx", rails=False)
    board.fail(fault, times=2)
    found = measure(model)
    assert found.latency_ms == latency_ms() and found.temperature_c == 55
    assert len(board.events("build")) == 1 and len(board.events("run")) == 5


def test_a_board_that_stays_throttled_gives_no_number(lab, model):
    board = lab.jetson("nx", speed=60)
    board.fail("throttle", times=999)
    with pytest.raises(DeviceFault, match=r"throttled.*fell from 803 to 42[01] MHz"):
        measure(model)
    assert board.is_as_found


def test_persistently_unsteady_timing_does_not_fail_the_model(lab, model):
    lab.jetson("nx", rails=False).fail("unsteady", times=6)
    assert measure(model).latency_ms == latency_ms()


def test_after_a_power_cut_the_next_visitor_restores_the_mode(lab, model):
    board = lab.jetson("nx")
    board.fail("hang")
    with open_farm() as farm:
        farm.submit(model)
        wait_until(lambda: board.events("hung"))
        board.sshd.is_reachable = False
        board.kill_processes()
    board.reboot()
    assert board.state.mode == board.state.mode_id("MODE_10W_4CORE")
    assert list_devices()[0].state == "up" and board.is_as_found


def test_a_reading_is_dropped_if_the_mode_changes_under_it(lab, model, heard):
    board = lab.jetson("nx")
    board.fail("change_mode")
    assert measure(model, progress=heard).latency_ms == latency_ms()
    assert "changed during the measurement" in heard.text and len(board.events("build")) == 2
    assert board.is_as_found


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT])
def test_a_killed_lease_holder_frees_and_restores_the_board(lab, model, ending):
    board = lab.jetson("nx")
    board.fail("hang")
    with subprocess.Popen(
        [COMMAND, "bench", model],
        stderr=subprocess.PIPE,
        # A shell that starts the tests in the background has them ignore Ctrl-C.
    ) as holder:
        try:
            wait_until(lambda: board.events("hung"))
            (report,) = list_devices()
        finally:
            holder.send_signal(ending)
        assert b"Traceback" not in holder.stderr.read()
    assert report.state == "busy" and "in use by fireharness on" in report.problems[0].cause
    wait_until_left_as_found(board)
    assert list_devices()[0].state == "up"
