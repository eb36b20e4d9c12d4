"""Real runtimes. Tolerances are wide, since other tests run beside these."""

import json
import os
import shutil
import sys

import numpy as np
import onnx
import pytest

from harness import check_baseline, front, record_baseline
from harness.regression.layers import slower_layers
from harness.regression.records import Tolerances
from tests.conftest import ROOT
from tests.samples import BUNDLE, assert_refused
from tests.standin.models import write_model

THREE_BUILDS = "--builds", 3, "--max-builds", 3
ANY_SPEED = "--latency-tolerance", 1e9, "--max-builds", 3


def findings(result):
    return {one["aspect"]: one for one in json.loads(result.stdout)["models"][0]["findings"]}


def test_a_run_recorded_on_an_older_runtime_over_sshd(real_run, lab, command, tmp_path):
    if not (older := os.environ.get("FIREHARNESS_TEST_OLDER_ORT")):
        pytest.skip("set FIREHARNESS_TEST_OLDER_ORT to a Python with an older onnxruntime")
    sshd = lab.machine()
    for name, python in (("old", older), ("new", sys.executable)):
        lab.register(name, sshd, runtime="onnxruntime", python=python, threads=1)
    recorded = command(
        "regress", "record", real_run, "--device", "old", *THREE_BUILDS, "--out", "b"
    )
    assert recorded.returncode == 0 and not (tmp_path / "b/tiles.npz").exists()
    checked = command("regress", "check", "b", "--device", "new", "--json", *ANY_SPEED)
    assert checked.returncode == 0
    assert json.loads(checked.stdout)["changed_versions"][0].startswith(
        "runtime_version 1.20.1 ->"
    )
    assert findings(checked)["AP"]["change"] == pytest.approx(0, abs=1e-3)
    assert findings(checked)["outputs"]["after"] < 0.01 < findings(checked)["AP"]["after"]


def test_labels_travel_by_checksum_or_by_copy(real_run, scenes, command, tmp_path):
    data = shutil.copytree(scenes, tmp_path / "data")
    model = front(real_run).record(front(real_run).recommended)["onnx"]
    for out, more in (("named", []), ("copied", ["--include-imagery"])):
        command("regress", "record", model, "--data", data, *THREE_BUILDS, "--out", out, *more)
    moved = data.rename(tmp_path / "moved")
    assert (
        findings(command("regress", "check", "copied", "--json", *ANY_SPEED))["AP"]["change"] == 0
    )
    absent = command("regress", "check", "named", "--json", *ANY_SPEED)
    assert findings(absent)["AP"]["verdict"] == "not checked" and "--data" in absent.stderr
    np.save(moved / "images/s0.npy", np.load(moved / "images/s0.npy") + 1)
    assert_refused(command("regress", "check", "named", "--data", moved), "not the data")


def test_data_set_may_gain_scenes(scenes, command, tmp_path):
    data = shutil.copytree(scenes, tmp_path / "data")
    command(
        "regress", "record", BUNDLE / "model.onnx", "--data", data, *THREE_BUILDS, "--out", "b"
    )
    # Hotter copies, which would become the parity tiles, and one image with no mask.
    for path in [*data.glob("images/*.npy"), *data.glob("masks/*.npy")]:
        gain = 2 if path.parent.name == "images" else 1
        np.save(path.with_name(f"new{path.name}"), gain * np.load(path).T)
    np.save(data / "images/unlabelled.npy", np.load(data / "images/s0.npy")[::-1])
    ap = findings(command("regress", "check", "b", "--json", *ANY_SPEED))["AP"]
    assert (ap["verdict"], ap["change"]) == ("pass", 0)


def test_baseline_with_no_scene_list_is_checked_without_ap(scenes, command, tmp_path):
    data = shutil.copytree(scenes, tmp_path / "data")
    command(
        "regress", "record", BUNDLE / "model.onnx", "--data", data, *THREE_BUILDS, "--out", "b"
    )
    baseline = json.loads((tmp_path / "b/baseline.json").read_text())
    baseline["data"] |= {"splits": {}, "splits_by_id": {}}
    (tmp_path / "b/baseline.json").write_text(json.dumps(baseline))
    np.save(data / "images/unlabelled.npy", np.load(data / "images/s0.npy")[::-1])
    result = command("regress", "check", "b", "--json", *ANY_SPEED)
    assert result.returncode == 0 and "AP is not checked" in result.stderr
    assert findings(result)["AP"]["verdict"] == "not checked"


def test_labels_in_a_file_of_several_bands_give_the_same_ap(scenes, command, tmp_path):
    for path in shutil.copytree(scenes, tmp_path / "wide").glob("images/*.npy"):
        np.save(path, np.stack([np.load(path).T, np.load(path)]))
    record = "regress", "record", BUNDLE / "model.onnx", *THREE_BUILDS, "--out"
    assert_refused(command(*record, "a", "--data", "wide"), "--bands")
    assert_refused(command(*record, "a", "--bands", 2), "--data")
    command(*record, "a", "--data", "wide", "--bands", 2)
    command(*record, "b", "--data", scenes)
    wide, plain = (
        findings(command("regress", "check", name, "--json", *ANY_SPEED))["AP"] for name in "ab"
    )
    assert wide["after"] == plain["after"] > 0.5


def test_layers_that_lose_their_fusion_are_traced_to_it(tmp_path, monkeypatch):
    model = write_model(tmp_path / "m.onnx", 32, shape=(2, 1, 128, 128))
    graph = onnx.load(model)
    del graph.graph.output[1]
    onnx.save(graph, model)
    baseline = record_baseline([model], tmp_path / "b", builds=3, max_builds=3)
    shutil.copy(ROOT / "tests/standin/unoptimised.py", tmp_path / "sitecustomize.py")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    tolerances = Tolerances(latency_pct=1e9)
    check, _ = check_baseline(
        tmp_path / "b", tolerances=tolerances, max_builds=3, out=tmp_path / "h"
    )
    old, new = baseline.models[0].builds, check.models[0].builds
    assert {*new[0].layers_ms} == {"Conv_0", "Relu_1", "Conv_2"} != {*old[0].layers_ms}
    # Real names with set times, so that nothing here depends on the clock.
    old = [one.model_copy(update={"layers_ms": dict.fromkeys(one.layers_ms, 1)}) for one in old]
    new = [new[0].model_copy(update={"layers_ms": {"Conv_0": 1, "Relu_1": 1, "Conv_2": 1}})]
    (change,) = slower_layers(onnx.load(tmp_path / "b/models/m.onnx").graph, old, new)
    assert change.after == ["Conv_0", "Relu_1"] and len(change.before) == 1
