"""Judging a model's new builds against its recorded ones, and building until that is clear."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
from scipy import special

from harness.farm.records import RuntimeName
from harness.regression.records import (
    MIN_BUILDS,
    Build,
    Finding,
    ModelCheck,
    RecordedModel,
    Tolerances,
    Verdict,
)
from harness.regression.stability import (
    CPU_SLOWDOWN_BUILDS,
    get_values,
    is_calibrated,
    is_concentrated,
    is_explained_by_load,
    select_compared_builds,
)
from harness.search.budget import Budget

# A check looks at many figures several times, so a false alarm must be far rarer for each than
# the 1% that is promised for all. A missed regression has one figure to hide in.
WORSE_END, BETTER_END = 0.975, 0.999

# Aspects in which two boards of one module differ with the same software.
BOARD_DEPENDENT_ASPECTS = {"latency", "energy", "latency budget", "power budget"}

# Builds the models at those indices once each. A string is the reason that one failed.
BuildRound = Callable[[list[int]], Iterable[Build | str]]


def build_until_clear(
    models: Sequence[RecordedModel],
    build: BuildRound,
    budget: Budget,
    tolerances: Tolerances,
    max_builds: int,
    *,
    runtime: RuntimeName = "tensorrt",
    checks: list[ModelCheck] | None = None,
    after_build: Callable[[], None] = lambda: None,
    differs_only_in_board: Callable[[list[Build]], bool] = lambda _: False,
) -> list[ModelCheck]:
    """Build in rounds, so that a board's drift spreads over all models' builds.

    Args:
        checks: Results with earlier builds to continue from. They are updated in place.
        differs_only_in_board: Whether builds are from the same software on another board.
    """
    checks = checks or [ModelCheck(name=model.name) for model in models]

    def update_verdict(model: RecordedModel, check: ModelCheck) -> None:
        if check.failure:
            check.findings = [Finding(aspect="builds", verdict="regression", reason=check.failure)]
        elif len(check.builds) >= MIN_BUILDS:
            check.findings = list(
                _findings(model.builds, check.builds, budget, tolerances, runtime)
            )
            if differs_only_in_board(check.builds):
                check.findings = list(map(_attribute_to_board, check.findings))
        if check.findings:
            check.verdict = overall(finding.verdict for finding in check.findings)

    for model, check in zip(models, checks, strict=True):
        update_verdict(model, check)
    while pending := [
        index
        for index, check in enumerate(checks)
        if len(check.builds) < max_builds and _needs_build(check, runtime)
    ]:
        for index, result in zip(pending, build(pending), strict=True):
            if isinstance(result, str):
                checks[index].failure = result
            else:
                checks[index].builds.append(result)
            update_verdict(models[index], checks[index])
            after_build()
    return checks


def _needs_build(check: ModelCheck, runtime: RuntimeName) -> bool:
    if check.verdict == "inconclusive":
        # More builds narrow an interval, but do not supply a reading that the device lacks.
        unresolved = [finding for finding in check.findings if finding.verdict == "inconclusive"]
        return not check.findings or any(finding.interval for finding in unresolved)
    failed_aspects = {
        f.aspect for f in check.findings if f.verdict in ("regression", "board differs")
    }
    is_only_slower = bool(failed_aspects) and failed_aspects <= BOARD_DEPENDENT_ASPECTS
    return is_only_slower and runtime == "onnxruntime" and len(check.builds) < CPU_SLOWDOWN_BUILDS


def _attribute_to_board(finding: Finding) -> Finding:
    verdicts = {"regression": "board differs", "improved": "pass"}
    if finding.aspect not in BOARD_DEPENDENT_ASPECTS or finding.verdict not in verdicts:
        return finding
    reason = "measured on another board with the same software"
    return finding.model_copy(update={"verdict": verdicts[finding.verdict], "reason": reason})


def overall(verdicts: Iterable[Verdict]) -> Verdict:
    present = set(verdicts)
    worst_first: tuple[Verdict, ...] = ("regression", "board differs", "inconclusive", "improved")
    return next((verdict for verdict in worst_first if verdict in present), "pass")


def mean_interval(new: Sequence[float], old: Sequence[float]) -> tuple[float, float, float]:
    """The difference of means, and its Welch interval. A single old value counts as exact."""
    groups = [np.asarray(values) for values in (new, old) if len(values) > 1]
    variances = [(group.var(ddof=1) / len(group), len(group) - 1) for group in groups]
    difference, total = float(np.mean(new) - np.mean(old)), sum(v for v, _ in variances)
    if total < 1e-24:
        return difference, difference, difference
    freedom = total**2 / sum(variance**2 / count for variance, count in variances)
    below, above = special.stdtrit(freedom, [BETTER_END, WORSE_END]) * math.sqrt(total)
    return difference, difference - below, difference + above


def _findings(
    old: list[Build],
    new: list[Build],
    budget: Budget,
    tolerances: Tolerances,
    runtime: RuntimeName,
) -> Iterator[Finding]:
    stable_old, stable_new = select_compared_builds(old, new, runtime)

    def values(field: str) -> tuple[list[float], list[float]]:
        is_timed = field in ("latency_ms", "latency_p95_ms", "energy_mj", "power_w")
        before, after = (stable_old, stable_new) if is_timed else (old, new)
        return get_values(before, field), get_values(after, field)

    def timing(finding: Finding) -> Finding:
        if finding.verdict == "regression" and is_explained_by_load(old, new, runtime):
            reason = "most timings were disturbed; stop what else runs on the device"
            return finding.model_copy(update={"verdict": "inconclusive", "reason": reason})
        return finding

    yield Finding(aspect="builds", verdict="pass")
    latency = _relative("latency", "ms", *values("latency_ms"), tolerances.latency_pct)
    if excluded_count := len(new) - len(stable_new):
        reason = f"{excluded_count} of {len(new)} builds were excluded as disturbed"
        latency = latency.model_copy(update={"reason": reason})
    if (
        runtime == "onnxruntime"
        and not is_calibrated([*old, *new])
        and is_concentrated(stable_old)
    ):
        latency = _apply_fastest_build(latency, new, tolerances.latency_pct)
    yield timing(latency)
    yield _relative("energy", "mJ", *values("energy_mj"), tolerances.energy_pct)
    yield _relative("size", "MB", *values("size_mb"), tolerances.size_pct)
    if all(one.outputs_are_finite for one in new):
        errors_pct = ([100 * error for error in side] for side in values("output_error"))
        yield _outputs(*errors_pct, tolerance_pct=tolerances.output_pct)
    else:
        yield Finding(aspect="outputs", verdict="regression", reason="gives NaN or infinity")
    yield _ap(*values("ap"), tolerances.ap)
    yield timing(_limit("latency budget", "ms p95", *values("latency_p95_ms"), budget.budget_ms))
    yield _limit("size budget", "MB", *values("size_mb"), budget.max_mb)
    if budget.max_watts is not None:
        yield _limit("power budget", "W", *values("power_w"), budget.max_watts)
    if budget.max_memory_mb is not None:
        yield _limit("memory budget", "MB", *values("peak_memory_mb"), budget.max_memory_mb)


def _apply_fastest_build(latency: Finding, new: list[Build], tolerance_pct: float) -> Finding:
    """Load only slows a CPU, so its fastest build is an upper bound on the true latency."""
    if latency.verdict in ("pass", "improved") or not (latency.before and latency.interval):
        return latency
    fastest_ms = min(build.latency_ms for build in new)
    change = 100 * (fastest_ms / latency.before - 1)
    if change > tolerance_pct:
        return latency
    update = {"verdict": "pass", "after": fastest_ms, "change": change}
    reason = f"the fastest of {len(new)} builds; the others vary with the load"
    interval = min(latency.interval[0], change), change
    return latency.model_copy(update=update | {"interval": interval, "reason": reason})


def _verdict(low: float, high: float, tolerance: float) -> Verdict:
    if low > tolerance:
        return "regression"
    return "inconclusive" if high > tolerance else "improved" if high < -tolerance else "pass"


def _unknown(aspect: str, old: list[float]) -> Finding:
    """What was measured then and cannot be now must not pass."""
    if len(old) > 1:
        return Finding(
            aspect=aspect, verdict="inconclusive", reason="this device gives no reading"
        )
    return Finding(aspect=aspect, verdict="not checked", reason="not recorded")


def _percent_change(new: list[float], old: list[float]) -> list[float]:
    return [
        100 * math.expm1(end) for end in mean_interval(np.log(new).tolist(), np.log(old).tolist())
    ]


def _finding(
    aspect: str, old: list[float], new: list[float], ends: Sequence[float], **more: str
) -> Finding:
    means = {"before": float(np.mean(old)), "after": float(np.mean(new))}
    figures = {"change": ends[0], "interval": (ends[1], ends[2])}
    return Finding.model_validate({"aspect": aspect} | means | figures | more)


def _relative(
    aspect: str, unit: str, old: list[float], new: list[float], tolerance_pct: float
) -> Finding:
    if min(len(old), len(new)) < 2:
        return _unknown(aspect, old)
    _, low, high = ends = _percent_change(new, old)
    return _finding(aspect, old, new, ends, unit=unit, verdict=_verdict(low, high, tolerance_pct))


def _outputs(old: list[float], new: list[float], *, tolerance_pct: float) -> Finding:
    if min(len(old), len(new)) < 2:
        return _unknown("outputs", old)
    _, low, high = ends = mean_interval(new, old)
    verdict = _verdict(low, high, tolerance_pct)
    return _finding("outputs", old, new, ends, unit="% off", verdict=verdict)


def _ap(old: list[float], new: list[float], tolerance: float) -> Finding:
    if min(len(old), len(new)) < 2:
        return Finding(aspect="AP", verdict="not checked", reason="no labelled tiles")
    loss, low, high = mean_interval([-ap for ap in new], [-ap for ap in old])
    verdict = _verdict(low, high, tolerance)
    return _finding("AP", old, new, (-loss, -high, -low), change_unit="", verdict=verdict)


def _limit(aspect: str, unit: str, old: list[float], new: list[float], limit: float) -> Finding:
    if min(len(old), len(new)) < 2:
        return _unknown(aspect, old)
    _, low, high = ends = _percent_change(new, [limit])
    verdict: Verdict = "pass" if high <= 0 else _verdict(low, high, 0)
    reason = f"against the limit of {limit:g}"
    if verdict != "pass" and np.mean(old) > limit:
        verdict, reason = "not checked", f"was over {limit:g} when recorded"
    elif verdict == "inconclusive" and _percent_change(old, [limit])[2] > 0:
        verdict, reason = "not checked", f"was within noise of {limit:g} when recorded"
    return _finding(aspect, old, new, ends, unit=unit, verdict=verdict, reason=reason)
