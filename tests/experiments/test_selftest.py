"""`device selftest`, against stand-in boards behind a real sshd."""

import json
import re
import socket
from concurrent.futures import ThreadPoolExecutor
from zipfile import ZipFile

import pytest

from harness.experiments.selftest import models
from harness.experiments.selftest.archive import Redactor
from harness.experiments.selftest.run import run_selftest
from harness.farm import explain
from harness.progress import Progress
from tests.samples import assert_refused
from tests.standin import wait_until
from tests.standin.board import HOSTNAME

DEVICE_NAME = "alices-board"


@pytest.fixture
def one_family(monkeypatch):
    for family in ("densemae", "unetpp", "wise"):
        monkeypatch.delitem(models.FAMILY_CONFIGS, family)


def read_archive(path):
    with ZipFile(path) as archive:
        return {name: archive.read(name).decode() for name in archive.namelist()}


def get_failures(report):
    return {check.name: check.detail for check in report.checks if check.result == "fail"}


def test_healthy_board_passes_and_its_archive_is_anonymous(lab, command, tmp_path):
    board = lab.jetson(DEVICE_NAME, tensorrt="7.1")
    warning = f"sudo: {board.sshd.user} cannot resolve host {HOSTNAME} at 192.168.55.1"
    board.state.write("/sudo_warning", warning)
    board.state.write("/proc/device-tree/serial-number", "1421921012345")
    completed = command("device", "selftest", DEVICE_NAME)
    assert completed.returncode == 0, completed.stdout
    families = ("densemae", "unetpp", "unet", "wise")
    for name in (
        *(f"{check} {family}" for family in families for check in ("build", "FP16 parity")),
        *("latency repeatability", "loaded against idle power", "mode and clocks restored"),
    ):
        assert re.search(rf"(?m)^{name} +pass ", completed.stdout), name
    assert "engine 0.058 MB, weights 0.038 MB" in completed.stdout
    assert board.is_as_found and len(board.events("build")) == 6

    (path,) = tmp_path.glob("results/*.zip")
    files = read_archive(path)
    text = "\n".join([*files, *files.values()])
    assert "sudo: USER cannot resolve host HOST at ADDRESS" in text
    for secret in (DEVICE_NAME, HOSTNAME, board.sshd.user, socket.gethostname(), "127.0.0.1"):
        assert not re.search(rf"\b{re.escape(secret)}\b", text), secret
    assert "1421921012345" not in text
    assert "--restore" in text and "oc3_irq_cnt" in text and "nvidia,p3509" in text

    # The files are usable as fixtures: parsing them gives the figures of the report.
    summary = json.loads(files["selftest.json"])
    timed_run = next(row for row in summary["files"] if "--avgRuns=1" in (row["argv"] or ()))
    (tmp_path / "trtexec.txt").write_text(files[timed_run["file"]])
    latency_ms = explain(tmp_path / "trtexec.txt").figures["timings_ms"]["latency"]["median"]
    measured_ms = summary["measurements"]["reference-first"]["latency_ms"]
    assert latency_ms == pytest.approx(measured_ms, rel=1e-3)


def test_each_fault_fails_its_own_check(lab, tmp_path, one_family):
    board = lab.jetson("nx", stuck_rails=True)
    board.fail("overflow")
    board.fail("emc_restore_fails", times=99)

    class SlowDownBeforeLastBuild(Progress):
        def update(self, activity, *_):
            if "repeatability" in activity:
                board.configure(slowdown=1.08)

    report, _ = run_selftest("nx", out=tmp_path / "a.zip", progress=SlowDownBeforeLastBuild())
    failures = get_failures(report)
    assert failures.pop("loaded against idle power").startswith("3.10 W loaded, 3.10 W idle")
    assert "NaN or infinite" in failures.pop("FP16 parity unet")
    assert "7.5% apart" in failures.pop("latency repeatability")
    assert "FreqOverride=0" in failures.pop("mode and clocks restored")
    assert not failures


def test_wrong_outputs_fail_parity(lab, command, one_family):
    lab.jetson("nx", rails=False).fail("inverted")
    completed = command("device", "selftest", "nx", "--json")
    results = {check["name"]: check["result"] for check in json.loads(completed.stdout)["checks"]}
    assert completed.returncode == 1
    assert {name: result for name, result in results.items() if result != "pass"} == {
        "loaded against idle power": "skip",
        "FP16 parity unet": "fail",
    }


def test_archive_is_written_after_a_connection_loss(lab, tmp_path, one_family):
    board = lab.jetson("nx")
    board.fail("hang")
    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(run_selftest, "nx", out=tmp_path / "a.zip")
        wait_until(lambda: board.events("hung"))
        board.sshd.cut()
        report, path = future.result()
    assert list(get_failures(report)) == ["build unet"]
    assert any("&&&& PASSED" in text for text in read_archive(path).values())
    wait_until(lambda: board.is_as_found)


def test_board_that_cannot_measure_fails_without_a_build(lab, command):
    board = lab.jetson("nx", sudo=False)
    completed = command("device", "selftest", "nx")
    assert completed.returncode == 1 and re.search(r"device +fail +.*no sudo", completed.stdout)
    assert not board.events("build")


def test_invalid_arguments_are_rejected_before_connecting(lab, command, tmp_path):
    boards = [lab.jetson(name, tags=["bench"]) for name in ("nx1", "nx2")]
    (tmp_path / "file").touch()
    assert_refused(command("device", "selftest", "nx3"), "nx3", "no device")
    assert_refused(command("device", "selftest", "bench"), "nx1, nx2", "Name one")
    assert_refused(command("device", "selftest", "nx1", "--out", tmp_path), "is a directory")
    assert_refused(command("device", "selftest", "nx1", "--out", "file/a.zip"), "file")
    assert not any(board.sshd.connections for board in boards)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("nvidia@nx.lab.example: denied on nx", "USER@HOST: denied on HOST"),
        ("fe80::1%eth0, [2001:db8::7]:22, ::1: no", "ADDRESS%eth0, [ADDRESS]:22, ADDRESS: no"),
        ("10.0.0.7:22 at 48:b0:2d:3c:01:9f.", "ADDRESS:22 at ADDRESS."),
        ("UUID: GPU-7e1c0a52-9d3b-5f44-8a10-0123456789ab", "UUID: GPU-UUID"),
        ("/home/bob/venv/lib", "/home/USER/venv/lib"),
        ("[01/28/2018-09:10:56] [I] model.onnx nvinfer1::Dims 8.5.2 Xavier NX", None),
        ("nvidia,p3668-0001 nvidia,tegra194", None),
    ],
)
def test_redaction(text, expected):
    assert Redactor(["nx.lab.example"], ["nvidia"]).redact_text(text) == (expected or text)
