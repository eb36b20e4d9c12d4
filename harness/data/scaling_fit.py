"""Choosing a data set's scaling method, and fitting its fixed statistics."""

from collections.abc import Sequence

import numpy as np

from harness.data import scene_checks
from harness.data.scaling import Scaling, pool_statistics
from harness.data.scene_summary import SceneSummary
from harness.errors import InputError

MIN_SCENES_FOR_CALIBRATION = 20


def fit_scaling(
    scaling: Scaling, training: Sequence[SceneSummary], summaries: Sequence[SceneSummary]
) -> Scaling:
    """`summaries` of all splits choose the method; only `training` gives the statistics."""
    method = scaling.method
    calibrated = [summary for summary in training if summary.kind == "calibrated"]
    if method == "auto" and calibrated:
        is_mixed = any(summary.kind != "calibrated" for summary in summaries)
        method, training = "mixed" if is_mixed else "dataset", calibrated
    elif method == "auto":
        method = "dataset" if _have_common_calibration(training, summaries) else "robust"
    if method in ("scene", "robust") or not training:
        return Scaling(method="scene" if method == "scene" else "robust")
    statistics = pool_statistics([summary.quantiles for summary in training])
    fixed = scaling.fixed * len(statistics) if len(scaling.fixed) == 1 else scaling.fixed
    if fixed and len(fixed) != len(statistics):
        raise InputError(
            f"--scaling has {len(fixed)} OFFSET:SCALE pairs, and the scenes have "
            f"{len(statistics)} bands. Give one pair for each band."
        )
    return Scaling(
        method="mixed" if method == "mixed" else "fixed",
        fixed=fixed or statistics,
        limit=scaling.limit,
        training_statistics=statistics,
    )


def _have_common_calibration(
    training: Sequence[SceneSummary], summaries: Sequence[SceneSummary]
) -> bool:
    """Return True if scenes without a declared unit appear to share one gain and offset.

    Their medians then differ by no more than the values within a typical scene do.
    """
    if len(training) < MIN_SCENES_FOR_CALIBRATION or len({s.kind for s in summaries}) > 1:
        return False
    quantiles = np.array([summary.quantiles[0] for summary in training])
    low, high = np.percentile(np.median(quantiles, axis=1), [10, 90])
    statistics = pool_statistics([summary.quantiles for summary in training])
    return bool(high - low <= np.median(np.ptp(quantiles, axis=1))) and not any(
        scene_checks.is_out_of_range(summary.quantiles, statistics) for summary in summaries
    )
