"""Simulate recording and checking baselines, beside two simpler rules on the same first builds.

python benchmarks/regression_rates.py --checks 1000
"""

import argparse
from collections import Counter

import numpy as np
from scipy import stats

from harness.regression.records import (
    DEFAULT_MAX_BUILDS,
    DEFAULT_RECORDED_BUILDS,
    Build,
    RecordedModel,
    Tolerances,
)
from harness.regression.resolution import RecordingPlan
from harness.regression.verdicts import build_until_clear, overall
from harness.search.budget import Budget

MODELS, BATCHES = 10, 60
PLAN = RecordingPlan(MODELS, DEFAULT_RECORDED_BUILDS, DEFAULT_MAX_BUILDS, Tolerances())
TRUE_MS = np.linspace(20, 110, MODELS)
SLOWDOWNS_PCT = (0, 5, 7.5, 10, 12.5, 15)


def simulate_build(rng: np.random.Generator, true_ms: float, spread: float) -> Build:
    """Batches have 1% of Student's t noise, and one in thirty is held up by a Pareto delay."""
    build_ms = true_ms * np.exp(spread * rng.normal())
    delays = 0.1 * rng.pareto(1.5, BATCHES) * (rng.random(BATCHES) < 1 / 30)
    samples_ms = np.sort(build_ms * (np.exp(0.01 * rng.standard_t(3, BATCHES)) + delays))
    median_ms = samples_ms[BATCHES // 2]
    return Build(
        device="simulated",
        latency_ms=median_ms,
        latency_p95_ms=samples_ms[int(0.95 * BATCHES) - 1],
        latency_samples_ms=samples_ms.tolist(),
        energy_mj=8 * median_ms * np.exp(spread * rng.normal()),
        size_mb=0.5 * np.exp(spread * rng.normal()),
    )


def simulate_baseline(
    rng: np.random.Generator, spread: float, disturbed_fraction: float
) -> list[RecordedModel]:
    """A disturbed build is 20 to 100% slower, and is not marked unsteady."""
    models = [RecordedModel(name="", input_shape=()) for _ in TRUE_MS]
    for model, true_ms in zip(models, TRUE_MS, strict=True):
        while PLAN.get_pending_indices([model]):
            factor = rng.uniform(1.2, 2) if rng.random() < disturbed_fraction else 1
            model.builds.append(simulate_build(rng, factor * true_ms, spread))
    return models


def simulate(
    checks: int, spread: float, slowdown_pct: float, seed: int = 0, disturbed_fraction: float = 0
) -> dict[str, float]:
    """Return means over `checks` baselines with one check each.

    With a slowdown, an alarm counts only if it is for the slowed model.
    """
    rng, counts = np.random.default_rng([seed, round(10 * slowdown_pct)]), Counter()
    current_ms = TRUE_MS * np.r_[1 + slowdown_pct / 100, np.ones(MODELS - 1)]
    watched = slice(1 if slowdown_pct else MODELS)
    for _ in range(checks):
        recorded = simulate_baseline(rng, spread, disturbed_fraction)
        results = build_until_clear(
            recorded,
            lambda indices: [simulate_build(rng, current_ms[index], spread) for index in indices],
            Budget(),
            Tolerances(),
            DEFAULT_MAX_BUILDS,
        )
        verdict = overall(model.verdict for model in results)
        old, new = (
            np.array([model.builds[0].latency_samples_ms for model in models[watched]])
            for models in (recorded, results)
        )
        counts["regression"] += any(model.verdict == "regression" for model in results[watched])
        counts["pass"] += verdict in ("pass", "improved")
        counts["recorded_builds"] += np.mean([len(model.builds) for model in recorded])
        counts["builds"] += np.mean([len(model.builds) for model in results[watched]])
        counts["detectable_pct"] += PLAN.compute_detectable_slowdown_pct(recorded[0].builds)
        counts["threshold"] += (np.median(new, 1) > 1.05 * np.median(old, 1)).any()
        ranked = stats.mannwhitneyu(new, old, alternative="greater", axis=1)
        counts["mann_whitney"] += (ranked.pvalue < 0.05 / MODELS).any()
    return {name: count / checks for name, count in counts.items()}


COLUMNS = {
    "regression": "{regression:.1%}",
    "all pass": "{pass:.1%}",
    "recorded builds": "{recorded_builds:.1f}",
    "check builds": "{builds:.1f}",
    "stated as detectable": "{detectable_pct:.1f}%",
    "5% threshold": "{threshold:.1%}",
    "Mann-Whitney": "{mann_whitney:.1%}",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--checks", type=int, default=1000, help="A quarter with a slowdown.")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--spreads", type=float, nargs="+", default=(2, 5), metavar="PERCENT")
    parser.add_argument(
        "--slowdowns", type=float, nargs="+", default=SLOWDOWNS_PCT, metavar="PERCENT"
    )
    parser.add_argument("--disturbed", type=float, default=0, help="Fraction of recorded builds.")
    options = parser.parse_args()
    print(f"| spread | slowdown | {' | '.join(COLUMNS)} |")
    print("| --- " * (2 + len(COLUMNS)) + "|")
    for spread_pct in options.spreads:
        for slowdown_pct in options.slowdowns:
            checks = options.checks // 4 if slowdown_pct else options.checks
            rates = simulate(
                checks, spread_pct / 100, slowdown_pct, options.seed, options.disturbed
            )
            row = " | ".join(COLUMNS.values()).format(**rates)
            print(f"| {spread_pct:g}% | {slowdown_pct:g}% | {row} |", flush=True)


if __name__ == "__main__":
    main()
