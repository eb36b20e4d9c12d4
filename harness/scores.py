"""How well a model did on one split, for any task. Metrics are stored by name."""

import statistics

from pydantic import BaseModel


class Scores(BaseModel, frozen=True):
    values: dict[str, float]
    # By metric, chosen on validation; None where no threshold was precise enough.
    thresholds: dict[str, float | None] = {}
    # 95% intervals and paired draws, from resampling scenes, or blocks of few scenes.
    intervals: dict[str, tuple[float, float]] = {}
    resamples: dict[str, list[float]] = {}
    counts: dict[str, int] = {}
    # Size in pixels -> (fires found, fires).
    found_by_size: dict[str, tuple[int, int]] = {}
    recall_precision: list[tuple[float, float]] = []

    def with_interval(self, metric: str) -> str:
        interval = self.intervals.get(metric)
        brackets = " [{:.3f}, {:.3f}]".format(*interval) if interval else ""
        return f"{self.values[metric]:.3f}{brackets}"

    def without_resamples(self) -> "Scores":
        return self.model_copy(update={"resamples": {}})

    def paired_error(self, other: "Scores", metric: str) -> float:
        """The standard error of the difference between two models on the same scenes."""
        pairs = zip(self.resamples.get(metric, []), other.resamples.get(metric, []), strict=False)
        differences = [ours - theirs for ours, theirs in pairs]
        return statistics.stdev(differences) if len(differences) > 1 else 0.0


class CurvePoint(BaseModel, frozen=True):
    """One point of a learning curve."""

    step: int
    pixels: int
    loss: float
    # AP on a fixed pool from validation. The pool is rich in fire, so this is no headline figure.
    pool_ap: float
