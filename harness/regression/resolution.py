"""How many builds a baseline needs, and which slowdown it can then detect."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from scipy import special

from harness.farm.records import RuntimeName
from harness.regression.records import DEFAULT_MAX_BUILDS, Build, RecordedModel, Tolerances
from harness.regression.stability import compute_log_std, get_values, select_stable_builds
from harness.regression.verdicts import BETTER_END, WORSE_END

# Of a check on unchanged software passing for all models, and of a slowdown being reported.
TARGET_PROBABILITY = 0.95


@dataclass(frozen=True)
class RecordingPlan:
    """Each model gets `min_builds` stable builds, then more until it resolves `tolerances`."""

    model_count: int
    min_builds: int
    max_builds: int
    tolerances: Tolerances
    runtime: RuntimeName = "tensorrt"

    def get_pending_indices(self, models: Sequence[RecordedModel]) -> list[int]:
        return [
            index
            for index, model in enumerate(models)
            if len(model.builds) < self.max_builds and not self._is_sufficient(model.builds)
        ]

    def find_unresolved_aspects(self, builds: Sequence[Build]) -> list[str]:
        """Return the aspects for which a check of unchanged software may stay inconclusive."""
        stable = select_stable_builds(builds, self.runtime)
        aspects = {
            "latency": (get_values(stable, "latency_ms"), self.tolerances.latency_pct),
            "energy": (get_values(stable, "energy_mj"), self.tolerances.energy_pct),
            "size": (get_values(builds, "size_mb"), self.tolerances.size_pct),
        }
        pass_probability = TARGET_PROBABILITY ** (1 / self.model_count)
        return [
            aspect
            for aspect, (values, tolerance_pct) in aspects.items()
            if len(values) > 1
            and _compute_margin(values, WORSE_END, pass_probability)
            > math.log1p(tolerance_pct / 100)
        ]

    def compute_detectable_slowdown_pct(self, builds: Sequence[Build]) -> float:
        """Return the smallest slowdown that a check reports with TARGET_PROBABILITY."""
        latencies_ms = get_values(select_stable_builds(builds, self.runtime), "latency_ms")
        margin = _compute_margin(latencies_ms, BETTER_END, TARGET_PROBABILITY)
        return (100 + self.tolerances.latency_pct) * math.exp(margin) - 100

    def _is_sufficient(self, builds: Sequence[Build]) -> bool:
        if len(builds) < self.min_builds:
            return False
        stable_count = sum(build.steady for build in select_stable_builds(builds, self.runtime))
        return stable_count >= self.min_builds and not self.find_unresolved_aspects(builds)


def _compute_margin(values: Sequence[float], confidence: float, probability: float) -> float:
    """Return the log distance from the tolerance that gives a verdict with `probability`.

    It assumes a check of DEFAULT_MAX_BUILDS builds with the spread of `values`.
    """
    standard_error = compute_log_std(values) * math.sqrt(1 / len(values) + 1 / DEFAULT_MAX_BUILDS)
    quantiles = special.stdtrit(len(values) - 1, [confidence, probability])
    return float(standard_error * quantiles.sum())
