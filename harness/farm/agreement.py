"""Boards pool their work only while they agree on the reference model's latency."""

import statistics
import threading
from collections.abc import Iterable

from harness.errors import DeviceFault


class Agreement:
    def __init__(self, names: Iterable[str], tolerance: float) -> None:
        self._awaited = set(names)
        self._tolerance = tolerance
        self._latencies_ms: list[float] = []
        self._agreed_ms: float | None = None
        self._changed = threading.Condition()

    def check(self, name: str, latency_ms: float, patience_s: float) -> None:
        """The first boards wait for each other, and their median then stands for the farm."""
        with self._changed:
            if self._agreed_ms is None:
                self._latencies_ms.append(latency_ms)
                self.excuse(name)
                self._changed.wait_for(lambda: not self._awaited, patience_s)
            # Of two that differ the faster is right: heat and stray load only slow a board down.
            self._agreed_ms = self._agreed_ms or statistics.median_low(self._latencies_ms)
            self.excuse(*self._awaited)
        if abs(latency_ms / self._agreed_ms - 1) > self._tolerance:
            raise DeviceFault(
                f"{name}: runs the reference model in {latency_ms:.2f} ms and the farm in "
                f"{self._agreed_ms:.2f} ms, more than {self._tolerance:.0%} apart. "
                "Check its cooling, its power supply and what else runs on it."
            )

    def excuse(self, *names: str) -> None:
        with self._changed:
            self._awaited.difference_update(names)
            self._changed.notify_all()
