"""Time the choice of the next candidate in the default space, beside Optuna's TPE.

python benchmarks/proposal_time.py --trials 1000
"""

import argparse
import statistics
import time

import numpy as np

from harness.search.guided import Guided
from harness.search.plain import Plain
from harness.search.space import Space
from harness.search.space_file import read_space
from harness.search.strategy import Candidate, Goal

GOAL = Goal(limit_ms=150, floor=0.4)
TIMED_CHOICES = 10


def made_up_history(space: Space, trials: int) -> list[Candidate]:
    """Most fit and were trained, some are too large and some failed, so every model is at work."""
    rng = np.random.default_rng(0)
    codes = space.sample(rng, trials)
    features = space.features(codes)
    cost, merit = (features @ rng.normal(0, 0.2, (features.shape[1], 2))).T
    history = []
    for row, log_ms, logit in zip(codes, cost - cost.mean(), merit, strict=True):
        latency_ms, score = 30 * np.exp(log_ms), 1 / (1 + np.exp(-1 - logit))
        one = Candidate(space.point(row), latency_ms, (latency_ms / 140, latency_ms / 100))
        one.failed = rng.random() < 0.02
        if one.fits:
            one.short_score = score - rng.uniform(0, 0.1)
            one.full_score = score if rng.random() < 0.2 else None
        history.append(one)
    return history


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    trials = parser.parse_args().trials
    space = read_space("default").space
    space = Space(space.variants, space.dimensions)
    history = made_up_history(space, trials + TIMED_CHOICES)
    finished = [Candidate(**vars(one) | {"full_score": one.short_score}) for one in history]
    for name, strategy, known in (
        ("fireharness", Guided(space, GOAL, 0), history),
        ("TPE", Plain(space, GOAL, "tpe", 0, 0), finished),
    ):
        times_s = []
        for count in range(trials, trials + TIMED_CHOICES):
            started = time.perf_counter()
            strategy.propose(known[:count])
            strategy.pick(known[:count], closing=True)
            times_s.append(time.perf_counter() - started)
        print(
            f"{name}: median {statistics.median(times_s):.2f} s at {trials} trials; "
            f"the slowest of the first {TIMED_CHOICES} after a resume, {max(times_s):.2f} s"
        )
