"""`device`, `bench` and `explain`, as a user runs them."""

import json
import os
import shutil
import sys

import pytest

from tests.farm.expected import LOADED_W, latency_ms
from tests.standin.models import write_model

AWKWARD = """a b'c"d $(touch planted) `touch planted`;[x]"""


def assert_refused(done, *words):
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.startswith("Error: ") and done.stderr.count("\n") == 1
    assert all(word in done.stderr for word in words), done.stderr


def test_from_registering_a_board_to_removing_it(lab, cli, model):
    board = lab.jetson(sudo=False)
    add = ("device", "add", "nx", board.sshd.address, "--identity", lab.key, "--tag", "lab")
    assert_refused(cli(*add, input=""), "SHA256:", "--accept-host-key")
    added = cli(*add, "--accept-host-key").stdout
    for fact in ("Xavier NX", "JetPack 5.1.2", "TensorRT 8.5.2", "MODE_10W_4CORE", "VDD_IN"):
        assert fact in added

    checked = cli("device", "check")
    assert checked.returncode == 1
    assert f"`{board.sshd.user} ALL=(root) NOPASSWD: /usr/sbin/nvpmodel, " in checked.stdout
    board.configure(sudo=True)
    (record,) = json.loads(cli("bench", model, "--device", "lab", "--json").stdout)
    assert (record["device"], record["runtime"]) == ("nx", "tensorrt")
    assert (record["latency_ms"], record["power_w"]) == (latency_ms(), LOADED_W)
    assert record["size_mb"] == record["size_bytes"] / 1e6
    again = cli("bench", model, "--layers").stdout
    assert "--fresh repeats it" in again and "Relu_1" in again

    board.close()
    (listed,) = json.loads(cli("device", "list", "--json").stdout)
    assert (listed["state"], listed["found"]["jetpack"]) == ("down", "5.1.2")
    assert_refused(cli("device", "remove", "nz"), "nz: no device")
    assert cli("device", "remove", "nx").returncode == 0
    assert "No device is registered" in cli("device", "list").stdout


def test_names_and_paths_reach_the_device_as_text(lab, cli, tmp_path):
    sshd = lab.machine()
    python = tmp_path / f"python {AWKWARD}"
    python.write_text(f'#!/bin/sh\nexec {sys.executable} "$@"\n')
    python.chmod(0o755)
    key = shutil.copy(lab.key, tmp_path / f"key {AWKWARD}")
    model = write_model(tmp_path / f"{AWKWARD}.onnx")
    options = ("--identity", key, "--python", python, "--tag", f"{AWKWARD}!", "--accept-host-key")
    assert not cli(
        "device", "add", AWKWARD, sshd.address, "--runtime", "onnxruntime", *options
    ).returncode
    assert AWKWARD in cli("device", "list").stdout
    (record,) = json.loads(cli("bench", model, "--device", f"{AWKWARD}!", "--json").stdout)
    assert (record["device"], record["runtime"]) == (AWKWARD, "onnxruntime")
    assert record["size_bytes"] == model.stat().st_size and record["power_w"] is None
    assert not list(tmp_path.rglob("planted"))


def test_one_model_that_fails_does_not_stop_the_others(cli, model, tmp_path):
    odd = write_model(tmp_path / "odd.onnx", middle="NoSuchOperator")
    done = cli("bench", odd, model, "--json")
    failed, measured = json.loads(done.stdout)
    assert done.returncode == 1 and "NoSuchOperator" in failed["failure"]
    assert failed["latency_ms"] is None and failed["size_mb"] is None
    assert measured["device"] == "local" and measured["latency_ms"] > 0


def test_a_dynamic_shape_is_fixed_through_an_option(lab, cli, tmp_path):
    lab.jetson("nx")
    dynamic = write_model(tmp_path / "dynamic.onnx", shape=("batch", 1, 16, 16))
    assert_refused(cli("bench", dynamic), "?x1x16x16", "--shape image:8x1x16x16")
    (record,) = json.loads(cli("bench", dynamic, "--shape", "image:4x1x16x16", "--json").stdout)
    assert record["input_shape"] == [4, 1, 16, 16]


def test_the_preflight_builds_with_tensorrt_and_no_board(cli, model, tmp_path):
    pytest.importorskip("tensorrt_rtx")
    odd = write_model(tmp_path / "odd.onnx", middle="NoSuchOperator")
    done = cli("bench", model, odd, "--preflight")
    assert done.returncode == 1 and "NoSuchOperator" in done.stderr
    assert done.stdout == f"{model}: builds\n{odd}: does not build\n"


def test_explain(cli, tmp_path):
    (tmp_path / "power.log").write_text(
        "RAM 1/9MB VDD_IN 4000mW/1mW VDD_SOC 9mW/1mW\nRAM 1/9MB VDD_IN 5000mW/1mW\n"
    )
    found = json.loads(cli("explain", "power.log", "--json").stdout)
    assert (found["samples"], found["power_w"]) == (2, 4.5)
    (tmp_path / "build.log").write_text("[E] Unknown option: --workspace 1\n&&&& FAILED")
    assert "--memPoolSize" in cli("explain", "build.log").stdout
    (tmp_path / "notes.txt").write_text("Buy a fan.")
    assert_refused(cli("explain", "notes.txt"), "notes.txt", "not the output of")


@pytest.mark.parametrize("command", ["--help", "device list", "device check"])
def test_the_device_commands_import_nothing_heavy(lab, cli, command):
    lab.jetson("nx")
    done = cli(*command.split(), env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0 and "typer" in imported
    assert not imported & {"torch", "onnx", "numpy", "optuna", "pandas"}
