"""The self-test's results, and the criterion of each check."""

from collections.abc import Mapping
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from harness.farm.records import Findings, Measurement, Record, Setup

# A tile's largest error may be this many logits, plus this fraction of its range of logits.
PARITY_ABSOLUTE_TOLERANCE = 0.05
PARITY_RELATIVE_TOLERANCE = 0.02
# The reference model keeps the GPU busy, so a smaller rise means that the readings lag or stick.
MIN_LOADED_POWER_RATIO = 1.1


class Check(Record):
    name: str
    result: Literal["pass", "fail", "skip"]
    detail: str


class SelftestReport(Record):
    setup: Setup | None = None
    found: Findings | None = None
    checks: tuple[Check, ...] = ()
    measurements: dict[str, Measurement] = Field(default_factory=dict)

    @property
    def has_passed(self) -> bool:
        return all(check.result != "fail" for check in self.checks)


def make_check(name: str, has_passed: bool, detail: str) -> Check:
    return Check(name=name, result="pass" if has_passed else "fail", detail=detail)


def check_build(name: str, measurement: Measurement) -> Check:
    file_kind = "engine" if measurement.setup.runtime == "tensorrt" else "ONNX file"
    detail = (
        f"{measurement.latency_ms:.2f} ms; {file_kind} {measurement.size_mb:.3f} MB, "
        f"weights {measurement.weight_mb:.3f} MB"
    )
    return make_check(name, True, ". ".join([detail, *measurement.caveats]))


def check_parity(name: str, actual: NDArray[np.float32], expected: NDArray[np.float32]) -> Check:
    if actual.shape != expected.shape:
        return make_check(
            name, False, f"the output has shape {actual.shape}, not {expected.shape}"
        )
    if count := np.count_nonzero(~np.isfinite(actual)):
        return make_check(name, False, f"{count} outputs are NaN or infinite on the hottest input")
    actual, expected = (array.reshape(len(array), -1) for array in (actual, expected))
    errors = np.abs(actual - expected).max(axis=1)
    limits = PARITY_ABSOLUTE_TOLERANCE + PARITY_RELATIVE_TOLERANCE * np.ptp(expected, axis=1)
    index = np.argmax(errors / limits)
    detail = f"largest error {errors[index]:.3f} logits, limit {limits[index]:.3f}"
    return make_check(name, bool(errors[index] <= limits[index]), detail)


def check_repeatability(name: str, first: Measurement, last: Measurement, limit: float) -> Check:
    change = abs(last.latency_ms / first.latency_ms - 1)
    detail = (
        f"{first.latency_ms:.2f} and {last.latency_ms:.2f} ms: {change:.1%} apart, "
        f"limit {limit:.0%}"
    )
    return make_check(name, change <= limit, detail)


def check_power(name: str, measurement: Measurement) -> Check:
    loaded_w, idle_w = measurement.power_w, measurement.idle_power_w
    if loaded_w is None:
        return Check(name=name, result="skip", detail="the device gives no power readings")
    if idle_w is None:
        return make_check(name, False, f"{measurement.power_source} gave no idle reading")
    detail = f"{loaded_w:.2f} W loaded, {idle_w:.2f} W idle, from {measurement.power_source}"
    return make_check(name, loaded_w >= MIN_LOADED_POWER_RATIO * idle_w, detail)


def check_readings(name: str, measurement: Measurement) -> Check:
    """Without the temperature and the clock, throttling would go unnoticed."""
    if measurement.setup.runtime != "tensorrt":
        return Check(name=name, result="skip", detail="only a Jetson has them")
    fields = ("gpu_compute_ms", "layers", "temperature_c", "gpu_mhz", "peak_memory_mb")
    if missing := [field for field in fields if not getattr(measurement, field)]:
        return make_check(name, False, f"no value for {', '.join(missing)}")
    detail = (
        f"GPU time {measurement.gpu_compute_ms:.2f} of {measurement.latency_ms:.2f} ms, "
        f"{measurement.gpu_mhz:.0f} MHz, {measurement.temperature_c:.0f} C, "
        f"{measurement.peak_memory_mb:.0f} MB of memory"
    )
    return make_check(name, (measurement.gpu_compute_ms or 0) < measurement.latency_ms, detail)


def check_restored(
    name: str, before: Mapping[str, str], after: Mapping[str, str], failures: list[str]
) -> Check:
    if not before:
        return Check(name=name, result="skip", detail="this runtime changes no setting")
    changes = [
        f"{key} was {before.get(key)} and is {after.get(key)}"
        for key in {**before, **after}
        if before.get(key) != after.get(key)
    ]
    detail = " ".join(failures) or "; ".join(changes) or f"{after['power mode']}, as before"
    return make_check(name, not (changes or failures), detail)
