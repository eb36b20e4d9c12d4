"""Recording on TensorRT 8.2 and checking on 8.5, on a stand-in board behind real sshd."""

import json
import shutil
from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect

from harness import Progress, check_baseline, record_baseline
from tests.samples import assert_refused
from tests.standin import Lab
from tests.standin.models import write_model

SERIAL_NUMBER_FILE = "/proc/device-tree/serial-number"


@pytest.fixture(scope="module")
def baseline(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recorded")
    with Lab(folder) as lab:
        board = lab.jetson("nx", tensorrt="8.2", fuses=True)
        board.state.write(SERIAL_NUMBER_FILE, "1420000000001\0")
        models = [
            write_model(folder / "plain.onnx"),
            write_model(folder / "odd <one>.onnx", middle="Tanh"),
        ]
        record_baseline(models, folder / "baseline", builds=3, farm_file=lab.farm_file)
        assert len(board.events("built")) == 6 and not board.events("cache_used")
    return folder / "baseline"


def failures(result):
    models = json.loads(result.stdout)["models"]
    return [
        {f["aspect"]: f for f in m["findings"] if f["verdict"] == "regression"} for m in models
    ]


def test_a_good_upgrade_passes_and_a_bad_one_is_explained(baseline, lab, command, visit, tmp_path):
    before = {path: path.read_bytes() for path in baseline.rglob("*") if path.is_file()}
    board = lab.jetson("nx", tensorrt="8.5")
    board.state.write(SERIAL_NUMBER_FILE, "1420000000001\0")
    passed = command("regress", "check", baseline)
    assert passed.returncode == 0 and "8.2.1 -> 8.5.2" in passed.stdout
    assert "board differs" not in passed.stdout
    assert len(board.events("built")) == 6 and not board.events("cache_used")

    board.configure(slow_ops={"Relu": 1}, unsupported_ops=["Tanh"])
    failed = command("regress", "check", baseline, "--json", "--junit", "junit.xml")
    slowed, unbuilt = failures(failed)
    assert failed.returncode == 1 and "Tanh" in unbuilt["builds"]["reason"]
    assert slowed.keys() == {"latency", "energy"}
    assert slowed["latency"]["after"] - slowed["latency"]["before"] == pytest.approx(1, rel=0.01)
    layer = json.loads(failed.stdout)["models"][0]["slower_layers"][0]
    assert (layer["before"], layer["after"]) == (["Conv_0 + Relu_1"], ["Conv_0", "Relu_1"])

    cases = ElementTree.parse(tmp_path / "junit.xml").findall(".//testcase[failure]")
    assert [case.get("name") for case in cases] == ["latency", "energy", "builds"]
    page = visit((tmp_path / json.loads(failed.stdout)["html"]).as_uri())
    expect(page.locator("#answer h2")).to_contain_text("Regression")
    assert page.evaluate("document.getElementById('history').data[0].y") == pytest.approx(
        [0, slowed["latency"]["change"]], abs=0.1
    )
    assert before == {path: path.read_bytes() for path in before}


def test_a_grown_engine_and_nan_outputs(baseline, lab, command):
    lab.jetson("nx", engine_overhead_bytes=1_100_000).fail("nan_outputs")
    first, second = failures(command("regress", "check", baseline, "--json"))
    assert second.keys() == {"size", "size budget"} and second["size budget"]["after"] > 1
    assert first.keys() == {*second, "outputs"} and "NaN" in first["outputs"]["reason"]


def test_what_is_not_comparable_is_refused_before_any_build(baseline, lab, command, tmp_path):
    orin, twin = lab.jetson("orin", tensorrt="8.6"), lab.jetson()
    lab.register("twin", twin.sshd, power_mode="MODE_15W_6CORE")
    check = "regress", "check", baseline, "--device"
    assert_refused(command(*check, "orin"), "not comparable", "module")
    assert_refused(command(*check, "twin"), "not comparable", "MODE_15W_6CORE")
    assert_refused(command(*check, "twin", "--junit", baseline / "baseline.json"), "never changes")
    assert_refused(command(*check, "twin", "--latency-tolerance", 0), "--latency-tolerance")
    copy = shutil.copytree(baseline, tmp_path / "copy")
    write_model(copy / "models/plain.onnx", shape=(4, 1, 16, 16))
    assert_refused(command("regress", "check", copy), "plain.onnx", "not comparable")
    assert not orin.events("build") and not twin.events("build")


class StopsAtSecondBuild(Progress):
    def update(self, activity, *_):
        if activity.startswith("Build 2"):
            raise KeyboardInterrupt


def test_recording_resumes_and_never_overwrites(lab, model, command, tmp_path):
    board, record = lab.jetson("nx"), ("regress", "record", model, "--out", "b", "--builds", 3)
    with pytest.raises(KeyboardInterrupt):
        record_baseline([model], tmp_path / "b", builds=3, progress=StopsAtSecondBuild())
    assert_refused(command("regress", "check", "b"), "not finished")
    assert_refused(command(*record, "--max-mb", 2), "other models, options")
    assert command(*record).returncode == 0 and len(board.events("built")) == 3
    assert_refused(command(*record), "baseline already")


@pytest.mark.parametrize(
    ("name", "serial_number", "change"),
    [("nx", "1420000000002", "nx -> another board named nx"), ("spare", "", "nx -> spare")],
)
def test_slower_second_board_is_not_a_software_regression(
    baseline, lab, command, visit, tmp_path, name, serial_number, change
):
    board = lab.jetson(name, tensorrt="8.2", fuses=True, slowdown=1.08)
    board.state.write(SERIAL_NUMBER_FILE, serial_number)
    result = command("regress", "check", baseline, "--out", "checks", "--junit", "junit.xml")
    assert result.returncode == 3 and "Verdict: board differs" in result.stdout
    assert change in result.stdout and "slower:" not in result.stdout
    junit = ElementTree.parse(tmp_path / "junit.xml")
    assert junit.findall(".//error") and not junit.findall(".//failure")
    page = visit((tmp_path / "checks/index.html").as_uri())
    expect(page.locator("#answer")).to_contain_text(f"the board differs ({change})")


@pytest.mark.parametrize(
    ("tensorrt", "serial_number", "changed_board"),
    [("8.2", "1420000000001", None), ("8.5", "1420000000002", "nx -> renamed")],
)
def test_slowdown_on_same_board_or_with_new_software_is_a_regression(
    baseline, lab, tmp_path, tensorrt, serial_number, changed_board
):
    board = lab.jetson("renamed", tensorrt=tensorrt, slowdown=1.08)
    board.state.write(SERIAL_NUMBER_FILE, serial_number)
    check, _ = check_baseline(baseline, out=tmp_path / "checks")
    assert (check.verdict, check.changed_board) == ("regression", changed_board)


class InterruptsSecondRound(Progress):
    round_count = 0

    def update(self, activity, *_):
        self.round_count += activity.startswith("Building")
        if self.round_count == 2:
            raise KeyboardInterrupt


def test_check_resumes_and_leaves_no_stale_report(baseline, lab, command, tmp_path):
    board, history = lab.jetson("nx"), tmp_path / "checks"
    paths = {"out": history, "junit": tmp_path / "junit.xml", "html": tmp_path / "page.html"}
    reports = [history / "index.html", paths["junit"], paths["html"]]
    check_baseline(baseline, **paths)
    assert reports[0].read_bytes() == paths["html"].read_bytes()
    with pytest.raises(KeyboardInterrupt):
        check_baseline(baseline, **paths, progress=InterruptsSecondRound())
    assert len(board.events("built")) == 6 + 2 and not any(path.exists() for path in reports)

    options = [f"--{name}={path}" for name, path in paths.items()]
    resumed = command("regress", "check", baseline, *options)
    assert resumed.returncode == 0 and "after 2 builds" in resumed.stderr
    assert len(board.events("built")) == 6 + 6 and not list(history.glob("unfinished*"))
    assert_refused(command("regress", "check", "absent", *options), "absent")
    assert not any(path.exists() for path in reports)


def test_builds_from_other_software_are_not_resumed(baseline, lab, tmp_path):
    board = lab.jetson("nx", tensorrt="8.2")
    with pytest.raises(KeyboardInterrupt):
        check_baseline(baseline, out=tmp_path / "checks", progress=InterruptsSecondRound())
    board.flash("8.5")
    check_baseline(baseline, out=tmp_path / "checks")
    assert len(board.events("built")) == 2 + 6


class DisturbsSecondBuild(Progress):
    def __init__(self, board):
        self.board = board

    def update(self, activity, *_):
        self.board.configure(slowdown=1.4 if activity.startswith("Build 2 ") else 1)


def test_recording_repeats_a_disturbed_build(lab, model, command, tmp_path):
    progress = DisturbsSecondBuild(lab.jetson("nx"))
    (recorded,) = record_baseline([model], tmp_path / "b", builds=4, progress=progress).models
    assert len(recorded.builds) == 5
    assert recorded.detectable_slowdown_pct == pytest.approx(5, abs=0.1)
    assert command("regress", "check", "b", "--max-builds", 3).returncode == 0
