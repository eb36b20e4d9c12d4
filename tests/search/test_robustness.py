"""Each check fails a hand-written detector with that weakness, and the front acts on it."""

import json
import shutil

import pytest
import torch
from torch import nn
from torch.nn import functional

from harness import TaskOptions, export, front, open_dataset
from harness.data.inventory import DataOptions
from harness.data.preprocessing import Preprocessing
from harness.models.export import export_onnx
from harness.scores import Scores
from harness.search.records import Reference
from harness.search.store import read_run
from harness.tasks.fire.robustness import CHECKS, run_check
from harness.tasks.task import CheckResult
from tests.dashboard import made_up
from tests.samples import TINY_SPACE, assert_refused

FAILED = {"saturated_fires": CheckResult(passed=False, detail="found 0 of 9")}
PASSED = {"saturated_fires": CheckResult(passed=True, detail="found 9 of 9")}


class Detector(nn.Module):
    def __init__(self, compute):
        super().__init__()
        self.compute = compute

    def forward(self, image):
        return self.compute(image)


def subtract_local_mean(image):
    return image - functional.avg_pool2d(image, 3, 1, 1, count_include_pad=False)


@pytest.mark.parametrize(
    ("compute", "scaling", "fill", "threshold", "expected_failures"),
    [
        (lambda x: x, "80:8", "nearest", 4, []),
        (subtract_local_mean, "80:8", "nearest", 4, ["saturated_fires"]),
        (lambda x: x * 100 / 100, "80:8", "nearest", 4, ["fp16_range"]),
        (lambda x: x, "scene", "nearest", 4, ["cloud_cover"]),
        (lambda x: x, "robust", "nearest", 0.7, []),
        (
            lambda x: torch.maximum(x - 14, subtract_local_mean(x)),
            "0:8",
            "zero",
            3.2,
            ["no_data_edges"],
        ),
        (lambda x: torch.maximum(x - 11, subtract_local_mean(x)), "0:8", "nearest", 3.2, []),
    ],
)
def test_each_check_finds_its_weakness(
    scenes, tmp_path, compute, scaling, fill, threshold, expected_failures
):
    stored = DataOptions(Preprocessing(tile=64, no_data_fill=fill))
    dataset = open_dataset(
        scenes, TaskOptions(scaling=scaling, stored=stored).get_data_options(64)
    )
    export_onnx(Detector(compute), tmp_path / "model.onnx", (2, 1, 64, 64))
    val = Scores(values={}, thresholds={"fire_f1": threshold})
    results = {
        name: run_check(name, tmp_path / "model.onnx", dataset.scenes, val) for name in CHECKS
    }
    assert [name for name in results if not results[name].passed] == expected_failures, results


@pytest.fixture
def synthetic_run(tmp_path):
    """A run in which every model of the plain Pareto front fails a check."""
    trials = [made_up.trial(number) for number in range(40)]
    failing = {trial.number for trial in front(made_up.write_run(tmp_path / "a", trials)).trials}
    for trial in trials:
        trial.robustness = (FAILED if trial.number in failing else PASSED) if trial.full else {}
    return made_up.write_run(tmp_path / "run", trials), failing


def test_passing_model_is_recommended_over_models_that_dominate_it(
    synthetic_run, command, visit, tmp_path
):
    run, failing = synthetic_run
    records = json.loads(command("front", run, "--json").stdout)
    (recommended,) = [record for record in records if record["recommended"]]
    assert recommended["robustness"] == {
        "saturated_fires": {"passed": True, "detail": "found 9 of 9"}
    }
    assert failing < {record["trial"] for record in records}
    assert (
        f"Trial {min(failing)} fails saturated_fires: found 0 of 9" in command("front", run).stdout
    )
    command("dashboard", run, "--html=page.html")
    page = visit((tmp_path / "page.html").as_uri())
    assert page.inner_text("#answer h2") == f"Trial {recommended['trial']}"
    assert "found 9 of 9" in page.inner_text("#facts") and "fails 1" in page.inner_text("#table")


def test_better_references_are_reported_first(synthetic_run, command, visit, tmp_path):
    run = read_run(synthetic_run[0])
    better = run.info.baseline.val.model_copy(
        update={"values": {"ap": 0.99, "fire_f1": 1, "iou": 1}}
    )
    run.info.baseline = Reference(name="top-hat", val=better, test=run.info.baseline.test)
    timing = front(run.folder).recommended.measurement
    run.info.compared = [
        Reference(
            name=name, val=better, test=better, measurement=timing.model_copy(update=changes)
        )
        for name, changes in {"fits.onnx": {}, "slow.onnx": {"latency_p95_ms": 900}}.items()
    ]
    run.save()
    heading, *warnings = command("front", run.folder).stdout.strip().split("\n\n")[0].splitlines()
    assert heading.startswith("Warning") and len(warnings) == 2
    assert "baseline (top-hat): validation AP" in warnings[0] and "fits.onnx" in warnings[1]
    command("dashboard", run.folder, "--html=page.html")
    shown = visit((tmp_path / "page.html").as_uri()).inner_text("#answer").splitlines()
    assert [line for line in shown if line][:2] == [line.strip() for line in warnings]


def test_small_gain_does_not_justify_a_slower_model(tmp_path):
    trials = [made_up.trial(0), made_up.trial(0)]
    fast, slow = trials
    slow.number, slow.measurement = 1, fast.measurement.model_copy(update={"latency_ms": 140})
    values = {name: value + 0.001 for name, value in fast.full.val.values.items()}
    slow.full = fast.full.model_copy(
        update={"val": fast.full.val.model_copy(update={"values": values})}
    )
    result = front(made_up.write_run(tmp_path, trials), budget_ms=1000, max_mb=9)
    assert len(result.trials) == 2 and result.recommended.number == 0


def test_space_switches_off_a_check(search, command, tmp_path):
    search = [*search, "--trials", 1, "--json"]
    assert list(json.loads(command(*search).stdout)[0]["robustness"]) == list(CHECKS)
    (tmp_path / "tiny.toml").write_text('skip_checks = ["Saturated-fires"]' + TINY_SPACE)
    assert list(json.loads(command(*search).stdout)[0]["robustness"]) == list(CHECKS)[1:]
    export(tmp_path / "run", tmp_path / "bundle")
    card = (tmp_path / "bundle/README.md").read_text()
    assert "alerts are lost" in card and "saturated" not in card
    shutil.rmtree(tmp_path / "run")
    (tmp_path / "tiny.toml").write_text('skip_checks = ["clouds"]' + TINY_SPACE)
    assert_refused(command(*search), "tiny.toml", "clouds")
