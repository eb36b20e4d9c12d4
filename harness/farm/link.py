"""The workstation's end of the conversation with an agent. Every call has a deadline."""

import json
import queue
import re
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from harness.errors import DeviceFault, InputError
from harness.farm.agent import wire
from harness.farm.faults import LinkLost
from harness.farm.transport import Transport, agent_source
from harness.storage import value_digest

AGENT_MODULES = ("wire", "lease", "commands", "requests", "main")
CALL_TIMEOUT_S = 180
TOOL_TIMEOUT_S = 60
TRANSFER_TIMEOUT_S = 1800
RESTORE_WAIT_S = 30
SERIAL_NUMBER_FILE = "/proc/device-tree/serial-number"
MACHINE_ID_FILE = "/etc/machine-id"
L4T_RELEASE_FILE = "/etc/nv_tegra_release"
_PYTHON_ERROR = re.compile(r"python|traceback|not found|no such file|denied", re.IGNORECASE)


@dataclass(frozen=True)
class Host:
    python: str
    python_version: str
    user: str
    is_root: bool
    machine_id: str
    architecture: str
    cpus: int
    work_dir: str


@dataclass(frozen=True)
class Completed:
    output: str
    status: int | None
    """None if the command was stopped, as at its deadline."""
    marks: dict[str, float]
    samples: list[tuple[float, str]]
    watched: list[dict[str, str]]


