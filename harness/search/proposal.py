"""Which network to measure next: the one that should gain most for its training time."""

from collections.abc import Iterator

import numpy as np
from scipy import special

from harness.search.evidence import Evidence
from harness.search.pareto import Outcome
from harness.search.space import Codes, Point, Space
from harness.search.strategy import Goal
from harness.search.surrogate import Array, Surrogate, expected_gain

RANDOM_POOL, NEIGHBOUR_POOL = 20, 700
# A parent's score is within this many deviations of the best at its latency or less.
PARENT_MARGIN = 0.25
CLOSEST_PARENTS = 3
# Scores under this quantile are raised to it: how bad the bad are must not shape the model.
SCORE_CLIP_QUANTILE = 0.3
LATENCY_QUANTILES = special.ndtri((np.arange(3) + 0.5) / 3)
# Most surprises in a score are bad ones, which a normal doubt does not know.
SCORE_DOUBT = 0.7
# Near the front, latency buys more score than it does over all candidates.
SLOPE_WEIGHT = 1.4
# In log latency.
CROWD_WIDTH = 0.05
CROWD_POWER = 2
# The fast end has most to gain on paper, so this share of proposals ignores some of it.
SLOW_END_SHARE = 0.3
# A regression understates how sure a failure is.
FAILURE_WEIGHT = 10


class Proposer:
    def __init__(self, space: Space, goal: Goal) -> None:
        self._space, self._goal = space, goal
        self._score, self._latency, self._failure, self._load = (
            Surrogate(space.feature_kinds, turn) for turn in range(4)
        )
        self._aimed_log_ms: list[float] = []

    def best_first(self, known: Evidence, rng: np.random.Generator) -> Iterator[Point]:
        """The last point that is taken counts as proposed."""
        neighbours = self._space.mutate(rng, _parents(known), NEIGHBOUR_POOL)
        pool = np.unique(np.vstack([self._space.sample(rng, RANDOM_POOL), neighbours]), axis=0)
        features, measured = self._space.features(pool), known.measured
        self._latency.fit(known.features[measured], known.log_ms[measured])
        mean_log_ms, spread = self._latency.predict(features)
        log_ms = mean_log_ms[:, None] + spread[:, None] * LATENCY_QUANTILES
        promise = self._log_chance_to_fit(known, features, mean_log_ms, spread)
        gains = np.ones_like(log_ms)
        if (known.scored & known.fits).sum() > 1:
            gains = self._gains(known, features, log_ms, rng) / self._crowding(known, log_ms)
            gains /= known.training_cost(log_ms)
            promise += np.log(gains.sum(axis=1) * self._unfamiliarity(known, pool) + 1e-300)
        earlier = self._aimed_log_ms
        for index in np.argsort(-promise):
            self._aimed_log_ms = [*earlier, log_ms[index, gains[index].argmax()]]
            yield self._space.point(pool[index])

    def _log_chance_to_fit(
        self, known: Evidence, pool: Array, log_ms: Array, spread: Array
    ) -> Array:
        measured = known.measured
        # The budget holds for the tail, which lies some way above the median.
        log_limit_ms = np.nanmedian(known.log_ms - np.log(known.latency_load))
        chance = special.log_ndtr((log_limit_ms - log_ms) / spread)
        if known.other_load.max() > 0.5:
            self._load.fit(known.features[measured], known.other_load[measured])
            load, load_spread = self._load.predict(pool)
            chance += special.log_ndtr((1 - load) / load_spread)
        # Scores are clipped, so this is where the hopeless count.
        in_vain = known.failed | ((known.likely_full < self._goal.floor) & known.finished.any())
        if in_vain.any():
            self._failure.fit(known.features, in_vain.astype(float))
            chance += FAILURE_WEIGHT * np.log(1 - self._failure.mean(pool).clip(0, 0.99))
        return np.asarray(chance)

    def _gains(
        self, known: Evidence, pool: Array, log_ms: Array, rng: np.random.Generator
    ) -> Array:
        """For each member of the pool, at each latency that it may turn out to have."""
        scores, scored_log_ms = (
            _clipped(known.likely_full[known.scored]),
            known.log_ms[known.scored],
        )
        # What turns out faster than predicted tends to score lower than predicted.
        centred = scored_log_ms - scored_log_ms.mean()
        slope = SLOPE_WEIGHT * max(0, centred @ scores / (centred @ centred + 1e-9))
        self._score.fit(known.features[known.scored], scores - slope * scored_log_ms)
        level, deviation = self._score.predict(pool)

        front = known.outcomes(known.likely_full, known.scored & known.fits)
        fastest_ms = min(front)[0]
        front += self._under_way(known, slope)
        goal = Goal(self._goal.limit_ms, max(self._goal.floor, scores.min()))
        from_ms = 0.0
        if rng.random() < SLOW_END_SHARE:
            from_ms = fastest_ms + 0.9 * rng.random() * (goal.limit_ms - fastest_ms)
        latencies_ms, doubt = np.exp(log_ms).clip(min=from_ms), SCORE_DOUBT * deviation
        return expected_gain(
            front, goal, latencies_ms, level[:, None] + slope * log_ms, doubt[:, None]
        )

    def _under_way(self, known: Evidence, slope: float) -> list[Outcome]:
        """Believing in unfinished candidates keeps parallel workers off the same gap."""
        waiting = known.is_own & ~known.scored & (known.fits | ~(known.measured | known.failed))
        if not waiting.any():
            return []
        log_ms = self._latency.mean(known.features[waiting])
        scores = self._score.mean(known.features[waiting]) + slope * log_ms
        return list(zip(np.exp(log_ms), scores, strict=True))

    def _crowding(self, known: Evidence, log_ms: Array) -> Array:
        """Devices have latencies that no network has: aiming at one counts as well as a hit."""
        tried = np.r_[self._aimed_log_ms, known.log_ms[known.scored]]
        near = np.exp(-(((log_ms[..., None] - tried) / CROWD_WIDTH) ** 2) / 2).sum(axis=-1)
        return np.asarray((1 + near) ** CROWD_POWER)

    def _unfamiliarity(self, known: Evidence, pool: Codes) -> Array:
        """A value that never mattered may do so beside another: prefer pairs seldom scored."""
        seen, values = (self._space.one_hot(codes) for codes in (known.codes[known.scored], pool))
        rarity = 1 / (1 + seen.T @ seen) ** 2
        return np.asarray((values @ rarity * values).sum(axis=1) / values.sum(axis=1) ** 2)


def _clipped(scores: Array) -> Array:
    return scores.clip(min=np.quantile(scores, SCORE_CLIP_QUANTILE))


def _parents(known: Evidence) -> Codes:
    """Those near the front; while nothing fits, what comes closest."""
    rows = np.flatnonzero(known.fits & known.scored)
    if not len(rows):
        worst_load = np.maximum(known.latency_load, known.other_load)
        return known.codes[np.argsort(worst_load)[:CLOSEST_PARENTS]]
    rows = rows[np.argsort(known.log_ms[rows])]
    scores = _clipped(known.likely_full[rows])
    is_near = np.maximum.accumulate(scores) - scores <= PARENT_MARGIN * scores.std()
    return known.codes[rows].compress(is_near, axis=0)
