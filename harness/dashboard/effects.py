"""What each choice costs in latency and gains in score, with the other choices held equal."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import BayesianRidge

from harness.search.records import Trial

MIN_TRIALS = 4
# A parameter with more values than this is a range, and is shown in thirds.
MAX_VALUES = 8
Z_95 = 1.96


def effects(trials: Sequence[Trial], metric: str) -> dict[str, list[dict[str, Any]]]:
    """By variant, a row for each value against its parameter's first."""
    by_variant = defaultdict(list)
    for trial in trials:
        if trial.measurement and not trial.fault:
            by_variant[trial.variant].append(trial)
    return {variant: _rows(group, metric) for variant, group in by_variant.items()}


def _rows(trials: list[Trial], metric: str) -> list[dict[str, Any]]:
    choices = pd.DataFrame(trial.params for trial in trials).apply(_grouped)
    names, columns = [], []
    for key, column in choices.items():
        first, *others = column.cat.categories
        names += [{"key": key, "value": _text(one), "against": _text(first)} for one in others]
        columns += [column == one for one in others]
    if not columns:
        return []
    chosen = np.array(columns, float).T
    log_ms = np.log([trial.measurement.latency_ms for trial in trials if trial.measurement])
    # Scores compare only at one length of training, and most trials have the short one.
    has_short = any(trial.short for trial in trials)
    trained = [trial.short if has_short else trial.full for trial in trials]
    scores = np.array([one.val.values[metric] if one else np.nan for one in trained])
    costs, gains = _fitted(chosen, log_ms), _fitted(chosen, scores)
    return [
        name | {"logCost": cost, "gain": gain, "trials": int(count)}
        for name, cost, gain, count in zip(names, costs, gains, chosen.sum(axis=0), strict=True)
        if cost or gain
    ]


def _grouped(values: "pd.Series[Any]") -> "pd.Series[Any]":
    if values.nunique() > MAX_VALUES and pd.api.types.is_numeric_dtype(values):
        return pd.qcut(values, 3, duplicates="drop").cat.remove_unused_categories()
    return values.astype("category")


def _text(value: Any) -> str:
    if isinstance(value, pd.Interval):
        return f"{value.left:.3g} to {value.right:.3g}"
    return str(value).lower() if isinstance(value, bool | np.bool_) else str(value)


def _fitted(chosen: Any, targets: Any) -> list[tuple[float, float] | None]:
    """Each column's effect and its 95% margin; None where the trials say nothing of it."""
    known = np.isfinite(targets)
    chosen, targets = chosen[known], targets[known]
    if len(targets) < MIN_TRIALS or not np.ptp(targets):
        return [None] * chosen.shape[1]
    scale = targets.std()
    # A fixed, wide prior: a learnt one would shrink every effect to a sure zero on few trials.
    model = BayesianRidge(lambda_1=1e6, lambda_2=4e6, alpha_1=1, alpha_2=0.25)
    model.fit(chosen, targets / scale)
    margins = Z_95 * np.sqrt(np.diag(model.sigma_))
    return [
        (float(effect * scale), float(margin * scale)) if varies else None
        for effect, margin, varies in zip(model.coef_, margins, np.ptp(chosen, 0), strict=True)
    ]
