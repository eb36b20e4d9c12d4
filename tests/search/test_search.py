"""Whole searches on the local device."""

import json
import shlex

import numpy as np
import onnx
import onnxruntime
import optuna
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score

from harness import Budget, SearchRequest, TaskOptions, front, open_dataset, run_search
from harness.search.store import read_run
from tests.conftest import ROOT
from tests.samples import TINY_SPACE, assert_refused, write_scenes


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """Scenes of exactly one tile, so that a test can score them with no code of ours."""
    folder = tmp_path_factory.mktemp("finished")
    (folder / "tiny.toml").write_text(TINY_SPACE)
    request = SearchRequest(
        data=write_scenes(folder / "scenes"),
        space=folder / "tiny.toml",
        budget=Budget(budget_ms=150, max_mb=0.02),
        options=TaskOptions(tile=80, batch=1, steps=150),
        trials=10,
        out=folder / "run",
    )
    return run_search(request)


def test_reported_figures_are_those_of_the_onnx_file(finished, command):
    records = json.loads(command("front", finished.run.folder, "--json").stdout)
    scenes = open_dataset(finished.run.info.data.source).labelled("test")
    assert records
    for record in records:
        session = onnxruntime.InferenceSession(record["onnx"])
        logits = [session.run(None, {"image": s.pixels()[None].astype("f4")}) for s in scenes]
        labels = np.ravel([one.labels() for one in scenes])
        assert record["test_ap"] == pytest.approx(
            average_precision_score(labels, np.ravel(logits))
        )
        assert record["size_mb"] == onnx.load(record["onnx"]).ByteSize() / 1e6 <= 0.02
        assert (record["device"], record["runtime"]) == ("local", "onnxruntime")
        assert record["power_w"] is None and record["verified"]
        assert 0 < record["latency_ms"] <= record["latency_p95_ms"]
    assert records[-1]["test_ap"] > 0.7


def test_only_what_fits_is_trained_and_only_finalists_see_test(finished):
    trials = finished.run.trials
    over = [trial for trial in trials if trial.measurement.size_mb > 0.02]
    assert over and not any(trial.short or trial.full for trial in over)
    assert [t.number for t in trials if t.test] == sorted(t.number for t in finished.trials)
    assert len({json.dumps(trial.params) for trial in trials}) == 10


def test_optuna_and_the_csv_show_the_same_front(finished):
    folder, numbers = finished.run.folder, sorted(trial.number for trial in finished.trials)
    study = optuna.load_study(study_name=None, storage=f"sqlite:///{folder}/study.sqlite")
    assert sorted(trial.number for trial in study.best_trials) == numbers
    table = pd.read_csv(folder / "trials.csv")
    assert len(table) == len(study.trials) == 10
    assert table[table.on_front].trial.tolist() == numbers


def test_the_table_recommends_a_model_and_a_command_that_works(finished, command):
    printed = command("front", finished.run.folder).stdout
    assert f"Recommended: trial {finished.recommended.number}," in printed
    assert "no learning" in printed and "Device: local: ONNX Runtime" in printed
    _, _, *suggested = shlex.split(printed.splitlines()[-1])
    assert command(*suggested, "--html", "page.html").returncode == 0


def test_a_budget_that_nothing_meets_names_the_closest(finished, command):
    smallest = min(finished.run.trials, key=lambda trial: trial.measurement.size_mb)
    result = command("front", finished.run.folder, "--max-mb", smallest.measurement.size_mb / 2)
    assert result.returncode == 1
    assert f"Closest: trial {smallest.number} " in result.stdout and "100% over" in result.stdout
    assert front(finished.run.folder).trials == finished.trials


def test_a_search_in_which_nothing_fits_trains_nothing(search, command, tmp_path):
    result = command(*search, "--max-mb", 0.0001, "--json")
    assert (result.returncode, json.loads(result.stdout)) == (1, [])
    assert "Nothing fits. Closest" in result.stderr
    assert not list(tmp_path.rglob("*.pt"))


