"""What the page knows of a run. The page applies the budget itself, so that it works offline."""

import shlex
import statistics
from collections import defaultdict
from typing import Any

import numpy as np

from harness.dashboard.effects import effects
from harness.experiments.densemae import paper
from harness.farm.records import Measurement
from harness.scores import Scores
from harness.search.records import Reference, Trial
from harness.search.report import SEED_ERROR
from harness.search.store import Run

Content = dict[str, Any]

LATENCY_BINS = 24
TRACE_POINTS = 60
SLOWEST_LAYERS = 8
LAYER_NAME_CHARACTERS = 120
FAULT_CHARACTERS = 300
# Scores keep five decimals of a resample, and whole numbers are shorter in JSON.
DRAW_SCALE = 100_000

PUBLISHED: list[Content] = [
    {
        "name": row.name,
        "ms": row.published["ms"],
        "mb": row.published["mb"],
        "val": {metric: row.published[metric] for metric in ("ap", "fire_f1")},
    }
    for row in paper.TABLE_5
]


def run_content(run: Run) -> Content:
    info = run.info
    return {
        "name": run.folder.resolve().name,
        "argument": _as_argument(str(run.folder)),
        "task": info.task,
        "data": info.data.label,
        "setup": info.setup.label,
        "precision": info.setup.precision,
        "batch": " x ".join(map(str, info.input_shape)),
        "metric": info.metric,
        "metricNames": info.metric_names,
        "budget": {
            "p95": info.budget.budget_ms,
            "mb": info.budget.max_mb,
            "w": info.budget.max_watts,
            "memory": info.budget.max_memory_mb,
        },
        "isFinished": info.finished_under is not None,
        "baseline": info.baseline and info.baseline.val.values,
        "baselineName": info.baseline and info.baseline.name,
        "baselineTest": info.baseline and info.baseline.test.values,
        "seedError": SEED_ERROR,
        "drawScale": DRAW_SCALE,
        "trials": [_trial(trial, info.metric) for trial in run.trials],
        "compared": [_compared(model) for model in info.compared],
        "effects": effects(run.trials, info.metric),
        "devices": _devices(run),
    }


def _as_argument(path: str) -> str:
    return shlex.quote(f"./{path}" if path.startswith("-") else path)


def _trial(trial: Trial, metric: str) -> Content:
    content: Content = {
        "number": trial.number,
        "variant": trial.variant,
        "params": trial.params,
        "fault": trial.fault and trial.fault[:FAULT_CHARACTERS],
        "isFull": trial.full is not None,
        "trainedAtS": trial.trained_at_s,
        "parity": trial.parity and trial.parity.model_dump(),
        "failedChecks": trial.failed_checks or None,
        "checks": {name: result.detail for name, result in trial.robustness.items()} or None,
        "test": trial.test and trial.test.values,
        "testIntervals": trial.test and _intervals(trial.test),
    }
    if trial.measurement:
        content |= _costs(trial.measurement) | _traces(trial.measurement)
    if trained := trial.full or trial.short:
        content |= {
            "val": trained.val.values,
            "intervals": _intervals(trained.val),
            "parameters": trained.parameters,
            "curve": [(point.step, round(point.pool_ap, 4)) for point in trained.curve],
            "recallPrecision": trained.val.recall_precision,
        }
    if trial.full:
        draws = np.array(trial.full.val.resamples.get(metric, [])) * DRAW_SCALE
        content["draws"] = draws.round().astype(int).tolist()
    return {key: value for key, value in content.items() if value is not None}


def _compared(model: Reference) -> Content:
    costs = _costs(model.measurement) if model.measurement else {}
    scores = {"val": model.val.values, "test": model.test.values}
    return {"name": model.name, "notes": model.notes, **scores, **costs}


def _intervals(scores: Scores) -> Content:
    return {name: [round(end, 4) for end in ends] for name, ends in scores.intervals.items()}


def _costs(measured: Measurement) -> Content:
    return {
        "ms": measured.latency_ms,
        "p95": measured.latency_p95_ms,
        "mb": measured.size_mb,
        "weightMb": measured.weight_mb,
        "w": measured.power_w,
        "mj": measured.energy_mj,
        "memory": measured.peak_memory_mb,
    }


def _traces(measured: Measurement) -> Content:
    counts, edges = np.histogram(measured.latency_samples_ms, LATENCY_BINS)
    layers = sorted(measured.layers or (), key=lambda layer: -layer.mean_ms)[:SLOWEST_LAYERS]
    trace = measured.power_trace_w or ()
    stride = max(1, -(-len(trace) // TRACE_POINTS))
    return {
        "device": measured.device,
        "notes": measured.caveats,
        "histogram": {"fromMs": edges[0], "toMs": edges[-1], "counts": counts.tolist()},
        "powerTrace": [round(watts, 2) for watts in trace[::stride]],
        "layers": [(one.name[:LAYER_NAME_CHARACTERS], round(one.mean_ms, 4)) for one in layers],
    }


def _devices(run: Run) -> list[Content]:
    readings: dict[str, list[Measurement]] = defaultdict(list, {n: [] for n in run.info.devices})
    for trial in run.trials:
        if trial.measurement:
            readings[trial.measurement.device].append(trial.measurement)
    return [
        {
            "name": name,
            "state": run.info.devices.get(name, "not in the farm now"),
            "measured": len(taken),
            "buildS": _median([one.build_s for one in taken if one.build_s]),
            "hottestC": max(filter(None, (one.temperature_c for one in taken)), default=None),
            "lastAt": max((one.measured_at.isoformat() for one in taken), default=None),
        }
        for name, taken in sorted(readings.items())
    ]


def _median(values: list[float]) -> float | None:
    return statistics.median(values) if values else None
