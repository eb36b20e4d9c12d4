"""Searches' models beside the paper's best architecture, timed in turns on one device.

python -m benchmarks.against_paper RUN... PAPER_MODEL --budget-ms MS... --test-on DATA... --out DIR

Each RUN is a search's folder. PAPER_MODEL is what `fireharness train` wrote from the same data.
Models keep the thresholds of their own validation split on every DATA's test split.
"""

import argparse
from dataclasses import dataclass
from pathlib import Path

from benchmarks.turns import latencies_ms
from harness import TaskOptions, front
from harness.experiments.figures import write_curves
from harness.experiments.records import RESULT_FILE, TrainResult, read_stored
from harness.farm import open_farm
from harness.progress import SILENT
from harness.storage import write_json
from harness.tasks.fire.opening import open_task
from harness.tasks.task import MODEL_FILE, Params, Trained

METRICS = ("ap", "fire_f1")
PAPER = "paper's architecture"


@dataclass(frozen=True)
class Model:
    onnx: Path
    params: Params
    trained: Trained


def recommended(run: Path, budgets_ms: list[float]) -> dict[str, Model]:
    """Chosen on validation. A model that several budgets recommend is named by the first."""
    models = {}
    for budget_ms in budgets_ms:
        found = front(run, budget_ms=budget_ms)
        trial = found.recommended
        model = Model(found.run.trial_dir(trial) / MODEL_FILE, trial.params, trial.full)
        if model not in models.values():
            models[f"seed {found.run.info.seed}, within {budget_ms:g} ms"] = model
    return models


def main(options: argparse.Namespace) -> None:
    theirs = read_stored(options.paper_model / RESULT_FILE, TrainResult)
    paper = Model(options.paper_model / MODEL_FILE, theirs.params, theirs.trained)
    models = {PAPER: paper}
    for run in options.runs:
        models |= recommended(run, options.budget_ms)
    with open_farm(options.device) as farm:
        times_ms = latencies_ms(farm, [model.onnx for model in models.values()])
    report = {"trained_on": theirs.data, "setup": farm.setup.label}
    for name, model in models.items():
        report[name] = {
            "params": dict(model.params),
            "parameters": model.trained.parameters,
            "pixels_trained_on": model.trained.curve[-1].pixels,
            "latency_ms": round(times_ms[model.onnx], 2),
            "times_faster_on_this_setup": round(times_ms[paper.onnx] / times_ms[model.onnx], 1),
            "val": {metric: round(model.trained.val.values[metric], 3) for metric in METRICS},
            "test": {},
        }
    for data in options.test_on:
        task = open_task(data, TaskOptions(), SILENT)
        tests = {
            name: task.score(one.onnx, "test", one.trained.val) for name, one in models.items()
        }
        for name, test in tests.items():
            report[name]["test"][task.data.label] = {
                **{metric: round(test.values[metric], 3) for metric in METRICS},
                **{
                    f"{metric}_paired_error": round(test.paired_error(tests[PAPER], metric), 3)
                    for metric in METRICS
                },
            }
    write_json(options.out / "result.json", report)
    curves = {name: model.trained.curve for name, model in models.items()}
    write_curves(options.out, curves, theirs.data)
    print((options.out / "result.json").read_text())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path, nargs="+")
    parser.add_argument("paper_model", type=Path)
    parser.add_argument("--budget-ms", type=float, nargs="+", required=True)
    parser.add_argument("--test-on", type=Path, nargs="+", required=True)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--device")
    main(parser.parse_args())
