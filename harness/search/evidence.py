"""What a search has learnt so far, as arrays with a row for each candidate. Unknown is NaN."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import Ridge

from harness.search.pareto import Outcome
from harness.search.space import Codes, Space
from harness.search.strategy import Candidate
from harness.search.surrogate import Array

Mask = NDArray[np.bool_]
MIN_RISES_TO_FIT = 4


@dataclass(frozen=True)
class Evidence:
    codes: Codes
    features: Array
    log_ms: Array
    # Value over limit: for latency, and the worst of the other limits.
    latency_load: Array
    other_load: Array
    short: Array
    full: Array
    log_short_s: Array
    fits: Mask
    failed: Mask
    in_training: Mask
    # False for what an earlier run found.
    is_own: Mask

    @classmethod
    def of(
        cls, space: Space, known: Sequence[Candidate], codes: Codes, first_own: int
    ) -> "Evidence":
        return cls(
            codes,
            space.features(codes),
            log_ms=np.log(np.array([one.latency_ms for one in known], float)),
            latency_load=np.array([one.loads[0] if one.loads else np.nan for one in known]),
            other_load=np.array([max(one.loads[1:], default=0) for one in known], float),
            short=np.array([one.short_score for one in known], float),
            full=np.array([one.full_score for one in known], float),
            log_short_s=np.log(np.array([one.short_s for one in known], float)),
            fits=np.array([one.fits for one in known]),
            failed=np.array([one.failed for one in known]),
            in_training=np.array([one.in_training for one in known]),
            is_own=np.arange(len(known)) >= first_own,
        )

    @property
    def measured(self) -> Mask:
        return np.isfinite(self.log_ms)

    @property
    def scored(self) -> Mask:
        return np.isfinite(self.short)

    @property
    def finished(self) -> Mask:
        return np.isfinite(self.full)

    @functools.cached_property
    def likely_full(self) -> Array:
        """Each short score plus its likely rise. Larger networks tend to rise more."""
        both = self.scored & self.finished
        rises = (self.full - self.short)[both]
        if len(rises) < MIN_RISES_TO_FIT:
            return self.short + (np.median(rises) if len(rises) else 0)
        inputs = np.c_[self.short, self.log_ms]
        inputs = np.nan_to_num(inputs / (np.nanstd(inputs, axis=0) + 1e-9))
        return np.asarray(self.short + Ridge(alpha=0.5).fit(inputs[both], rises).predict(inputs))

    def training_cost(self, log_ms: Array) -> Array:
        """In seconds, as it has grown with latency; 1 where trainings are not timed."""
        timed = np.isfinite(self.log_short_s)
        if not timed.any():
            return np.ones_like(log_ms)
        growth = Ridge(alpha=0.1).fit(self.log_ms[timed, None], self.log_short_s[timed])
        return np.asarray(np.exp(growth.intercept_ + growth.coef_[0] * log_ms))

    def outcomes(self, scores: Array, rows: Mask) -> list[Outcome]:
        return list(zip(np.exp(self.log_ms[rows]), scores[rows], strict=True))
