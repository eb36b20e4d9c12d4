"""The queue of models that wait for a board."""

import threading
from collections.abc import Iterable
from concurrent.futures import CancelledError, Future
from dataclasses import dataclass, field
from pathlib import Path

from harness.errors import DeviceFault
from harness.farm.records import Reading
from harness.farm.runtime import Order


@dataclass(eq=False)
class Job:
    order: Order
    log_dir: Path | None
    future: Future[Reading] = field(default_factory=Future)
    failed_on: set[str] = field(default_factory=set)
    unclear_faults: int = 0
    lost_links: int = 0

    def start(self) -> bool:
        """False if its owner has cancelled it."""
        return self.future.running() or self.future.set_running_or_notify_cancel()


class JobQueue:
    """A board is ready, recovering or set aside. Jobs fail once every board is set aside."""

    def __init__(self, names: Iterable[str]) -> None:
        self.closed = threading.Event()
        self._names = set(names)
        self._ready: set[str] = set()
        self._set_aside: dict[str, str] = {}
        self._waiting: list[Job] = []
        self._changed = threading.Condition()

    def put(self, job: Job) -> None:
        with self._changed:
            # Work that was interrupted has waited longest.
            self._waiting.insert(0 if job.failed_on else len(self._waiting), job)
        self._settle()

    def wait_for_work(self, name: str, timeout_s: float) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self.closed.is_set() or self._next(name), timeout_s)
            return self._next(name) is not None

    def claim(self, name: str) -> Job | None:
        with self._changed:
            while job := self._next(name):
                self._waiting.remove(job)
                if job.start():
                    return job
        return None

    def mark_ready(self, name: str) -> None:
        with self._changed:
            self._ready.add(name)
            self._set_aside.pop(name, None)

    def mark_recovering(self, name: str) -> None:
        with self._changed:
            self._ready.discard(name)
            self._changed.notify_all()

    def set_aside(self, name: str, reason: str) -> bool:
        """Whether that is news."""
        with self._changed:
            is_news = name not in self._set_aside
            self._ready.discard(name)
            self._set_aside[name] = reason
        self._settle()
        return is_news

    def states(self) -> dict[str, str]:
        with self._changed:
            states = {name: "ready" if name in self._ready else "away" for name in self._names}
            return states | {name: f"set aside. {why}" for name, why in self._set_aside.items()}

    def close(self) -> None:
        self.closed.set()
        self._settle()

    def _next(self, name: str) -> Job | None:
        """A job returns to a board that failed it only if no other board can take it."""
        for job in self._waiting:
            if name not in job.failed_on or self._ready <= job.failed_on:
                return job
        return None

    def _settle(self) -> None:
        with self._changed:
            self._changed.notify_all()
            if not self.closed.is_set() and self._names - self._set_aside.keys():
                return
            hopeless, self._waiting = self._waiting, []
            reasons = " ".join(self._set_aside.values())
        for job in hopeless:
            if self.closed.is_set():
                job.future.cancel()
            if job.start():
                job.future.set_exception(
                    CancelledError()
                    if self.closed.is_set()
                    else DeviceFault(f"No device is left. {reasons} Then run the command again.")
                )
