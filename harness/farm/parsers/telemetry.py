"""Samples from tegrastats and from jtop."""

import ast
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from harness.farm.parsers.tegrastats_lines import join_wrapped_lines
from harness.farm.records import Record

# Each of these feeds the whole module, the other rails included.
INPUT_RAILS = ("VDD_IN", "POM_5V_IN", "VIN")
# Memory sizes that look like rails, an unconnected channel, and a rail inside VIN_SYS_5V0.
_NOT_RAILS = ("RAM", "SWAP", "IRAM", "NC")
_COUNTED_ELSEWHERE = ("VDDQ_VDD2_1V8AO",)
_OFFLINE_C = -256
_RAM = r"\bRAM \d+/\d+MB"
SUM = "sum"


class Sample(Record):
    rails_mw: dict[str, float]
    total_mw: float | None
    total_from: str | None
    """A rail's name, `sum`, or `jtop` where that gave a total and no name."""
    temperatures_c: dict[str, float]
    ram_used_mb: int | None = None
    gpu_load_pct: float | None = None
    gpu_mhz: float | None = None
    cpus_online: int | None = None
    mode_name: str | None = None
    clocks_pinned: bool | None = None

    @property
    def gpu_temp_c(self) -> float | None:
        return self.temperatures_c.get("gpu")

    @property
    def is_mislabelled(self) -> bool:
        return self.total_mw is not None and self.total_mw < max(self.rails_mw.values(), default=0)

    def module_mw(self, rails: Sequence[str]) -> float | None:
        """The module's power, given the rails that its profile says make it up."""
        if self.is_mislabelled:
            return None
        if rails and all(rail in self.rails_mw for rail in rails):
            return sum(self.rails_mw[rail] for rail in rails) or None
        return None if rails and self.total_from == SUM else self.total_mw or None


def parse_tegrastats(text: str) -> list[Sample]:
    """A sample runs from its RAM figure to the end of its line, or to the next one if pasted."""
    starts = re.split(rf"(?={_RAM})", join_wrapped_lines(text))[1:]
    return [_tegrastats_line(start.partition("\n")[0]) for start in starts]


def parse_jtop(text: str) -> list[Sample]:
    """Lines that print jtop's `power` or `stats`; `gpu` and `temperature` add to the last one."""
    samples: list[Sample] = []
    for line in text.splitlines():
        with suppress(ValueError, SyntaxError, LookupError, TypeError, AttributeError):
            value = ast.literal_eval(re.sub(r"datetime\.\w+\([^)]*\)", "None", line.strip()))
            if sample := _jtop_power(value):
                samples.append(sample)
            else:
                samples[-1] = samples[-1].model_copy(update=_jtop_details(value))
    return samples


def _first(pattern: str, line: str) -> str | None:
    found = re.search(pattern, line)
    return found[1] if found else None


def _tegrastats_line(line: str) -> Sample:
    # The first figure is the present one; what follows shows that it was not cut short.
    rails = re.findall(r"\b([A-Z]\w*) (\d+)(?:mW|/)", line)
    temperatures = re.findall(r"\b(\w+)@(-?\d+(?:\.\d+)?)C\b", line)
    cpus = _first(r"\bCPU \[([^]]*)]", line)
    return _sample(
        {name: float(mw) for name, mw in rails if name not in _NOT_RAILS},
        temperatures_c=_real_temperatures(dict(temperatures)),
        ram_used_mb=_first(r"RAM (\d+)", line),
        gpu_load_pct=_first(r"GR3D(?:_FREQ)? (\d+)%", line),
        gpu_mhz=_first(r"GR3D(?:_FREQ)? (?:\d+%)?@\[?(\d+)[],\s]", line),
        cpus_online=None if cpus is None else sum(cpu != "off" for cpu in cpus.split(",")),
    )


def _real_temperatures(readings: dict[str, Any]) -> dict[str, float]:
    """The PMIC's figure is a placeholder."""
    celsius = {name.lower(): float(value) for name, value in readings.items()}
    return {
        name: value for name, value in celsius.items() if name != "pmic" and value > _OFFLINE_C
    }


def _sample(rails_mw: dict[str, float], total_mw: float | None = None, **rest: object) -> Sample:
    total_from = next((rail for rail in INPUT_RAILS if rail in rails_mw), None)
    if total_from:
        total_mw = rails_mw[total_from]
    elif total_mw is not None:
        total_from = "jtop"
    elif rails_mw:
        total_from = SUM
        total_mw = sum(mw for rail, mw in rails_mw.items() if rail not in _COUNTED_ELSEWHERE)
    fields = {"rails_mw": rails_mw, "total_mw": total_mw, "total_from": total_from}
    return Sample.model_validate({"temperatures_c": {}, **fields, **rest})


def _jtop_power(value: Any) -> Sample | None:
    if isinstance(value, tuple):  # `power` up to jtop 4.1
        total, rails = value
        return _sample({name: rail["cur"] for name, rail in rails.items()}, total["cur"])
    if "rail" in value:
        total = value.get("tot", {})
        rails = value["rail"] | ({total["name"]: total} if "name" in total else {})
        return _sample({name: rail["power"] for name, rail in rails.items()}, total.get("power"))
    if "uptime" not in value:
        return None

    def prefixed(prefix: str) -> dict[str, Any]:
        return {k.removeprefix(prefix): v for k, v in value.items() if k.startswith(prefix)}

    rails = prefixed("Power ")
    return _sample(
        rails,
        rails.pop("TOT", value.get("power cur")),
        temperatures_c=_real_temperatures(prefixed("Temp ")),
        gpu_load_pct=value.get("GPU"),
        mode_name=value.get("nvp model"),
        clocks_pinned={"ON": True, "OFF": False}.get(value.get("jetson_clocks")),
    )


def _jtop_details(value: dict[str, Any]) -> dict[str, object]:
    first: dict[str, Any] = next(iter(value.values()), {})
    if "freq" in first:
        return {"gpu_mhz": first["freq"]["cur"] / 1000, "gpu_load_pct": first["status"]["load"]}
    return {"temperatures_c": _real_temperatures({k: v["temp"] for k, v in value.items()})}