class Link:
    """For one thread, though any may call `hang_up`."""

    def __init__(self, name: str, transport: Transport, link_timeout_s: float) -> None:
        self.name = name
        self._transport = transport
        self._link_timeout_s = link_timeout_s
        self._outbox: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._inbox: queue.SimpleQueue[wire.Message | None] = queue.SimpleQueue()
        self._greeted, self._ended = threading.Event(), threading.Event()
        self._heard_at = time.monotonic()
        self._broken = False
        self._login_output = ""
        sources = [("agent", "")] + [(f"agent.{m}", agent_source(m)) for m in AGENT_MODULES]
        self._outbox.put(json.dumps([sources, link_timeout_s]).encode() + b"\n")
        for task in (self._write, self._read):
            threading.Thread(target=task, name=f"link {name}", daemon=True).start()
        try:
            self._await_greeting()
            self.host = Host(**self.call("hello"))
            self.hardware_id = self._read_hardware_id()
        except BaseException:
            self._broken = True
            self.close()
            raise

    def call(self, request: str, **arguments: object) -> dict[str, Any]:
        return self._exchange(request, arguments, CALL_TIMEOUT_S)[0]

    def read(self, *patterns: str) -> dict[str, str]:
        return self.call("read", patterns=patterns)

    def put(self, name: str, data: bytes) -> None:
        self._exchange("put", {"name": name}, TRANSFER_TIMEOUT_S, data)

    def get(self, name: str) -> bytes:
        """Moves the file here from the working folder."""
        return self._exchange("get", {"name": name}, TRANSFER_TIMEOUT_S)[1]

    def run(
        self,
        argv: Sequence[str],
        timeout_s: float = TOOL_TIMEOUT_S,
        *,
        max_lines: int | None = None,
        marks: Sequence[str] = (),
        sampler: Sequence[str] | None = None,
        watch: Sequence[str] = (),
    ) -> Completed:
        """Run a command in the working folder. No shell sees its arguments."""
        arguments = {"argv": argv, "timeout_s": timeout_s, "max_lines": max_lines}
        arguments |= {"marks": marks, "sampler": sampler, "watch": watch}
        fields, output = self._exchange("run", arguments, timeout_s + CALL_TIMEOUT_S)
        return Completed(output.decode(errors="replace"), **fields)

    def pause(self, duration_s: float) -> None:
        if self._ended.wait(duration_s):
            raise self._lost("the connection ended")

    @property
    def is_up(self) -> bool:
        return not (self._broken or self._ended.is_set())

    def hang_up(self) -> None:
        """The agent stops what it is doing, restores the board and ends."""
        self._outbox.put(None)

    def close(self) -> None:
        self.hang_up()
        if not self._broken:
            self._ended.wait(RESTORE_WAIT_S)
        self._transport.close()

    def _read_hardware_id(self) -> str | None:
        """Return a digest that identifies the machine across reboots, or None if it has none."""
        # Not through `call`, whose answers a subclass may record: the identifier is private.
        patterns = [SERIAL_NUMBER_FILE, MACHINE_ID_FILE, L4T_RELEASE_FILE]
        contents, _ = self._exchange("read", {"patterns": patterns}, CALL_TIMEOUT_S)
        # Flashing a Jetson changes its machine ID, and cloning its image copies it.
        path = SERIAL_NUMBER_FILE if L4T_RELEASE_FILE in contents else MACHINE_ID_FILE
        identifier: str = contents.get(path, "").strip("\0 \n")
        return value_digest(["fireharness", identifier]) if identifier.strip("0") else None

    def _await_greeting(self) -> None:
        if not self._greeted.wait(self._link_timeout_s):
            raise LinkLost(
                f"{self.name}: the login succeeded, but Python did not start within "
                f"{self._link_timeout_s:g} s. Check that no login script there waits for input."
            )
        if not self._ended.is_set():
            return
        if (error_output := self._transport.read_error_output()) is None:
            raise self._lost("the connection ended")
        lines = (error_output.strip() or self._login_output.strip() or "no output").splitlines()
        advice = "Check that the account's shell and login scripts let `ssh HOST true` succeed."
        if _PYTHON_ERROR.search(error_output):
            advice = (
                "It needs Python 3.6 or newer, which --python can name, and a writable /var/tmp."
            )
        raise InputError(f"{self.name}: the agent did not start ({lines[-1]}). {advice}")

    def _exchange(
        self, request: str, arguments: dict[str, Any], timeout_s: float, payload: bytes = b""
    ) -> wire.Message:
        if not self.is_up:
            raise self._lost("the connection ended")
        self._outbox.put(wire.encode({"request": request, **arguments}, payload))
        fields, payload = self._await_answer(timeout_s)
        if "error" in fields:
            raise DeviceFault(f"{self.name}: {fields['error']}. Mend that on the device.")
        return fields["answer"], payload

    def _await_answer(self, timeout_s: float) -> wire.Message:
        deadline = time.monotonic() + timeout_s
        while time.monotonic() < min(deadline, self._heard_at + self._link_timeout_s):
            with suppress(queue.Empty):
                if message := self._inbox.get(timeout=1):
                    return message
                raise self._lost("the connection ended")
        raise self._lost("it stopped answering")

    def _lost(self, cause: str) -> LinkLost:
        self._broken = True
        return LinkLost(f"{self.name}: {cause}. Check its power and its network.")

    def _write(self) -> None:
        with suppress(OSError, EOFError, ValueError):
            while (data := self._next_to_send()) is not None:
                self._transport.send(data)
            self._transport.end_input()

    def _next_to_send(self) -> bytes | None:
        try:
            return self._outbox.get(timeout=self._link_timeout_s / wire.HEARTBEATS_PER_TIMEOUT)
        except queue.Empty:
            return wire.HEARTBEAT

    def _read(self) -> None:
        reader = wire.Reader(self._receive)
        with suppress(OSError, EOFError, ValueError):
            # Login scripts may print anything before the agent starts.
            while (line := reader.line()) != wire.GREETING:
                self._login_output = line.decode(errors="replace").strip() or self._login_output
            self._greeted.set()
            for message in reader.messages():
                self._inbox.put(message)
        self._ended.set()
        self._greeted.set()
        self._inbox.put(None)

    def _receive(self) -> bytes:
        chunk = self._transport.receive()
        self._heard_at = time.monotonic()
        return chunk
