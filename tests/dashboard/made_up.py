"""Runs with made-up figures, as full as a Jetson's, for pages of any size."""

import sqlite3
from contextlib import closing

import numpy as np

from harness.data.preprocessing import Preprocessing
from harness.farm.records import LayerTime, Measurement, Setup
from harness.scores import CurvePoint, Scores
from harness.search.budget import Budget
from harness.search.records import Reference, RunInfo, Trial
from harness.search.store import DATABASE, own_run
from harness.tasks.fire.facts import METRICS
from harness.tasks.task import DataInfo, Parity, Trained

SETUP = Setup(module="Made-up board", runtime="tensorrt", runtime_version="8.5", precision="FP16")
COST_FACTORS = {
    "embedding": {16: 1, 32: 2, 64: 5},
    "head": {"dwres": 1, "linear": 0.3, "trt": 0.6},
    "refinement": {False: 1, True: 1.5},
}
REFINEMENT_GAIN = 0.04


def scores(ap, rng):
    by_scene = np.random.default_rng(0).normal(0, 0.02, 200)
    values = {"ap": ap, "fire_f1": ap - rng.uniform(0, 0.1), "iou": ap - 0.2}
    draws = {name: value + by_scene + rng.normal(0, 0.008, 200) for name, value in values.items()}
    recalls = np.linspace(0, 1, 50)
    precisions = 1 - recalls ** (ap / (1 - ap)) * rng.uniform(0.95, 1, 50)
    return Scores(
        values=values,
        thresholds={"fire_f1": 0, "iou": 0},
        intervals={name: np.percentile(row, [2.5, 97.5]).tolist() for name, row in draws.items()},
        resamples={name: row.round(5).tolist() for name, row in draws.items()},
        recall_precision=np.c_[recalls, precisions].round(4).tolist(),
    )


def trained(ap, rng):
    aps = ap * (1 - rng.uniform(0.3, 0.5) ** np.arange(1, 11))
    curve = [CurvePoint(step=100 * n, pixels=n, loss=1, pool_ap=v) for n, v in enumerate(aps, 1)]
    return Trained(val=scores(ap, rng), curve=curve, parameters=12_345, train_s=10)


def measurement(latency_ms, rng, has_power):
    power_w = rng.uniform(5, 10)
    power = {"power_w": power_w, "energy_mj": power_w * latency_ms}
    power["power_trace_w"] = rng.normal(power_w, 0.1, 45)
    return Measurement(
        device="nx1",
        setup=SETUP,
        input_shape=(8, 1, 224, 224),
        latency_ms=latency_ms,
        latency_p95_ms=latency_ms * rng.uniform(1.01, 1.2),
        latency_p99_ms=latency_ms * 1.3,
        latency_samples_ms=rng.normal(latency_ms, latency_ms / 50, 500).round(3),
        size_bytes=int(rng.uniform(0.05, 1.1) * 1e6),
        layers=[
            LayerTime(name=f"/body/{n}/Conv + /body/{n}/Relu", mean_ms=share * latency_ms)
            for n, share in enumerate(rng.dirichlet(np.ones(20)))
        ],
        **power if has_power else {},
    )


def trial(number, full_share=0.4, has_power=True):
    rng = np.random.default_rng(number)
    params = {
        key: list(factors)[rng.integers(len(factors))] for key, factors in COST_FACTORS.items()
    }
    factor = np.prod([COST_FACTORS[key][value] for key, value in params.items()])
    made = Trial(number=number, variant="densemae", params=params)
    made.measurement = measurement(25 * factor * rng.lognormal(0, 0.1), rng, has_power)
    ap = 0.8 - 2 / params["embedding"] + REFINEMENT_GAIN * params["refinement"]
    ap += rng.normal(0, 0.012)
    if number % 17 == 16:
        made.fault = f"training diverged by step {number}00"
    elif made.measurement.latency_ms < 150:
        made.short = trained(ap - 0.06, rng)
        if number == 0 or rng.random() < full_share:
            made.full, made.trained_at_s, made.test = (
                trained(ap, rng),
                number * 60,
                scores(ap, rng),
            )
            made.parity = Parity(samples=8, positives=200, max_logit_error=0.02, ap_change=-0.001)
    return made


def write_run(folder, trials, label="made-up scenes", **budget):
    floor = scores(0.4, np.random.default_rng(0))
    info = RunInfo(
        task="fire",
        data=DataInfo(
            source=label,
            location=str(folder / "absent"),
            fingerprint="",
            simulator=None,
            splits={},
            preprocessing=Preprocessing(),
        ),
        space="made-up",
        space_summary={},
        setup=SETUP,
        input_shape=(8, 1, 224, 224),
        metric="ap",
        metric_names=METRICS,
        effort={},
        sampler="guided",
        seed=0,
        budget=Budget(**budget),
        devices={"nx1": "ready", "nx2": "set aside. nx2: its disk is full."},
        baseline=Reference(name="threshold", val=floor, test=floor),
    )
    with own_run(folder, info), closing(sqlite3.connect(folder / DATABASE)) as database, database:
        rows = ((one.number, one.model_dump_json()) for one in trials)
        database.executemany("INSERT INTO trials VALUES (?, ?)", rows)
    return folder
