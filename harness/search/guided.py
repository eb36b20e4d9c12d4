"""The default strategy: measure what may gain, train it briefly, and finish only the best."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from harness.search.evidence import Evidence
from harness.search.pareto import front_indices
from harness.search.promotion import Promoter, has_time_to_finish, promotions_due
from harness.search.proposal import Proposer
from harness.search.space import Point, Space
from harness.search.strategy import Candidate, Goal, Novelty
from harness.search.surrogate import single_threaded

SHORT_RUNG = 0.15
# Before the surrogates steer. A space's own starts tell more than random ones, and cost less.
FIRST_CANDIDATES, ENOUGH_STARTS = 16, 4
# Beyond those that are due, a candidate is finished if it should add this share of the volume.
WORTHWHILE_GAIN = 0.002


@dataclass(frozen=True)
class WarmStart:
    """Earlier runs: their best points, and whatever they found that still holds."""

    points: Sequence[Point] = ()
    evidence: Sequence[Candidate] = ()


class Guided:
    rungs: tuple[float, ...] = (SHORT_RUNG, 1.0)

    def __init__(self, space: Space, goal: Goal, seed: int, warm: WarmStart | None = None) -> None:
        self._space, self._seed, self._warm = space, seed, warm or WarmStart()
        self._novelty = Novelty(space)
        self._proposer, self._promoter = Proposer(space, goal), Promoter(space, goal)
        self._code_rows: list[list[int] | None] = []
        self._passed_over: set[int] = set()

    def propose(self, candidates: Sequence[Candidate]) -> Point | None:
        self._novelty.catch_up(candidates)
        rng = np.random.default_rng([self._seed, len(candidates)])
        point = self._novelty.first_new([*self._warm.points, *self._space.starts])
        measured = sum(one.latency_ms is not None for one in [*self._warm.evidence, *candidates])
        needed = ENOUGH_STARTS if len(self._space.starts) >= ENOUGH_STARTS else FIRST_CANDIDATES
        if point is None and measured >= needed:
            with single_threaded():
                ranked = self._proposer.best_first(self._evidence(candidates), rng)
                point = self._novelty.first_new(ranked)
        return point or self._novelty.any_new(rng)

    def pick(self, candidates: Sequence[Candidate], closing: bool) -> tuple[int, int] | None:
        scored = [one for one in candidates if one.short_score is not None]
        promoted = sum(one.full_score is not None or one.in_training for one in scored)
        untried = [
            i for i, c in enumerate(candidates) if c.awaits_training and c.short_score is None
        ]
        is_due = not closing and promoted < promotions_due(len(scored))
        may_gain = not untried if closing else has_time_to_finish(scored)
        if scored and (is_due or may_gain):
            with single_threaded():
                best = self._promoter.best(
                    self._evidence(candidates), 0 if is_due else WORTHWHILE_GAIN
                )
            if best is not None:
                return best - len(self._warm.evidence), 1
            self._passed_over = {i for i, c in enumerate(candidates) if c.short_score is not None}
        return (untried[0], 0) if untried else None

    def owed(self, candidates: Sequence[Candidate]) -> list[int]:
        tried = {
            index: (one.latency_ms or 0, one.short_score)
            for index, one in enumerate(candidates)
            if one.fits and one.short_score is not None
        }
        indices = list(tried)
        front = [indices[place] for place in front_indices(list(tried.values()))]
        unfinished = [index for index in front if candidates[index].full_score is None]
        return [index for index in unfinished if index not in self._passed_over]

    def _evidence(self, candidates: Sequence[Candidate]) -> Evidence:
        known = [*self._warm.evidence, *candidates]
        self._code_rows += [self._space.codes(one.point) for one in known[len(self._code_rows) :]]
        return Evidence.of(self._space, known, np.array(self._code_rows), len(self._warm.evidence))