def test_compare_scores_a_model_as_the_search_would(finished, search, command, tmp_path):
    theirs = finished.records()[-1]
    model = onnx.load(theirs["onnx"])
    for tensor in (*model.graph.input, *model.graph.output):
        tensor.type.tensor_type.shape.dim[0].dim_param = "batch"
    onnx.save(model, tmp_path / "theirs.onnx")
    assert_refused(command(*search, "--compare", "theirs.onnx"), "theirs.onnx", "--tile")
    options = "--tile", 80, "--trials", 1, "--compare", "theirs.onnx", "--json"
    compared = json.loads(command(*search, *options).stdout)[-1]
    assert (compared["trial"], compared["input_shape"]) == (None, [2, 1, 80, 80])
    assert compared["test_ap"] == pytest.approx(theirs["test_ap"]) and compared["latency_ms"] > 0


def test_a_warm_start_repeats_no_work(finished, search, command, tmp_path):
    same = "--tile", 80, "--batch", 1, "--steps", 150, "--max-mb", 0.02, "--trials", 2
    assert command(*search, *same, "--warm-start", finished.run.folder).returncode == 0
    trials = read_run(tmp_path / "run").trials
    assert [t.short for t in trials[:10]] == [t.short for t in finished.run.trials]
    assert len({json.dumps(trial.params) for trial in trials}) == 12


def test_a_warm_start_from_other_settings_takes_no_figures(finished, search, command, tmp_path):
    command(*search, "--trials", 1, "--warm-start", finished.run.folder)
    (trial,) = read_run(tmp_path / "run").trials
    assert trial.params == finished.trials[0].params
    assert trial.measurement.input_shape == (2, 1, 64, 64) and trial.adopted_from is None


@pytest.mark.parametrize("sampler", ["tpe", "grid"])
def test_plain_samplers_train_every_candidate_in_full(search, command, tmp_path, sampler):
    result = command(*search, "--sampler", sampler, "--trials", 2, "--metric", "fire-f1")
    assert "val Fire-F1" in result.stdout and "should take about" in result.stderr
    assert [(bool(t.short), bool(t.full)) for t in read_run(tmp_path / "run").trials] == [
        (False, True)
    ] * 2


def test_the_documented_own_family(search, command):
    space = ROOT / "docs/examples/dilated.toml"
    record = json.loads(command(*search, "--space", space, "--trials", 1, "--json").stdout)[0]
    convolutions = [n for n in onnx.load(record["onnx"]).graph.node if n.op_type == "Conv"]
    assert len(convolutions) == record["params"]["layers"] + 2


def test_a_family_that_fails_teaches_and_does_not_stop_the_search(search, command, tmp_path):
    (tmp_path / "odd.py").write_text(
        "import torch\ndef make(bands, size): return torch.nn.Conv2d(bands, 1, size, padding=1)"
    )
    (tmp_path / "tiny.toml").write_text('[parameters]\nfamily = "odd.py:make"\nsize = [-1, 3, 5]')
    assert "2 failed" in command(*search).stdout
    assert [trial.params["size"] for trial in front(tmp_path / "run").trials] == [3]


def test_pretraining_inside_a_search(search, command, tmp_path, home):
    (tmp_path / "tiny.toml").write_text(
        '[parameters]\nwidth = 0.125\ndepth = 1\nhead = "linear"\npretraining = "hybrid"\n'
        'transfer = ["frozen", "finetune"]'
    )
    assert command(*search, "--steps", 4, "--pretrain-steps", 2).returncode == 0
    assert len(read_run(tmp_path / "run").trials) == 2
    assert len(list(home.rglob("pretrained/*.pt"))) == 1


def test_sirst_as_it_lies(shared, command):
    data = shared / "data/sirst-v1"
    result = command("search", "--data", data, "--trials", 1, "--steps", 200, "--json")
    (record,) = json.loads(result.stdout)
    assert not record["simulated"] and record["test_ap"] > 0.2


def test_a_memory_budget_holds_in_search_and_front(search, command):
    (record, *_) = json.loads(command(*search, "--max-memory-mb", 1000, "--json").stdout)
    assert 20 < record["peak_memory_mb"] < 200
    tight = command("front", "run", "--max-memory-mb", 5)
    assert tight.returncode == 1 and "over 5 MB" in tight.stdout and "memory" in tight.stdout
