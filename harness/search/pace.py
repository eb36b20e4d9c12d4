"""A search's limits in trials and time, and how long the rest should take."""

import math
import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from harness.search.records import Trial

# Of the candidates, about this share is trained in full by the default strategy.
FULLY_TRAINED_SHARE = 0.18
# Exporting and scoring, beside the steps themselves, until a real training has been timed.
FIRST_GUESS_OVERHEAD = 1.3
# Before its first rung, a candidate may turn out to take this share of the usual time.
QUICKEST_SHARE = 0.5


@dataclass
class Pace:
    max_trials: int
    timeout_s: float | None
    # Both limits count earlier starts of the run.
    earlier_s: float
    started: float
    first_rung: float = 1
    slots: int = 1
    guessed_training_s: float = 0
    guessed_trial_s: float = 0
    _first_trial: tuple[int, float] | None = field(default=None, init=False)

    @property
    def elapsed_s(self) -> float:
        return self.earlier_s + time.monotonic() - self.started

    @property
    def allowed_s(self) -> float:
        return math.inf if self.timeout_s is None else self.timeout_s - self.elapsed_s

    def guess(
        self,
        training_s: float,
        measurement_s: float,
        first_rung: float,
        slots: int,
        overlaps: bool,
    ) -> None:
        """`measurement_s` is already divided among the boards."""
        self.first_rung, self.slots = first_rung, slots
        self.guessed_training_s = training_s * FIRST_GUESS_OVERHEAD
        share = first_rung + FULLY_TRAINED_SHARE * (1 - first_rung)
        parts = self.guessed_training_s * share / slots, measurement_s
        self.guessed_trial_s = max(parts) if overlaps else sum(parts)

    def overrunning(self, trials: Sequence[Trial]) -> list[bool]:
        """For each trial, whether its next training would end after the timeout."""
        allowed_s, usual_s = self.allowed_s, self._usual_s(trials)
        return [
            (finishing_s if trial.short else QUICKEST_SHARE * self.first_rung * usual_s)
            > allowed_s
            for trial, finishing_s in zip(trials, self._finishing_s(trials), strict=True)
        ]

    def closing_s(self, trials: Sequence[Trial], owed: Sequence[int]) -> float:
        """To finish the trials that are owed, and one more: else a new one is proposed in vain."""
        finishing_s = self._finishing_s(trials)
        return sum(finishing_s[index] for index in owed) / self.slots + self._usual_s(trials)

    def _usual_s(self, trials: Sequence[Trial]) -> float:
        timed = [trial.full.train_s for trial in trials if trial.full]
        return statistics.fmean(timed) if timed else self.guessed_training_s

    def _finishing_s(self, trials: Sequence[Trial]) -> list[float]:
        """A short training includes an export and a scoring, so its steps overstate the ratio."""
        ratios = [one.full.train_s / one.short.train_s for one in trials if one.full and one.short]
        ratio = statistics.median_high(ratios or [1 / self.first_rung - 1])
        usual_s = self._usual_s(trials)
        return [ratio * trial.short.train_s if trial.short else usual_s for trial in trials]

    def left_s(self, tried: int, closing_s: float) -> float:
        self._first_trial = self._first_trial or (tried, self.elapsed_s)
        count, since_s = self._first_trial
        # The guess counts as three trials, until real ones outweigh it.
        trial_s = (self.elapsed_s - since_s + 3 * self.guessed_trial_s) / (tried - count + 3)
        return max(0, min(self.allowed_s, max(0, self.max_trials - tried) * trial_s + closing_s))
