"""TensorRT in FP16 on a Jetson, in a verified power mode."""

import statistics
import time
from functools import cached_property
from typing import TYPE_CHECKING, Any

from harness.errors import DeviceFault, ModelFault
from harness.farm.faults import UnclearFault
from harness.farm.jetson.load_run import run_under_load
from harness.farm.jetson.power_meter import PowerMeter
from harness.farm.jetson.power_mode import PowerControl
from harness.farm.jetson.profiles import read_profile
from harness.farm.jetson.sensors import (
    CLOCK_FILES,
    LIVE_FILES,
    OVER_CURRENT_FILES,
    TRIP_FILES,
    Sensors,
)
from harness.farm.jetson.tactic_sources import is_switch_supported
from harness.farm.jetson.trtexec import ENGINE, MODEL, Trtexec
from harness.farm.link import Link
from harness.farm.parsers.system import jetpack_of, parse_l4t
from harness.farm.parsers.trtexec_failure import skipped_kernels
from harness.farm.records import (
    BYTES_PER_MB,
    WORKSPACE_NOTE,
    Findings,
    Measurement,
    Problem,
    Reading,
    Setup,
)
from harness.farm.registry import DeviceEntry, Settings
from harness.farm.runtime import Order
from harness.storage import atomic_path, value_digest

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from harness.farm.graph import Graph

TOOLS = ("trtexec", "nvpmodel", "jetson_clocks", "tegrastats", "sudo")
TIMING_ATTEMPTS = 3
MIN_FREE_DISK_BYTES = 200 * BYTES_PER_MB
IDLE_READING_LASTS_S = 600
# Lower passive trip points only switch fan tables or raise alerts.
LOWEST_THROTTLE_TRIP_C = 80
WARM_MARGIN_C = 10
WORKSPACE_LOG_TEXT = "Some tactics do not have sufficient workspace"


