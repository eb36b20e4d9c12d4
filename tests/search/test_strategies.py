"""Strategies on made-up problems, whose true front brute force can give."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from optuna.distributions import CategoricalDistribution, FloatDistribution

from harness.search.guided import Guided
from harness.search.pareto import hypervolume
from harness.search.plain import Plain
from harness.search.space import Dimension, Space
from harness.search.strategy import Candidate, Goal
from tests.conftest import ROOT

GOAL = Goal(limit_ms=12, floor=0)
COST_MS = {"none": 0.2, "thin": 1, "pool": 3, "wide": 6}
USE = {"none": 0, "thin": 1, "pool": 0.2, "wide": 2}


def layers(count, variant=None):
    choices = CategoricalDistribution(list(COST_MS))
    return tuple(Dimension(f"layer_{n}", choices, variant) for n in range(count))


def outcome(point):
    kinds = [kind for kind in point.params.values() if kind in USE]
    latency_ms = sum(COST_MS[kind] * (1 + n / 7) for n, kind in enumerate(kinds))
    return latency_ms, float(
        np.log1p(sum(USE[kind] * (1 + n / 5) for n, kind in enumerate(kinds)))
    )


def replay(strategy, trials):
    candidates, closing = [], False
    while (picked := strategy.pick(candidates, closing)) or not closing:
        if picked:
            one, share = candidates[picked[0]], strategy.rungs[picked[1]]
            assert one.fits and one.full_score is None
            setattr(one, "full_score" if share == 1 else "short_score", outcome(one.point)[1])
        elif len(candidates) < trials and (point := strategy.propose(candidates)):
            latency_ms = outcome(point)[0]
            candidates.append(Candidate(point, latency_ms, (latency_ms / GOAL.limit_ms,)))
        else:
            closing = True
    assert len({str(one.point) for one in candidates}) == len(candidates)
    return candidates


def volume(points):
    return hypervolume([outcome(point) for point in points], GOAL.limit_ms, GOAL.floor)


def test_guided_nears_the_true_front_with_few_full_trainings():
    space = Space(("model",), layers(6))
    finished = [one.point for one in replay(Guided(space, GOAL, 0), 70) if one.full_score]
    assert len(finished) < 25
    assert volume(finished) > 0.95 * volume(space.grid())


def test_guided_learns_what_fits_in_a_space_too_large_to_list():
    rate = Dimension("rate", FloatDistribution(1e-4, 1, log=True))
    space = Space(("deep", "shallow"), (rate, *layers(20, "deep"), *layers(8, "shallow")))
    assert space.size > 10**13
    at_random = map(space.point, space.sample(np.random.default_rng(0), 500))
    assert np.mean([outcome(point)[0] <= GOAL.limit_ms for point in at_random]) < 0.05
    assert np.mean([one.fits for one in replay(Guided(space, GOAL, 0), 60)[30:]]) > 0.5


@pytest.mark.parametrize("sampler", ["guided", "tpe", "nsga2", "gp"])
def test_a_small_space_is_tried_once_and_then_runs_out(sampler):
    space = Space(("a", "b"), (*layers(1, "a"), *layers(2, "b")))
    guided = sampler == "guided"
    strategy = Guided(space, GOAL, 0) if guided else Plain(space, GOAL, sampler, 0, 0)
    trials = 13 if sampler == "gp" else 99
    assert len(replay(strategy, trials)) == min(trials, space.size)


def test_the_table_benchmark_counts_against_the_true_front(tmp_path):
    points = list(Space(("model",), layers(4)).grid())
    table = pd.DataFrame(point.params for point in points)
    table[["ms", "acc_200"]] = [outcome(point) for point in points]
    table.assign(acc_12=table.acc_200 / 2, params_m=0.1).to_csv(tmp_path / "t.csv")
    options = "--latency ms --budget-ms 12 --max-params-m 1 --floor 0 --seeds 1 --no-peers --json"
    script = [sys.executable, ROOT / "benchmarks/search_table.py", tmp_path / "t.csv"]
    found = json.loads(subprocess.check_output([*script, *options.split()]))
    assert found["true_hypervolume"] == pytest.approx(volume(points))
    assert 1 < found["trainings_to_95"] <= found["trainings_to_99"] < len(points) / 4
