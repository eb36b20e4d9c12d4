"""One device: a transport, the agent at its far end, and a runtime."""

import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from harness.errors import HarnessError
from harness.farm.link import Link
from harness.farm.records import Findings, Problem, Reading, Setup
from harness.farm.registry import LOCAL, DeviceEntry, Registry
from harness.farm.runtime import Order, Runtime
from harness.farm.transport import LocalTransport, Transport

CONNECT_TIMEOUT_S = 15
LEASE_POLL_S = 0.5

# Called with a host and its key's fingerprint; returns whether to trust the key.
ConfirmKey = Callable[[str, str], bool]


class Board:
    """Connects when made. All but `take_lease`, `hang_up` and `close` need the lease.

    `on_restore_failure` is called if the mode or clocks could not be restored, which happens when
    a lease is taken or given up.
    """

    def __init__(
        self,
        name: str,
        entry: DeviceEntry,
        registry: Registry,
        *,
        on_restore_failure: Callable[[Problem], None],
        timeout_s: float = CONNECT_TIMEOUT_S,
        confirm_key: ConfirmKey | None = None,
        link_type: type[Link] = Link,
    ) -> None:
        self.name, self.entry = name, entry
        self.host_keys: dict[str, str] = {}
        self._settings = registry.settings
        self._on_restore_failure = on_restore_failure
        self._runtime: Runtime | None = None
        self._survey: tuple[Findings, list[Problem]] | None = None
        transport = self._connect(registry.path.parent, timeout_s, confirm_key)
        self.link = link_type(name, transport, self._settings.link_timeout_s)

    def _connect(self, folder: Path, timeout_s: float, confirm: ConfirmKey | None) -> Transport:
        if self.name == LOCAL:
            return LocalTransport()
        from harness.farm.ssh import SshTransport

        transport = SshTransport(self.name, self.entry, folder, timeout_s, confirm)
        self.host_keys = transport.host_keys
        return transport

    def take_lease(self, wait_s: float = LEASE_POLL_S) -> str | None:
        """None once the lease is ours, or else who has it."""
        holder = f"fireharness on {socket.gethostname()}"
        answer = self.link.call("take_lease", holder=holder, wait_s=wait_s)
        self._report_restore_failure(answer["restore"])
        held_by: str | None = answer["held_by"]
        return held_by

    def wait_for_lease(self, say: Callable[[str], None], wanted: Callable[[], bool]) -> bool:
        """Whether we got it before it was no longer `wanted`."""
        polls = 0
        while holder := self.take_lease():
            polls += 1
            if polls == 10:
                say(f"{self.name} is in use by {holder}; waiting for a turn.")
            if not wanted():
                return False
        return True

    def is_awaited(self) -> bool:
        return bool(self.link.call("lease_is_awaited")["awaited"])

    @contextmanager
    def releasing(self) -> Iterator[None]:
        """Afterwards, restore the board and give up the lease or our place in the queue."""
        try:
            yield
        except HarnessError:
            with suppress(HarnessError):
                self.release_lease()
            raise
        self.release_lease()

    def release_lease(self) -> None:
        self._report_restore_failure(self.link.call("release_lease")["restore"])

    def _report_restore_failure(self, result: dict[str, Any] | None) -> None:
        if result and result["failures"]:
            cause = f"Its power mode or clocks were not restored: {'; '.join(result['failures'])}."
            fix = result["fix"] or "Set its mode with `sudo nvpmodel -m`, and reboot it."
            self._on_restore_failure(Problem(cause=cause, fix=fix, blocking=False))

    @property
    def runtime(self) -> Runtime:
        if self._runtime is None:
            if self.entry.runtime == "onnxruntime":
                from harness.farm.ort_runtime import OrtRuntime

                self._runtime = OrtRuntime(self.link, self.entry, self._settings)
            else:
                from harness.farm.jetson.tensorrt_runtime import TensorRtRuntime

                self._runtime = TensorRtRuntime(self.link, self.entry, self._settings)
        return self._runtime

    @property
    def setup(self) -> Setup:
        return self.runtime.setup

    def survey(self) -> tuple[Findings, list[Problem]]:
        self._survey = self._survey or self.runtime.survey()
        return self._survey

    def measure(self, order: Order) -> Reading:
        return self.runtime.measure(order)

    def hang_up(self) -> None:
        self.link.hang_up()

    def close(self) -> None:
        self.link.close()