class TensorRtRuntime:
    def __init__(self, link: Link, entry: DeviceEntry, settings: Settings) -> None:
        self._link, self._settings = link, settings
        self._tools = link.call("which", tools=TOOLS)
        self._trtexec = Trtexec(link, self._tools["trtexec"], settings)
        self._profile = read_profile(link)
        self._requested_power_source = entry.power_source
        self._tactic_switches = [
            switch
            for switch in self._profile.tactic_sources
            if is_switch_supported(switch, self._trtexec.release)
        ]
        self._power = PowerControl(link, self._tools, self._profile, entry.power_mode)
        self._idle_w: float | None = None
        self._idle_until = float("-inf")
        self.setup = Setup(
            module=self._profile.module,
            l4t=parse_l4t("".join(link.read("/etc/nv_tegra_release").values())),
            runtime="tensorrt",
            runtime_version=self._trtexec.version,
            precision="FP16",
            power_mode=self._power.mode.name,
            clocks=self._power.clocks_label,
            tactic_sources=",".join(self._tactic_switches) or None,
        )

    def survey(self) -> tuple[Findings, list[Problem]]:
        source = self._meter.source
        found = Findings(
            python=self._link.host.python_version,
            jetpack=jetpack_of(self.setup.l4t),
            power_modes=tuple(mode.name for mode in self._power.modes),
            rails=self._meter.rails,
            power_source=source.name if source else None,
            sudo=self._power.has_sudo,
        )
        others = [self._disk_problem(0), self._rails_problem(), self._find_tactic_problem()]
        others += self._comfort_problems()
        return found, [*self._power.problems(), *filter(None, others)]

    def read_state(self) -> dict[str, str]:
        self._power.wait_until_booted()
        return self._power.read_state()

    def measure(self, order: Order) -> Reading:
        link, graph = self._link, order.graph
        if problem := self._disk_problem(len(graph.data)):
            raise DeviceFault(f"{link.name}: {problem}")
        # Before the build too, because TensorRT picks its kernels by timing them.
        self._power.pin()
        if time.monotonic() > self._idle_until:
            self._idle_w = self._meter.idle_w()
            self._idle_until = time.monotonic() + IDLE_READING_LASTS_S
        built = self._build(order)
        timed = self._time_steadily(graph.name)
        self._power.verify()
        measurement = Measurement(
            device=link.name,
            setup=self.setup,
            input_shape=graph.feeds[0].shape,
            layers=tuple(self._trtexec.profile(graph.name)),
            idle_power_w=self._idle_w,
            **built,
            **timed,
        )
        outputs = None if order.batches is None else self.compute(graph, order.batches)
        if order.keep_engine:
            engine = link.get(ENGINE)
            with atomic_path(order.keep_engine) as draft:
                draft.write_bytes(engine)
        return Reading(measurement, outputs)

    def _build(self, order: Order) -> dict[str, Any]:
        from harness.farm.jetson.graph_fit import adapt_norms, refuse_misread, to_fp16
        from harness.farm.weights import compute_weight_bytes

        link, trtexec, workspace_mib = self._link, self._trtexec, self._profile.workspace_mib
        graph = adapt_norms(order.graph, trtexec.release)
        refuse_misread(graph, trtexec.release)
        link.put(MODEL, to_fp16(graph) if trtexec.needs_fp16_graph else graph.data)
        trtexec.set_input_values(graph)
        link.put(ENGINE, b"")  # So that an earlier engine can never pass for this one.
        cache = None
        if order.timing_cache and trtexec.has_timing_cache:
            cache = f"{value_digest([self.setup.model_dump(), workspace_mib])}.timing"
            link.call("fetch_kept", name=cache)
        start = time.monotonic()
        try:
            log = trtexec.build(graph.name, workspace_mib, self.setup.tactic_sources, cache)
        except UnclearFault:
            link.call("drop_kept")  # A damaged timing cache may be the cause.
            raise
        build_s = time.monotonic() - start
        if cache:
            link.call("keep", name=cache)
        return {
            "build_s": build_s,
            "size_bytes": link.call("size", name=ENGINE)["size_bytes"],
            "weight_bytes": compute_weight_bytes(order.graph, as_fp16=True),
            "workspace_mib": workspace_mib,
            "notes": _extract_build_notes(log),
        }

    def _time_steadily(self, model: str) -> dict[str, Any]:
        from harness.farm.latency import latency_fields, unsteadiness

        link = self._link
        pinned_hz = Sensors(link.read(*CLOCK_FILES)).gpu_limit_hz
        for attempt in range(TIMING_ATTEMPTS):
            link.pause(attempt * self._settings.cool_down_s)
            event_count = self._count_over_current_events()
            latencies_ms, gpu_times_ms = self._trtexec.time(model)
            load = run_under_load(link.name, model, self._trtexec, self._meter)
            throttled = load.throttling(pinned_hz, self._throttle_c)
            # Hardware throttling by over-current does not show in the GPU's requested clock.
            if self._count_over_current_events() > event_count:
                throttled = "it drew too much current"
            unsteady = unsteadiness(latencies_ms, load.latency_ms)
            if not (throttled or unsteady):
                gpu = {"gpu_compute_ms": statistics.median(gpu_times_ms)}
                return latency_fields(latencies_ms) | gpu | load.measurement_fields()
        if throttled:
            raise DeviceFault(
                f"{link.name}: is throttled even after cooling down: {throttled}. "
                "Check its fan and its power supply."
            )
        raise DeviceFault(
            f"{link.name}: timing stays unsteady: {unsteady}. Stop what else runs on it."
        )

    def load(self, graph: "Graph", engine: bytes | None) -> None:
        self._power.pin()
        if engine:
            self._link.put(ENGINE, engine)
        else:
            self._build(Order(graph))

    def compute(self, graph: "Graph", batches: "NDArray[np.generic]") -> "NDArray[np.float32]":
        import numpy as np

        outputs = []
        for batch in batches:
            shape, values = self._trtexec.compute(
                graph.name, graph.feeds[0].name, batch.tobytes(), graph.output_name
            )
            if not shape:
                raise ModelFault(f"{graph.name}: its first output has no batch axis. Add one.")
            outputs.append(np.array(values, dtype=np.float32).reshape(shape))
        return np.concatenate(outputs)

    @cached_property
    def _meter(self) -> PowerMeter:
        return PowerMeter(self._link, self._tools, self._profile, self._requested_power_source)

    @cached_property
    def _throttle_c(self) -> float:
        trips_c = Sensors(self._link.read(*TRIP_FILES)).passive_trips_c
        real = [trip for trip in trips_c if trip >= LOWEST_THROTTLE_TRIP_C]
        return min(real, default=self._profile.throttle_c)

    def _count_over_current_events(self) -> int:
        return Sensors(self._link.read(*OVER_CURRENT_FILES)).over_current_events

    def _find_tactic_problem(self) -> Problem | None:
        omitted = sorted(set(self._profile.tactic_sources) - set(self._tactic_switches))
        if not omitted:
            return None
        return Problem(
            cause=f"TensorRT {self._trtexec.version} has no switch for the tactic source "
            f"{', '.join(omitted)}, so builds are made without it.",
            fix="Remove it from tactic_sources in the board profile, or use another JetPack.",
            blocking=False,
        )

    def _disk_problem(self, model_bytes: int) -> Problem | None:
        free_bytes = self._link.call("free_disk")["free_bytes"]
        needed_bytes = MIN_FREE_DISK_BYTES + 4 * model_bytes
        if free_bytes >= needed_bytes:
            return None
        return Problem(
            cause=f"The disk is full: /var/tmp has {free_bytes // BYTES_PER_MB} MB free.",
            fix=f"Free at least {needed_bytes // BYTES_PER_MB} MB.",
        )

    def _rails_problem(self) -> Problem | None:
        if self._meter.source:
            return None
        cause = "It shows no power rails, so power is unknown and --max-watts cannot be used."
        fix = "Check that `sudo tegrastats` prints them."
        if self._meter.is_mislabelled:
            cause = "Its input rail reads less than a part of it, so power is unknown."
            fix = "Mend the rails' labels in the carrier board's device tree."
        elif source := self._requested_power_source:
            output = self._meter.last_output_line[-200:] or "nothing"
            cause = f"Its power source {source} gives no readings; it printed: {output}"
            fix = f"Repair {source} on the board, or add the device again without --power-source."
            return Problem(cause=f"{cause.rstrip('.')}.", fix=fix)
        elif not self._power.has_sudo:
            fix = f"Some releases show them to root alone. {self._power.sudoers_fix}"
        return Problem(cause=cause, fix=fix, blocking=False)

    def _comfort_problems(self) -> list[Problem]:
        sensors, problems = Sensors(self._link.read(*LIVE_FILES)), []
        if (now_c := sensors.temperature_c) and now_c > self._throttle_c - WARM_MARGIN_C:
            cause = f"It is at {now_c:.0f} C at rest, and throttles at {self._throttle_c:g} C."
            problems.append(Problem(cause=cause, fix="Check its fan.", blocking=False))
        if (free := sensors.available_bytes) and free < self._profile.workspace_mib * 2**21:
            cause = (
                f"Only {free // BYTES_PER_MB} MB of memory is free, so builds may skip kernels."
            )
            fix = "Stop the desktop with `sudo systemctl isolate multi-user.target`."
            problems.append(Problem(cause=cause, fix=fix, blocking=False))
        return problems


def _extract_build_notes(log: str) -> list[str]:
    """A lack of free memory varies from build to build, whereas the workspace limit repeats."""
    if note := skipped_kernels(log.replace(WORKSPACE_LOG_TEXT, "")):
        return [note]
    return [WORKSPACE_NOTE] if WORKSPACE_LOG_TEXT in log else []
