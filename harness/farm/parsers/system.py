"""/etc/nv_tegra_release, nvpmodel and jetson_clocks."""

import re

from pydantic import Field

from harness.farm.records import Record

_JETPACKS = {
    "32.4.3": "4.4", "32.4.4": "4.4.1", "32.5.0": "4.5", "32.5.1": "4.5.1", "32.5.2": "4.5.1",
    "32.6.1": "4.6", "32.7.1": "4.6.1", "32.7.2": "4.6.2", "32.7.3": "4.6.3", "32.7.4": "4.6.4",
    "32.7.5": "4.6.5", "32.7.6": "4.6.6",
    "35.1.0": "5.0.2", "35.2.1": "5.1", "35.3.1": "5.1.1", "35.4.1": "5.1.2", "35.5.0": "5.1.3",
    "35.6.0": "5.1.4", "35.6.1": "5.1.5", "35.6.2": "5.1.5", "35.6.3": "5.1.5", "35.6.4": "5.1.6",
    "36.3.0": "6.0", "36.4.0": "6.1", "36.4.2": "6.1", "36.4.3": "6.2", "36.4.4": "6.2.1",
    "36.4.7": "6.2.1", "36.5.0": "6.2.2",
    "38.2.0": "7.0", "38.2.1": "7.0", "38.2.2": "7.0", "38.4.0": "7.1", "39.2.0": "7.2",
}  # fmt: skip


class PowerMode(Record):
    id: int
    name: str
    cpus: int | None = None
    gpu_max_hz: int | None = None
    """None where the mode sets no limit, or the text does not give it."""
    emc_max_hz: int | None = None
    gating_masks: dict[str, str] = Field(default_factory=dict)
    """Which parts of the GPU are powered off, such as TPC_PG_MASK."""


class Clocks(Record):
    gpu_min_hz: int
    gpu_max_hz: int
    gpu_current_hz: int
    memory_pinned: bool | None
    memory_hz: int | None
    mode_name: str | None

    @property
    def gpu_pinned(self) -> bool:
        return self.gpu_min_hz == self.gpu_max_hz


def parse_l4t(release: str) -> str | None:
    found = re.search(r"\bR(\d+) \(release\), REVISION: (\d+)(?:\.(\d+))?", release)
    return f"{found[1]}.{found[2]}.{found[3] or 0}" if found else None


def jetpack_of(l4t: str | None) -> str | None:
    return _JETPACKS.get(l4t or "")


def parse_modes(text: str) -> list[PowerMode]:
    """From /etc/nvpmodel.conf or `nvpmodel -p --verbose`."""
    uncommented = re.sub(r"#.*", "", text)
    _, *parts = re.split(r"POWER_MODEL:? +ID=(\d+) +NAME=([^\s>]+)", uncommented)
    return [
        PowerMode(
            id=int(number),
            name=name,
            cpus=len(re.findall(r"CPU_ONLINE +CORE_\d+ +1\b", body)) or None,
            gpu_max_hz=_integer(r"\bGPU +MAX_FREQ +(\d+)", body),
            emc_max_hz=_integer(r"\bEMC +MAX_FREQ +(\d+)", body),
            gating_masks=dict(re.findall(r"\b(\w+_PG_MASK) +(\w+)", body)),
        )
        for number, name, body in zip(parts[::3], parts[1::3], parts[2::3], strict=True)
    ]


def parse_default_mode_id(conf: str) -> int | None:
    return _integer(r"(?m)^\s*< *PM_CONFIG +DEFAULT=(\d+)", conf)


def parse_current_mode(query: str) -> PowerMode | None:
    """From `nvpmodel -q`, with or without --verbose. Errors may come before the id."""
    found = re.search(r"NV Power Mode: *(\S+)\s*\n(?:NVPM .*\n)*\s*(\d+)\s*$", query, re.MULTILINE)
    if not found:
        return None
    return PowerMode(
        id=int(found[2]),
        name=found[1],
        gpu_max_hz=_integer(r"PARAM GPU: ARG MAX_FREQ.*REAL_VAL: (\d+)", query),
        emc_max_hz=_integer(r"PARAM EMC: ARG MAX_FREQ.*REAL_VAL: (\d+)", query),
    )


def parse_clocks(shown: str) -> Clocks | None:
    """From `jetson_clocks --show`."""
    gpu = re.search(r"\bGPU MinFreq=(\d+) MaxFreq=(\d+) CurrentFreq=(\d+)", shown)
    if not gpu:
        return None
    override = _integer(r"\bEMC .*FreqOverride=(\d)", shown)
    mode = re.search(r"NV Power Mode: *(\S+)", shown)
    return Clocks(
        gpu_min_hz=int(gpu[1]),
        gpu_max_hz=int(gpu[2]),
        gpu_current_hz=int(gpu[3]),
        memory_pinned=None if override is None else bool(override),
        memory_hz=_integer(r"\bEMC .*CurrentFreq=(\d+)", shown),
        mode_name=mode[1] if mode else None,
    )


def parse_stored_clocks(stored: str) -> dict[str, int | None] | None:
    """From the file that `jetson_clocks --store` writes."""
    entries = re.findall(r"(?m)^/sys/\S+:\d+\s*$", stored)
    gpu_min_hz = _integer(r"/devfreq/[^/]+/min_freq:(\d+)", stored)
    return {"entries": len(entries), "gpu_min_hz": gpu_min_hz} if entries else None


def _integer(pattern: str, text: str) -> int | None:
    found = re.search(pattern, text)
    return int(found[1]) if found else None
