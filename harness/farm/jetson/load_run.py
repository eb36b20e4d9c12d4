"""A run of the engine beside the sensors. It is not the timed run, which nothing may disturb."""

import math
import statistics
from dataclasses import dataclass
from typing import Any

from harness.errors import DeviceFault
from harness.farm.faults import UnclearFault, with_log
from harness.farm.jetson.power_meter import PowerMeter
from harness.farm.jetson.power_mode import CLOCK_TOLERANCE
from harness.farm.jetson.sensors import LIVE_FILES, Sensors
from harness.farm.jetson.trtexec import LOAD_BEGINS, LOAD_ENDED, Trtexec
from harness.farm.link import Completed
from harness.farm.parsers.telemetry import Sample
from harness.farm.parsers.trtexec_log import parse_log
from harness.farm.records import BYTES_PER_MB

MIN_POWER_SAMPLES = 30
MIN_DURATION_S = 6
DURATION_MARGIN = 1.3
LONGEST_DURATION_S = 120
# The rails' readings lag behind the load, and the line that marks its end comes after it.
SKIPPED_HEAD, SKIPPED_TAIL = 0.25, 0.08


@dataclass(frozen=True)
class Load:
    latency_ms: float
    batch_period_ms: float
    sensors: list[Sensors]
    """The first was read before trtexec started."""
    samples: list[Sample]
    watts: list[float]
    source: str | None

    def throttling(self, pinned_hz: int | None, throttle_c: float) -> str | None:
        if (hottest_c := self._hottest_c) and hottest_c >= throttle_c:
            return f"it reached {hottest_c:.0f} C, and throttles at {throttle_c:g} C"
        slowest_hz = min(self._gpu_clocks_hz, default=None)
        if slowest_hz and pinned_hz and slowest_hz < pinned_hz * (1 - CLOCK_TOLERANCE):
            return f"its GPU fell from {pinned_hz / 1e6:.0f} to {slowest_hz / 1e6:.0f} MHz"
        return None

    def measurement_fields(self) -> dict[str, Any]:
        fields: dict[str, Any] = {"temperature_c": self._hottest_c}
        if clocks_hz := self._gpu_clocks_hz:
            fields["gpu_mhz"] = statistics.median(clocks_hz) / 1e6
        # The GPU shares the system's memory, and a process's own figures leave its part out.
        free = [size for reading in self.sensors if (size := reading.available_bytes)]
        if free and min(free) < free[0]:
            fields["peak_memory_mb"] = (free[0] - min(free)) / BYTES_PER_MB
        if self.watts:
            power_w = statistics.fmean(self.watts)
            fields |= {"power_w": power_w, "energy_mj": power_w * self.batch_period_ms}
            fields |= {"power_source": self.source, "power_samples": len(self.watts)}
            fields["power_trace_w"] = self.watts
        return fields

    @property
    def _hottest_c(self) -> float | None:
        readings = [reading.temperature_c for reading in self.sensors]
        readings += [sample.gpu_temp_c for sample in self.samples]
        return max(filter(None, readings), default=None)

    @property
    def _gpu_clocks_hz(self) -> list[float]:
        requested = [reading.gpu_hz("cur") for reading in self.sensors[1:]]
        counted = [sample.gpu_mhz * 1e6 for sample in self.samples if sample.gpu_mhz]
        return [*filter(None, requested), *counted]


def run_under_load(name: str, model: str, trtexec: Trtexec, meter: PowerMeter) -> Load:
    """Repeat the run for longer until it has MIN_POWER_SAMPLES, always from the same source."""
    if not (source := meter.source):
        return _run_once(name, model, trtexec, meter, MIN_DURATION_S)
    samples_per_s = (1 - SKIPPED_HEAD - SKIPPED_TAIL) / source.interval_s
    is_first_run = True
    while True:
        needed_s = math.ceil(DURATION_MARGIN * MIN_POWER_SAMPLES / samples_per_s)
        duration_s = min(max(needed_s, MIN_DURATION_S), LONGEST_DURATION_S)
        load = _run_once(name, model, trtexec, meter, duration_s)
        if len(load.watts) >= MIN_POWER_SAMPLES:
            return load
        # A source that is slow to start may miss the first run altogether.
        if duration_s == LONGEST_DURATION_S or not (load.watts or is_first_run):
            raise DeviceFault(
                f"{name}: {source.name} gave {len(load.watts)} power samples in {duration_s} s, "
                f"and {MIN_POWER_SAMPLES} are needed. Check it on the board, or select the other "
                "source with `fireharness device add --power-source`."
            )
        samples_per_s, is_first_run = (len(load.watts) or 10) / duration_s, False


def _run_once(name: str, model: str, trtexec: Trtexec, meter: PowerMeter, duration_s: int) -> Load:
    source = meter.source
    sampler = source.argv if source else None
    done = trtexec.infer(model, duration_s=duration_s, sampler=sampler, watch=LIVE_FILES)
    log = parse_log(done.output)
    latency_ms = log.median_ms("latency")
    if not latency_ms:
        message = f"{name}: trtexec passed but printed no summary. Reboot it."
        raise with_log(UnclearFault(message), done.output)
    samples = source.parse(_lines_under_load(done)) if source else []
    return Load(
        latency_ms=latency_ms,
        batch_period_ms=log.batch_period_ms or latency_ms,
        sensors=[Sensors(files) for files in done.watched],
        samples=samples,
        watts=meter.watts(samples),
        source=source.name if source else None,
    )


def _lines_under_load(done: Completed) -> str:
    if done.marks.keys() != {LOAD_BEGINS, LOAD_ENDED}:
        return ""
    start, end = done.marks[LOAD_BEGINS], done.marks[LOAD_ENDED]
    first, last = start + SKIPPED_HEAD * (end - start), end - SKIPPED_TAIL * (end - start)
    return "\n".join(line for at, line in done.samples if first <= at <= last)
