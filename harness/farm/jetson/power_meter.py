"""The source of a board's power readings: tegrastats, or jtop where that shows no rails."""

import statistics
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from harness.farm.jetson.power_mode import as_root
from harness.farm.jetson.profiles import Profile
from harness.farm.link import Link
from harness.farm.parsers.telemetry import Sample, parse_jtop, parse_tegrastats
from harness.farm.records import PowerSourceName
from harness.farm.transport import agent_source

TEGRASTATS_INTERVAL_S = 0.1
# jtop's client stops for good if its service is late, as it is at any shorter interval.
JTOP_INTERVAL_S = 0.5
IDLE_SAMPLES = 5
SOURCE_TIMEOUT_S = 20


@dataclass(frozen=True)
class Source:
    name: PowerSourceName
    argv: list[str]
    interval_s: float
    parse: Callable[[str], list[Sample]]


class PowerMeter:
    """Selects the first source that gives the module's power, and never changes it afterwards."""

    def __init__(
        self,
        link: Link,
        tools: Mapping[str, str | None],
        profile: Profile,
        requested_source: PowerSourceName | None,
    ) -> None:
        self._link, self._rails = link, profile.power_rails
        self.source: Source | None = None
        self.rails: tuple[str, ...] = ()
        self.is_mislabelled = False
        self.last_output_line = ""
        for source in _list_sources(link, tools):
            if requested_source not in (None, source.name):
                continue
            samples = self._read_samples(source, 1)
            if self.watts(samples):
                self.source, self.rails = source, tuple(samples[0].rails_mw)
                break
            # Every source reads the same rails, and an old jtop would hide their labels.
            if any(sample.is_mislabelled for sample in samples):
                self.is_mislabelled = True
                break

    def watts(self, samples: list[Sample]) -> list[float]:
        return [mw / 1000 for sample in samples if (mw := sample.module_mw(self._rails))]

    def idle_w(self) -> float | None:
        readings = self.watts(self._read_samples(self.source, IDLE_SAMPLES)) if self.source else []
        return statistics.median(readings) if readings else None

    def _read_samples(self, source: Source, count: int) -> list[Sample]:
        # One line more, since a warning may come first.
        done = self._link.run(source.argv, SOURCE_TIMEOUT_S, max_lines=count + 1)
        self.last_output_line = done.output.strip().rpartition("\n")[2]
        return source.parse(done.output)


def _list_sources(link: Link, tools: Mapping[str, str | None]) -> Iterator[Source]:
    if tegrastats := tools["tegrastats"]:
        argv = [tegrastats, "--interval", str(round(TEGRASTATS_INTERVAL_S * 1000))]
        # Some releases show the rails to root alone.
        if tools["sudo"] and not link.host.is_root:
            root_argv = as_root(link, *argv)
            yield Source("tegrastats", root_argv, TEGRASTATS_INTERVAL_S, parse_tegrastats)
        yield Source("tegrastats", argv, TEGRASTATS_INTERVAL_S, parse_tegrastats)
    argv = [link.host.python, "-c", agent_source("jtop_sampler"), str(JTOP_INTERVAL_S)]
    yield Source("jtop", argv, JTOP_INTERVAL_S, parse_jtop)
