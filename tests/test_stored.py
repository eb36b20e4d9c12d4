"""What each released format stored, which every later release must open. Never rewrite it."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest

from harness import front
from harness.detection.bundle import read_bundle
from harness.farm.registry import read_registry
from tests.samples import SMALL, STORED, assert_refused, ground, write_tif


@pytest.fixture(autouse=True)
def _copy(tmp_path):
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)


def test_a_run_opens_and_resumes(command, scenes, tmp_path):
    (record,) = json.loads(command("front", "run", "--json").stdout)
    assert (record["trial"], record["size_mb"], record["test_fire_f1"]) == (0, 0.070659, 1)
    assert record["val_ap"] == pytest.approx(0.97955, abs=1e-5)
    assert command("dashboard", "run", "--html", "page.html").returncode == 0
    assert command("export", "run", "--out", "again").returncode == 0
    old, new = (
        json.loads((tmp_path / name / "bundle.json").read_text()) for name in ("bundle", "again")
    )
    assert all(old[key] == new[key] for key in ("threshold_logit", "val", "measurement"))
    assert (
        read_bundle(tmp_path / "again").preprocessing
        == read_bundle(STORED / "bundle").preprocessing
    )

    search = ["--data", scenes, "--space=space.toml", *SMALL, "--steps=100", "--trials=3"]
    setup = json.loads(command("bench", "bundle/model.onnx", "--json").stdout)[0]["setup"]
    # A run resumes only on the CPU that it was measured on, so it is given this one's name.
    with closing(sqlite3.connect(tmp_path / "run/run.sqlite")) as database, database:
        database.execute(
            "UPDATE run SET info = json_set(info, '$.setup', json(?))", [json.dumps(setup)]
        )
    resumed = command("search", *search, "--out=run")
    assert resumed.returncode == 0 and "Resuming" in resumed.stderr
    before, after = (front(directory / "run").run for directory in (STORED, tmp_path))
    assert after.info.data.splits == before.info.data.splits
    assert after.info.data.preprocessing.scaling.method == "scene"
    assert after.trials[0].robustness["fp16_range"].passed


def test_a_bundle_detects(command, tmp_path):
    write_tif(tmp_path / "s.tif", ground((100, 100), [(20, 20), (70, 50)]))
    (found,) = json.loads(command("detect", "bundle", "s.tif", "--out=o", "--json").stdout)
    assert found["count"] == 2


def test_a_baseline_is_checked(command, scenes, tmp_path):
    path = tmp_path / "baseline/baseline.json"
    setup = json.loads(command("bench", "bundle/model.onnx", "--json").stdout)[0]["setup"]
    path.write_text(json.dumps(json.loads(path.read_text()) | {"setup": setup}))
    done = command("regress", "check", "baseline", "--data", scenes, "--max-builds=3", "--json")
    verdicts = {
        one["aspect"]: one["verdict"] for one in json.loads(done.stdout)["models"][0]["findings"]
    }
    assert verdicts["AP"] == verdicts["outputs"] == verdicts["size"] == "pass"


def test_a_farm_file_opens(tmp_path):
    (entry,) = read_registry(tmp_path / "farm.toml").select("nx").values()
    assert (entry.setup.l4t, entry.found.power_source, len(entry.host_keys)) == (
        "35.4.1",
        "tegrastats",
        1,
    )


def test_newer_formats_are_refused(command, scenes, tmp_path):
    with closing(sqlite3.connect(tmp_path / "run/run.sqlite")) as database:
        database.execute("PRAGMA user_version = 99")
    for path in (tmp_path / "bundle/bundle.json", tmp_path / "baseline/baseline.json"):
        path.write_text(json.dumps({"format": 99}))
    for path in (tmp_path / "farm.toml", tmp_path / "space.toml"):
        path.write_text("format = 99\nsomething = 'new'")
    for arguments in (
        ["front", "run"],
        ["detect", "bundle", scenes, "--out=o"],
        ["regress", "check", "baseline"],
        ["device", "list", "--farm=farm.toml"],
        ["search", "--space=space.toml"],
    ):
        assert_refused(command(*arguments), "has format 99", "Upgrade")


def test_format_2_opens_and_resumes(command, scenes, tmp_path):
    stored = shutil.copytree(STORED.with_name("format-2"), tmp_path / "2")
    (record,) = json.loads(command("front", stored / "run", "--json").stdout)
    assert list(record["robustness"]) == ["saturated_fires", "fp16_range", "no_data_edges"]
    assert command("export", stored / "run", "--out=again").returncode == 0
    assert read_bundle(tmp_path / "again") == read_bundle(stored / "bundle")

    evaluated = command("evaluate", stored / "bundle", "--data", scenes, "--batch=2", "--json")
    result = json.loads(evaluated.stdout)
    assert result["test"]["values"]["ap"] == pytest.approx(record["test_ap"], abs=1e-4)

    setup, path = result["measurement"]["setup"], stored / "baseline/baseline.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"setup": setup}))
    check = command("regress", "check", path.parent, "--data", scenes, "--max-builds=3", "--json")
    findings = json.loads(check.stdout)["models"][0]["findings"]
    assert [item["verdict"] for item in findings if item["aspect"] == "AP"] == ["pass"]

    run = front(stored / "run").run
    run.info.setup = type(run.info.setup).model_validate(setup)
    run.save()
    search = ["--data", scenes, "--space", stored / "space.toml", *SMALL, "--steps=100"]
    assert "Resuming" in command("search", *search, "--trials=2", "--out", run.folder).stderr
