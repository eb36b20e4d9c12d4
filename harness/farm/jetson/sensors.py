"""Clocks, heat and memory, from files that any user may read."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import PurePosixPath

_GPU_NAMES = ("*.gv11b", "*.ga10b", "*.gp10b", "*.gpu", "gpu-gpc-*")
_CPU = "/sys/devices/system/cpu"
_ZONE = "/sys/class/thermal/thermal_zone*"
_CPU_CLOCKS = f"{_CPU}/cpu[0-9]*/cpufreq"
_OFFLINE_C = -40
# A mode's limit can be written slightly below its step: 670 MHz for an AGX Xavier's 675.75.
_STEP_MARGIN = 1.01


def _gpu(file: str) -> list[str]:
    return [f"/sys/class/devfreq/{name}/{file}" for name in _GPU_NAMES]


MIN_CLOCK_FILES = (*_gpu("min_freq"), f"{_CPU_CLOCKS}/scaling_min_freq")
CLOCK_FILES = (
    *MIN_CLOCK_FILES,
    *_gpu("max_freq"),
    *_gpu("available_frequencies"),
    f"{_CPU}/online",
    f"{_CPU}/cpu0/cpufreq/scaling_max_freq",
    f"{_CPU}/cpu0/cpufreq/cpuinfo_min_freq",
)
LIVE_FILES = (*_gpu("cur_freq"), f"{_ZONE}/type", f"{_ZONE}/temp", "/proc/meminfo")
# The first name is Orin's, and the second is Xavier's.
OVER_CURRENT_FILES = ("/sys/class/hwmon/*/oc?_event_cnt", "/sys/class/hwmon/*/oc?_irq_cnt")
TRIP_FILES = (f"{_ZONE}/type", f"{_ZONE}/trip_point_*_type", f"{_ZONE}/trip_point_*_temp")


@dataclass(frozen=True)
class Sensors:
    """One reading of some of the files above."""

    files: Mapping[str, str]

    def gpu_hz(self, which: str) -> int | None:
        """`which` is min, max or cur."""
        return min(self._numbers(*_gpu(f"{which}_freq")), default=None)

    @property
    def gpu_steps_hz(self) -> list[int]:
        texts = self._select(*_gpu("available_frequencies")).values()
        return sorted(map(int, re.findall(r"\d+", " ".join(texts))))

    def round_to_gpu_step(self, limit_hz: int) -> int:
        """Return the frequency that a limit allows, or the limit if the steps are unknown."""
        steps_hz = self.gpu_steps_hz or [limit_hz]
        allowed_hz = [step_hz for step_hz in steps_hz if step_hz <= limit_hz * _STEP_MARGIN]
        return max(allowed_hz, default=steps_hz[0])

    @property
    def gpu_limit_hz(self) -> int | None:
        """A kernel may show the limit as it was written, and not the step that results."""
        limit_hz = self.gpu_hz("max")
        return self.round_to_gpu_step(limit_hz) if limit_hz else None

    @property
    def gpu_pinned(self) -> bool:
        min_hz = self.gpu_hz("min")
        return min_hz is not None and self.round_to_gpu_step(min_hz) == self.gpu_limit_hz

    @property
    def lowest_clock_settings(self) -> dict[str, int]:
        """For each file of a minimum clock, the value that leaves the clock free."""
        cpu_khz = min(self._numbers(f"{_CPU_CLOCKS}/cpuinfo_min_freq"), default=0)
        settings = dict.fromkeys(self._select(f"{_CPU_CLOCKS}/scaling_min_freq"), cpu_khz)
        return settings | dict.fromkeys(self._select(*_gpu("min_freq")), self.round_to_gpu_step(0))

    @property
    def cpu_pinned(self) -> bool:
        limits = self._numbers(f"{_CPU}/cpu0/cpufreq/scaling_m??_freq")
        return len(limits) == 2 and limits[0] == limits[1]

    @property
    def cpus_online(self) -> int | None:
        ranges = re.findall(r"(\d+)(?:-(\d+))?", self.files.get(f"{_CPU}/online", ""))
        return sum(int(last or first) - int(first) + 1 for first, last in ranges) or None

    @property
    def temperature_c(self) -> float | None:
        """The hotter of the CPU and the GPU."""
        readings = self._numbers(*(f"{zone}/temp" for zone in self._processor_zones()))
        return max((milli / 1000 for milli in readings if milli > _OFFLINE_C * 1000), default=None)

    @property
    def passive_trips_c(self) -> list[float]:
        """Temperatures at which the kernel acts without a fan."""
        zones = self._processor_zones()
        trips = [
            path.removesuffix("type") + "temp"
            for path, kind in self.files.items()
            if kind.strip() == "passive" and PurePosixPath(path).parent in zones
        ]
        return [milli / 1000 for milli in self._numbers(*trips)]

    @property
    def over_current_events(self) -> int:
        return sum(self._numbers(*OVER_CURRENT_FILES))

    @property
    def available_bytes(self) -> int | None:
        """Includes nvmap's pool of freed GPU pages, from which an engine allocates first."""
        sizes_kb = dict(re.findall(r"(\w+): *(\d+) kB", self.files.get("/proc/meminfo", "")))
        if "MemAvailable" not in sizes_kb:
            return None
        return (int(sizes_kb["MemAvailable"]) + int(sizes_kb.get("NvMapMemFree", 0))) * 1024

    def _processor_zones(self) -> list[PurePosixPath]:
        return [
            PurePosixPath(path).parent
            for path, text in self.files.items()
            if path.endswith("/type") and text.lower().startswith(("cpu", "gpu"))
        ]

    def _select(self, *patterns: str) -> dict[str, str]:
        return {
            path: text
            for path, text in self.files.items()
            if any(fnmatch(path, pattern) for pattern in patterns)
        }

    def _numbers(self, *patterns: str) -> list[int]:
        texts = self._select(*patterns).values()
        return [int(text) for text in texts if re.fullmatch(r"-?\d+\s*", text)]
