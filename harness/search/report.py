"""A run's answer under a budget: the front, the recommended model, or what came closest."""

import math
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.farm.records import Measurement
from harness.scores import Scores
from harness.search.budget import Budget
from harness.search.pareto import front_indices
from harness.search.records import Reference, Status, Trial
from harness.search.store import Run, read_run
from harness.tasks.task import MODEL_FILE

# The standard deviation of the difference between two trainings of one configuration with other
# seeds, rounded up from the measurement in docs/benchmarks.md. Resampling does not see it.
SEED_ERROR = 0.01
MEASURED_FIELDS = (
    *("device", "latency_ms", "latency_p95_ms", "size_mb", "weight_mb", "power_w"),
    *("energy_mj", "peak_memory_mb", "steady", "notes"),
)


@dataclass(frozen=True)
class Front:
    run: Run
    budget: Budget
    interrupted: bool = False

    @property
    def trials(self) -> list[Trial]:
        """Fully trained, measured and within budget; fastest first.

        These are the Pareto front of all such trials, and that of `contenders`.
        """
        trials = {t.number: t for t in (*self._find_front(self._fitting), *self.contenders)}
        return sorted(trials.values(), key=lambda trial: _get_measurement(trial).latency_ms)

    @property
    def contenders(self) -> list[Trial]:
        """The Pareto front of the trials that fail the fewest robustness checks."""
        trials = self._fitting
        fewest = min((len(trial.failed_checks) for trial in trials), default=0)
        return self._find_front([trial for trial in trials if len(trial.failed_checks) == fewest])

    @property
    def recommended(self) -> Trial | None:
        """The fastest contender within one standard error of the best validation score."""
        trials = self.contenders
        if not trials:
            return None
        best, metric = _val(trials[-1]), self.run.info.metric
        return next(
            trial
            for trial in trials
            if best.values[metric] - self.score(trial)
            <= math.hypot(best.paired_error(_val(trial), metric), SEED_ERROR)
        )

    def get_warnings(self, trial: Trial) -> list[str]:
        """Return the reasons not to use `trial`: better references, and failed checks."""
        info, warnings = self.run.info, []
        references = (
            {f"the non-learned baseline ({info.baseline.name})": info.baseline}
            if info.baseline
            else {}
        )
        references |= {
            f"{model.name}, which fits the budget": model
            for model in info.compared
            if model.measurement and not self.budget.excess(model.measurement)
        }
        for name, reference in references.items():
            splits = {
                "validation": (_val(trial), reference.val),
                "test": (trial.test, reference.test),
            }
            gaps = [
                f"{split} {info.metric_names[info.metric]} {scores.values[info.metric]:.3f} "
                f"against {reference_scores.values[info.metric]:.3f}"
                for split, (scores, reference_scores) in splits.items()
                if scores and scores.values[info.metric] < reference_scores.values[info.metric]
            ]
            if gaps:
                warnings.append(f"Trial {trial.number} scores below {name}: {'; '.join(gaps)}.")
        if trial.failed_checks:
            names = ", ".join(trial.failed_checks)
            warnings.append(f"Trial {trial.number} fails robustness checks: {names}.")
        return warnings

    @property
    def _fitting(self) -> list[Trial]:
        return [trial for trial in self.run.trials if trial.status(self.budget) == "trained"]

    def _find_front(self, trials: list[Trial]) -> list[Trial]:
        points = [(_get_measurement(trial).latency_ms, self.score(trial)) for trial in trials]
        return [trials[index] for index in front_indices(points)]

    @property
    def closest(self) -> Trial | None:
        """The over-budget candidate whose worst overrun is smallest."""
        overruns = [
            (max(use.load for use in self.budget.uses(trial.measurement)), trial.number)
            for trial in self.run.trials
            if trial.measurement and trial.status(self.budget) == "over_budget"
        ]
        return self.run.trials[min(overruns)[1]] if overruns else None

    @property
    def counts(self) -> Counter[Status]:
        return Counter(trial.status(self.budget) for trial in self.run.trials)

    def score(self, trial: Trial) -> float:
        return _val(trial).values[self.run.info.metric]

    def records(self) -> list[dict[str, Any]]:
        """The front as plain values, then any models given to --compare, whose trial is None."""
        recommended = self.recommended
        ours = [
            self.record(trial) | {"recommended": trial is recommended} for trial in self.trials
        ]
        return ours + [self._reference_record(model) for model in self.run.info.compared]

    def record(self, trial: Trial) -> dict[str, Any]:
        onnx = (self.run.trial_dir(trial) / MODEL_FILE).absolute()
        return {
            "trial": trial.number,
            "status": trial.status(self.budget),
            "params": trial.params,
            **self._figures(trial.measurement, trial.full.val if trial.full else None, trial.test),
            "verified": trial.parity is not None,
            "parity": trial.parity.model_dump() if trial.parity else None,
            "robustness": {name: result.model_dump() for name, result in trial.robustness.items()}
            or None,
            "warnings": self.get_warnings(trial) if trial.full else [],
            "onnx": str(onnx) if trial.full else None,
            "fault": trial.fault,
        }

    def _reference_record(self, model: Reference) -> dict[str, Any]:
        figures = self._figures(model.measurement, model.val, model.test)
        record = {"trial": None, "status": "compared", "params": None, **figures}
        return record | {"warnings": list(model.notes), "onnx": model.name}

    def _figures(
        self, measurement: Measurement | None, val: Scores | None, test: Scores | None
    ) -> dict[str, Any]:
        info = self.run.info
        figures = {name: getattr(measurement, name, None) for name in MEASURED_FIELDS}
        for metric in info.metric_names:
            figures[f"val_{metric}"] = val.values[metric] if val else None
            figures[f"test_{metric}"] = test.values[metric] if test else None
        return figures | {
            "test_intervals": test.intervals if test else None,
            "baseline": info.baseline.name if info.baseline else None,
            "baseline_test": info.baseline.test.values if info.baseline else None,
            "runtime": info.setup.runtime,
            "setup": info.setup.label,
            "input_shape": info.input_shape,
            "data": info.data.label,
            "simulated": info.data.simulator is not None,
        }


def front(
    run: Path | str,
    *,
    budget_ms: float | None = None,
    max_mb: float | None = None,
    max_watts: float | None = None,
    max_memory_mb: float | None = None,
) -> Front:
    """The front of a stored run, under its own budget or new limits. Changes nothing."""
    stored = read_run(run)
    budget = stored.info.budget.changed(
        budget_ms=budget_ms, max_mb=max_mb, max_watts=max_watts, max_memory_mb=max_memory_mb
    )
    return Front(stored, budget)


def _get_measurement(trial: Trial) -> Measurement:
    assert trial.measurement is not None
    return trial.measurement


def _val(trial: Trial) -> Scores:
    assert trial.full is not None
    return trial.full.val
