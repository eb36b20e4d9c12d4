"""Several boards, and several users of one board."""

from concurrent.futures import CancelledError

import pytest

from harness.errors import DeviceFault, InputError
from harness.farm import list_devices, open_farm
from tests.farm.expected import WAIT_S, latency_ms
from tests.standin import wait_until


def test_boards_work_side_by_side_and_a_dead_ones_work_moves(lab, models, heard):
    lab.settings(reconnect_s=0)
    dying, sound = lab.jetson("nx1"), lab.jetson("nx2")
    dying.fail("hang")
    with open_farm(progress=heard) as farm:
        futures = [farm.submit(model) for model in models(3)]
        wait_until(lambda: dying.events("hung") and any(future.done() for future in futures))
        dying.sshd.is_reachable = False
        dying.sshd.cut()
        found = [future.result(WAIT_S).measurement for future in futures]
    assert [one.latency_ms for one in found] == [latency_ms(width) for width in (100, 200, 300)]
    assert {one.device for one in found} == {"nx2"} and "Set aside nx1" in heard.text
    wait_until(lambda: dying.is_as_found and sound.is_as_found)


def test_a_board_that_disagrees_on_the_reference_model_measures_nothing(lab, models, heard):
    lab.jetson("nx1")
    lab.jetson("slow", slowdown=1.2)
    with open_farm(progress=heard) as farm:
        futures = [farm.submit(model) for model in models(2)]
        assert {future.result(WAIT_S).measurement.device for future in futures} == {"nx1"}
    assert "slow: runs the reference model" in heard.text


def test_two_searches_take_turns_on_one_board(lab, models):
    board = lab.jetson("nx")
    greedy_model, other_model = models(2)
    with open_farm() as greedy, open_farm() as other:
        backlog = [greedy.submit(greedy_model, fresh=True) for _ in range(200)]
        wait_until(lambda: board.events("build"))
        assert other.submit(other_model).result(WAIT_S).measurement.latency_ms == latency_ms(200)
        assert backlog[0].result(WAIT_S).measurement.latency_ms == latency_ms(100)
        assert not backlog[-1].done()
    begun, ended = (
        sorted(at for kind in kinds for at in board.events(kind))
        for kinds in (("build", "run"), ("built", "ran"))
    )
    assert all(end < following for end, following in zip(ended, begun[1:], strict=False))
    wait_until(lambda: board.is_as_found)


def test_setups_are_never_mixed(lab):
    lab.jetson("new", tags=["jp5"])
    lab.jetson("old", tensorrt="7.1")
    listed = r"2 set-ups.*new \(TensorRT 8.5.2.*old \(TensorRT 7.1.3.*--device"
    with pytest.raises(InputError, match=listed), open_farm():
        pass
    with open_farm("jp5") as farm:
        assert farm.names == ("new",)
    with pytest.raises(InputError, match="Did you mean 'jp5'"), open_farm("jp6"):
        pass


def test_a_drifted_board_is_shown_and_stays_out(lab, heard):
    for name in ("nx1", "nx2"):
        board = lab.jetson()
        lab.register(name, board.sshd)
    board.flash("8.2")
    assert [report.state for report in list_devices()] == ["up", "drifted"]
    with open_farm(progress=heard) as farm:
        assert farm.names == ("nx1",)
    assert "runtime_version 8.5.2 -> 8.2.1" in heard.text


def test_a_farm_that_is_down_never_falls_back_on_this_cpu(lab):
    lab.jetson("nx").close()
    with pytest.raises(DeviceFault, match=r"nx: cannot reach 127\.0\.0\.1"), open_farm():
        pass


def test_closing_the_farm_stops_the_work_and_restores_the_board(lab, models):
    board = lab.jetson("nx")
    board.fail("hang")
    with open_farm() as farm:
        futures = [farm.submit(model) for model in models(2)]
        wait_until(lambda: board.events("hung"))
    assert board.is_as_found
    for future in futures:
        with pytest.raises(CancelledError):
            future.result(WAIT_S)
    wait_until(lambda: not board.processes())
