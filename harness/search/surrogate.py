"""Predictions that steer the search. They are never shown as results."""

import functools
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel
from threadpoolctl import ThreadpoolController

from harness.search.pareto import Outcome, staircase
from harness.search.strategy import Goal

Array = NDArray[np.float64]

# Tuning the kernel is the slow part: it is done now and then, briefly, and on a sample.
RETUNE_GROWTH = 1.15
TUNING_POINTS = 100
TUNING_EVALUATIONS = 20
# Past this many points the fits are slow too, so surrogates take turns to be tuned.
TURNS_FROM_POINTS = 500
LENGTH_SCALE = 1.0
LOG_PRIOR_SPREAD = 1.5

# Matrices this small run many times slower on several threads when a core is busy.
single_threaded = functools.partial(ThreadpoolController().limit, limits=1, user_api="blas")


class Surrogate:
    """A Gaussian process that keeps its kernel between fits. A kind of feature has one scale."""

    def __init__(self, feature_kinds: Sequence[int], turn: int = 0) -> None:
        """With many points, a tuning that falls due waits for `turn` fits."""
        self._kernel = ConstantKernel(1.0, (0.05, 50)) * Matern(
            np.full(len(feature_kinds), LENGTH_SCALE), (0.2, 100), nu=2.5
        ) + WhiteKernel(0.02, (1e-4, 1))
        # In the order of the kernel's parameters: its height, the scales, and the noise.
        _, self._free, self._copies = np.unique(
            [-1, *feature_kinds, -2], return_index=True, return_inverse=True
        )
        self._prior = self._kernel.theta[self._free]
        self._tuned_at, self._turn, self._fits_while_due = 0, turn, 0
        self._process: Any = None
        self._scale = 1.0

    def fit(self, features: Array, targets: Array) -> "Surrogate":
        self._fits_while_due += len(targets) > max(5, RETUNE_GROWTH * self._tuned_at)
        if self._fits_while_due > (self._turn if len(targets) > TURNS_FROM_POINTS else 0):
            sample = np.random.default_rng(0).permutation(len(targets))[:TUNING_POINTS]
            self._kernel = self._fitted(features[sample], targets[sample], self._tune).kernel_
            self._tuned_at, self._fits_while_due = len(targets), 0
        self._process, self._scale = self._fitted(features, targets, _keep), float(targets.std())
        return self

    def mean(self, features: Array) -> Array:
        return np.asarray(self._process.predict(features))

    def predict(self, features: Array, with_noise: bool = False) -> tuple[Array, Array]:
        mean, deviation = self._process.predict(features, return_std=True)
        noise = 0 if with_noise else self._kernel.k2.noise_level * self._scale**2
        return mean, np.sqrt(np.maximum(deviation**2 - noise, 1e-18))

    def _fitted(self, features: Array, targets: Array, optimiser: Any) -> Any:
        process = GaussianProcessRegressor(self._kernel, optimizer=optimiser, normalize_y=True)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return process.fit(features, targets)

    def _tune(self, misfit: Any, start: Array, bounds: Array) -> tuple[Array, float]:
        """With a prior, since a few points would otherwise declare most parameters irrelevant."""

        def penalised(free: Array) -> tuple[float, Array]:
            value, gradient = misfit(free[self._copies])
            drift = (free - self._prior) / LOG_PRIOR_SPREAD
            gradient = np.bincount(self._copies, gradient) + drift / LOG_PRIOR_SPREAD
            return value + drift @ drift / 2, gradient

        best = optimize.minimize(
            penalised,
            start[self._free],
            jac=True,
            bounds=bounds[self._free],
            options={"maxfun": TUNING_EVALUATIONS},
        )
        return best.x[self._copies], best.fun


def _keep(misfit: Any, start: Array, bounds: Array) -> tuple[Array, float]:
    """With no optimiser at all, scikit-learn factorises twice, for a likelihood nobody reads."""
    return start, 0.0


def expected_gain(
    front: list[Outcome], goal: Goal, latencies_ms: Array, score: Array, deviation: Array
) -> Array:
    """The hypervolume that each candidate is expected to add, its score being normal."""
    steps = staircase(front, goal.limit_ms, goal.floor)
    edges = np.array([0, *(latency for latency, _ in steps), goal.limit_ms])
    heights = np.array([goal.floor, *(height for _, height in steps)])
    widths = (edges[1:] - np.maximum(edges[:-1], latencies_ms[..., None])).clip(min=0)
    z = (score[..., None] - heights) / deviation[..., None]
    rise = deviation[..., None] * (z * special.ndtr(z) + np.exp(-z * z / 2) / np.sqrt(2 * np.pi))
    return np.asarray((widths * rise).sum(axis=-1))
