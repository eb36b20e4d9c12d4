"""Whole searches, over real sshd."""

import json

import pytest
from typer.testing import CliRunner

from harness.cli.app import app
from harness.data.simulator.synth import synthesise
from harness.errors import DeviceFault, InputError
from harness.progress import SILENT, Progress
from harness.search.budget import Budget
from harness.search.request import SearchRequest
from harness.search.store import read_run
from harness.searching import run_search
from harness.tasks.options import TaskOptions
from tests.farm.expected import LOADED_W
from tests.standin import wait_until
from tests.standin.board import RELEASES

SPACE = """
sampler = "grid"
[parameters]
family = "unet"
channels = [4, 8, 16]
levels = 1
blocks = 1
learning_rate = 0.01
"""
OPTIONS = {"tile": 64, "batch": 8, "steps": 20, "pretrain_steps": 1}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("search")
    (folder / "space.toml").write_text(SPACE)
    return {"data": synthesise(folder / "data", scenes=8, size=64), "space": folder / "space.toml"}


@pytest.fixture
def search(files, tmp_path):
    def run(trials, progress=SILENT, **options):
        usual = {"options": TaskOptions(**OPTIONS), "out": tmp_path / "run", **files}
        return run_search(SearchRequest(trials=trials, **usual | options), progress)

    return run


def assert_true_latency(trial):
    """The stand-in's formula at 803 MHz, from the weights that the engine's size gives away."""
    weights = (trial.measurement.size_bytes - 20_000) / 2
    assert trial.measurement.latency_ms == pytest.approx(4.5 + weights / 5000, rel=0.003)


def test_the_command_on_an_onnx_runtime_device(lab, files, tmp_path):
    sshd = lab.machine("server")
    options = [f"--{key.replace('_', '-')}={value}" for key, value in (files | OPTIONS).items()]
    options += ["--budget-ms=150", "--max-mb=1", "--trials=2", f"--out={tmp_path}/run", "--json"]
    done = CliRunner().invoke(app, ["search", *options], catch_exceptions=False)
    assert done.exit_code == 0, done.stderr
    records = json.loads(done.stdout)
    assert records and sshd.connections
    for record in records:
        assert (record["device"], record["runtime"]) == ("server", "onnxruntime")
        assert record["power_w"] is None and record["parity"]["max_logit_error"] < 1e-3


def test_three_boards_that_are_throttled_at_first(lab, search):
    boards = [lab.jetson(f"nx{number}", tensorrt="8.5") for number in range(3)]
    for board in boards:
        board.fail("throttle", times=2)
    front = search(3, budget=Budget(max_watts=10))
    assert front.trials and all(trial.parity and trial.test for trial in front.trials)
    assert all(board.events("built") for board in boards) and len(front.run.trials) == 3
    for trial in front.run.trials:
        assert_true_latency(trial)
        assert trial.measurement.power_w == LOADED_W
    for trial in front.trials:
        engine = front.run.trial_dir(trial) / "model.engine"
        assert engine.stat().st_size == trial.measurement.size_bytes
    wait_until(lambda: all(board.is_as_found and not board.processes() for board in boards))


@pytest.mark.parametrize("release", ["7.1", "8.2", "10", "11"])
def test_each_other_tensorrt(lab, search, release):
    board = lab.jetson("nx", tensorrt=release)
    (trial,) = search(1, parity_tolerance=1).trials
    assert trial.measurement.setup.runtime_version == RELEASES[release][0]
    assert 0 < trial.parity.max_logit_error < 0.5 and trial.parity.positives > 0
    assert board.is_as_found


def test_max_watts_needs_rails_and_is_kept(lab, search):
    board = lab.jetson("nx", rails=False)
    with pytest.raises(InputError, match=r"nx: cannot measure power.*--max-watts"):
        search(1, budget=Budget(max_watts=8))
    assert not board.events("build")
    board.configure(rails=True)
    front = search(1, budget=Budget(max_watts=8))
    assert not front.trials and front.closest.full is None
    assert front.closest.measurement.power_w == LOADED_W


@pytest.mark.parametrize(
    ("fault", "cause"), [("overflow", "NaN or infinity in FP16"), ("inverted", "AP in FP16")]
)
def test_a_finalist_that_fails_in_fp16_has_a_successor(
    lab, search, scenes, tmp_path, fault, cause
):
    lab.jetson("nx").fail(fault)
    # Of two that are equally fast, only the better one is a finalist.
    twins = tmp_path / "twins.toml"
    twins.write_text(SPACE.replace("[4, 8, 16]", "8").replace("0.01", "[0.01, 0.02]"))
    front = search(2, space=twins, data=scenes, options=TaskOptions(**OPTIONS | {"steps": 60}))
    (fallen,) = [trial for trial in front.run.trials if trial.fault]
    assert cause in fallen.fault
    (successor,) = front.trials
    assert front.score(successor) <= front.score(fallen)
    assert abs(successor.parity.ap_change) <= 0.01


def test_with_no_board_left_the_run_stops_and_then_resumes(lab, search, tmp_path):
    lab.settings(reconnect_s=0)
    board = lab.jetson("nx")

    class PowerCut(Progress):
        def update(self, *_):
            stored = (tmp_path / "run/run.sqlite").exists() and read_run(tmp_path / "run").trials
            if stored and stored[0].full:
                board.sshd.is_reachable = False
                board.kill_processes()

    with pytest.raises(DeviceFault, match=r"No device is left.*run the command again"):
        search(2, PowerCut())
    before = read_run(tmp_path / "run").trials
    assert before[0].full and not any(trial.fault for trial in before)

    board.reboot()
    front = search(2)
    assert len(front.run.trials) == 2 and front.run.trials[0].full == before[0].full
    assert front.trials and all(trial.parity for trial in front.trials)
    assert board.is_as_found


def test_run_does_not_resume_with_another_power_source(lab, search):
    board = lab.jetson("nx", jtop=True)
    search(1)
    board.configure(rails=False)
    with pytest.raises(InputError, match="--power-source tegrastats"):
        search(2)
