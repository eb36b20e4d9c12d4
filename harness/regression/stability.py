"""Separating the builds whose timing was disturbed from the others."""

import math
import statistics
from collections.abc import Iterable, Sequence

from harness.farm.records import RuntimeName
from harness.regression.records import MIN_BUILDS, Build

# An outlier is slower than the median by both of these. Load and heat never speed a build up.
OUTLIER_DEVIATIONS = 4
MIN_OUTLIER_SLOWDOWN = 0.05
# Slow builds that are more frequent than this are part of the model's distribution.
MAX_OUTLIER_FRACTION = 1 / 3
# Where the baseline has none, slow builds may be the regression, so a check excludes fewer.
MAX_NEW_OUTLIER_FRACTION = 1 / 8
# A CPU's build takes a second, so one burst of load can slow several in a row.
CPU_SLOWDOWN_BUILDS = 16
MAD_TO_STD = 1.4826


def select_stable_builds(builds: Sequence[Build], runtime: RuntimeName) -> list[Build]:
    """Return the builds whose timing was not disturbed; never fewer than MIN_BUILDS."""
    steady = _select_steady(builds)
    if is_calibrated(builds):
        return _select_calibrated(steady, builds)
    if runtime == "onnxruntime":
        return _select_fastest(steady)
    return _exclude_outliers(steady, 0, MAX_OUTLIER_FRACTION)


def select_compared_builds(
    old: Sequence[Build], new: Sequence[Build], runtime: RuntimeName
) -> tuple[list[Build], list[Build]]:
    """Return the stable builds of a baseline and of a check."""
    if is_calibrated([*old, *new]):
        return select_stable_builds(old, runtime), _select_calibrated(_select_steady(new), old)
    if runtime == "onnxruntime":
        return _select_fastest(_select_steady(old)), _select_fastest(_select_steady(new))
    stable_old = select_stable_builds(old, runtime)
    has_outliers = len(stable_old) < len(_select_steady(old))
    max_fraction = MAX_OUTLIER_FRACTION if has_outliers else MAX_NEW_OUTLIER_FRACTION
    # A check's first few builds may underestimate the spread.
    min_log_std = compute_log_std(get_values(stable_old, "latency_ms"))
    return stable_old, _exclude_outliers(_select_steady(new), min_log_std, max_fraction)


def is_explained_by_load(old: Sequence[Build], new: Sequence[Build], runtime: RuntimeName) -> bool:
    """Return True if other work on the device may be why the `new` builds are slower."""
    if 2 * sum(build.steady for build in new) <= len(new):
        return True
    if is_calibrated([*old, *new]):
        return False
    stable_new = select_stable_builds(new, runtime)
    if runtime == "onnxruntime":
        stable_new = _select_fastest(_select_steady(new))
    stable_ms = get_values(stable_new, "latency_ms")
    equally_slow_count = sum(build.latency_ms >= min(stable_ms) for build in old)
    if runtime == "onnxruntime" and equally_slow_count >= CPU_SLOWDOWN_BUILDS:
        return True
    return equally_slow_count > 0 and 2 * len(stable_ms) <= len(new)


def is_calibrated(builds: Sequence[Build]) -> bool:
    """Return True if all builds timed the same calibration workload on the same machine."""
    return all(
        build.calibration_ms
        and build.calibration_ms.keys() == (builds[0].calibration_ms or {}).keys()
        and build.is_from_same_board(builds[0])
        for build in builds
    )


def _select_calibrated(builds: list[Build], reference: Sequence[Build]) -> list[Build]:
    """Scale latencies to the machine's median speed during `reference`, and exclude outliers.

    Load may slow the workload more than the model, so an outlier can be on either side.
    """

    def get_calibration_ms(build: Build) -> float:
        return sum((build.calibration_ms or {}).values())

    reference_ms = statistics.median(map(get_calibration_ms, reference))
    scaled = [
        build.model_copy(
            update={
                field: getattr(build, field) * reference_ms / get_calibration_ms(build)
                for field in ("latency_ms", "latency_p95_ms")
            }
        )
        for build in builds
    ]
    return _exclude_outliers(scaled, 0, MAX_OUTLIER_FRACTION, is_two_sided=True)


def is_concentrated(stable_builds: Sequence[Build]) -> bool:
    """Return False if too few builds were undisturbed for their mean to be the true latency."""
    latencies_ms = get_values(stable_builds, "latency_ms")
    return max(latencies_ms) <= min(latencies_ms) * (1 + MIN_OUTLIER_SLOWDOWN) ** 2


def _select_steady(builds: Sequence[Build]) -> list[Build]:
    steady = [build for build in builds if build.steady]
    return steady if len(steady) >= MIN_BUILDS else list(builds)


def _select_fastest(builds: list[Build]) -> list[Build]:
    """ONNX Runtime runs the same kernels in every build, so any slower one was disturbed."""
    fastest_ms = sorted(get_values(builds, "latency_ms"))[:MIN_BUILDS]
    limit_ms = fastest_ms[-1] * (1 + MIN_OUTLIER_SLOWDOWN)
    return [build for build in builds if build.latency_ms <= limit_ms]


def _exclude_outliers(
    builds: list[Build], min_log_std: float, max_fraction: float, is_two_sided: bool = False
) -> list[Build]:
    """Builds differ for reasons other than load, so only rare, extreme ones are excluded."""
    if len(builds) <= MIN_BUILDS:
        return builds
    logs = [math.log(build.latency_ms) for build in builds]
    median = statistics.median(logs)
    std = max(MAD_TO_STD * statistics.median(abs(log - median) for log in logs), min_log_std)
    limit = max(OUTLIER_DEVIATIONS * std, math.log1p(MIN_OUTLIER_SLOWDOWN))
    distances = [abs(log - median) if is_two_sided else log - median for log in logs]
    inliers = [
        build for build, distance in zip(builds, distances, strict=True) if distance <= limit
    ]
    is_rare = len(builds) - len(inliers) <= max_fraction * len(builds)
    return inliers if is_rare and len(inliers) >= MIN_BUILDS else builds


def get_values(builds: Iterable[Build], field: str) -> list[float]:
    return [value for build in builds if (value := getattr(build, field)) is not None]


def compute_log_std(values: Sequence[float]) -> float:
    logs = list(map(math.log, values))
    mean = statistics.fmean(logs)
    return math.sqrt(sum((log - mean) ** 2 for log in logs) / max(len(logs) - 1, 1))
