"""The default strategy beside plain TPE with full training, in equal wall time on real training.

python -m benchmarks.search_wall_time DATA --out DIR --seconds 600 --steps 3000
"""

import argparse
import os
import statistics
import tempfile
from pathlib import Path

from benchmarks.turns import latencies_ms
from harness import Front, SearchRequest, TaskOptions, open_dataset, run_search
from harness.farm import open_farm
from harness.search.pareto import Outcome, front_indices, hypervolume
from harness.search.request import MAX_TRIALS
from harness.tasks.task import MODEL_FILE

SAMPLERS = ("guided", "tpe")


def found_in_time(front: Front, seconds: float) -> dict[Path, Outcome]:
    """The front of the models that were fully trained in time, as the search timed them."""
    found = [
        (front.run.trial_dir(one) / MODEL_FILE, (one.measurement.latency_ms, front.score(one)))
        for one in front.run.trials
        if one.status(front.budget) == "trained" and one.trained_at_s <= seconds
    ]
    return dict(found[index] for index in front_indices([outcome for _, outcome in found]))


def volumes(fronts: list[Front], seconds: float) -> list[float]:
    """Against the budget and the baseline's AP, with the models of all fronts timed again."""
    found = [found_in_time(front, seconds) for front in fronts]
    with open_farm("local") as farm:
        times_ms = latencies_ms(farm, [onnx for models in found for onnx in models])
    found_volumes = []
    for front, models in zip(fronts, found, strict=True):
        goal = front.budget.budget_ms, front.run.info.baseline.val.values["ap"]
        retimed = [(times_ms[onnx], score) for onnx, (_, score) in models.items()]
        found_volumes.append(hypervolume(retimed, *goal))
        print(
            f"seed {front.run.info.seed}, {front.run.info.sampler}: hypervolume "
            f"{found_volumes[-1]:.2f} ({hypervolume(list(models.values()), *goal):.2f} by its own "
            f"timings), best validation AP {max(score for _, score in retimed):.3f}, "
            f"{dict(front.counts)}",
            flush=True,
        )
    return found_volumes


def search(options: argparse.Namespace, sampler: str, seed: int) -> Front:
    # A cache of its own, so that no search gains from another's measurements.
    with tempfile.TemporaryDirectory() as os.environ["FIREHARNESS_CACHE"]:
        open_dataset(options.data)
        request = SearchRequest(
            data=options.data,
            device="local",
            options=TaskOptions(steps=options.steps),
            sampler=sampler,
            seed=seed,
            trials=MAX_TRIALS,
            timeout_s=options.seconds,
            out=options.out / f"{sampler}-{seed}",
        )
        return run_search(request)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--steps", type=int, default=3000)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()
    pairs = [
        volumes([search(options, sampler, seed) for sampler in SAMPLERS], options.seconds)
        for seed in range(options.first_seed, options.first_seed + options.seeds)
    ]
    ours, theirs = map(statistics.fmean, zip(*pairs, strict=True))
    print(f"Mean hypervolume {ours:.2f} against {theirs:.2f}: ratio {ours / theirs:.3f}")
