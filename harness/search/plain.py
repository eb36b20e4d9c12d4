"""Optuna's own samplers and the grid. Every candidate that fits is trained in full."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import optuna
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

from harness.search.space import VARIANT, Dimension, Point, Space
from harness.search.strategy import Candidate, Goal, Novelty
from harness.search.study import DIRECTIONS, as_optuna_trial

MAX_REPEATS = 30


def optuna_sampler(name: str, seed: int) -> optuna.samplers.BaseSampler:
    with warnings.catch_warnings(action="ignore"):
        if name == "tpe":
            return optuna.samplers.TPESampler(seed=seed, multivariate=True)
        if name == "nsga2":
            return optuna.samplers.NSGAIISampler(seed=seed, population_size=20)
        return optuna.samplers.GPSampler(seed=seed)


class Grid:
    rungs: tuple[float, ...] = (1.0,)

    def __init__(self, space: Space) -> None:
        self._space, self._novelty, self._grid = space, Novelty(space), space.grid()

    def propose(self, candidates: Sequence[Candidate]) -> Point | None:
        self._novelty.catch_up(candidates)
        return self._novelty.first_new(self._grid)

    def pick(self, candidates: Sequence[Candidate], closing: bool) -> tuple[int, int] | None:
        return next(((index, 0) for index in self.owed(candidates)), None)

    def owed(self, candidates: Sequence[Candidate]) -> list[int]:
        return [index for index, one in enumerate(candidates) if one.awaits_training]


class Plain(Grid):
    def __init__(self, space: Space, goal: Goal, sampler: str, seed: int, resumed_at: int) -> None:
        super().__init__(space)
        self._goal = goal
        # Optuna stores no sampler state: the same seed would replay the same first trials.
        self._rng = np.random.default_rng([seed, resumed_at])
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._study = optuna.create_study(
            directions=DIRECTIONS, sampler=optuna_sampler(sampler, int(self._rng.integers(2**31)))
        )
        self._asked: dict[int, optuna.Trial] = {}
        self._told: set[int] = set()

    def propose(self, candidates: Sequence[Candidate]) -> Point | None:
        self._novelty.catch_up(candidates)
        for index, candidate in enumerate(candidates):
            if index not in self._told and self._tell(self._asked.get(index), candidate):
                self._told.add(index)
        if start := self._novelty.first_new(self._space.starts):
            return start
        for _ in range(MAX_REPEATS):
            trial = self._study.ask()
            point = self._suggest(trial)
            if self._novelty.first_new([point]):
                self._asked[len(candidates)] = trial
                return point
            # A repeat is answered from what is known, and costs nothing.
            twin = self._novelty.indices.get(self._space.identity(point))
            known = Candidate(point, failed=True) if twin is None else candidates[twin]
            if not self._tell(trial, known):
                self._study.tell(trial, state=optuna.trial.TrialState.FAIL)
        return self._novelty.any_new(self._rng)

    def _tell(self, trial: optuna.Trial | None, candidate: Candidate) -> bool:
        """False while the candidate is unfinished."""
        is_unmeasured = candidate.latency_ms is None and not candidate.failed
        if is_unmeasured or (candidate.fits and candidate.full_score is None):
            return False
        # Told as infeasible, since the samplers never see failed trials and would repeat them.
        score = self._goal.floor if candidate.full_score is None else candidate.full_score
        values = [score, candidate.latency_ms or self._goal.limit_ms]
        overrun = {"budget": 10.0 if candidate.failed else max(candidate.loads) - 1}
        if trial is None:
            self._study.add_trial(as_optuna_trial(self._space, candidate.point, values, overrun))
        else:
            trial.set_constraint("budget", overrun["budget"])
            self._study.tell(trial, values)
        return True

    def _suggest(self, trial: optuna.Trial) -> Point:
        variants = self._space.variants
        variant = trial.suggest_categorical(VARIANT, variants) if variants[1:] else variants[0]
        active = self._space.active(variant)
        return Point(variant, {one.key: _suggest_value(trial, one) for one in active})


def _suggest_value(trial: optuna.Trial, dimension: Dimension) -> Any:
    match dimension.distribution:
        case _ if len(dimension.values) == 1:
            return dimension.values[0]
        case CategoricalDistribution(choices=choices):
            return trial.suggest_categorical(dimension.name, choices)
        case IntDistribution(low=low, high=high, log=log):
            return trial.suggest_int(dimension.name, low, high, log=log)
        case FloatDistribution() as span:
            return trial.suggest_float(dimension.name, span.low, span.high, log=span.log)
