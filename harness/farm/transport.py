"""A transport starts the agent somewhere and carries bytes to and from it."""

import os
import subprocess
import sys
import tempfile
from contextlib import suppress
from importlib.resources import files
from typing import Protocol

from harness.farm.agent.wire import CHUNK_BYTES


def agent_source(module: str) -> str:
    return (files("harness.farm.agent") / f"{module}.py").read_text(encoding="utf-8")


class Transport(Protocol):
    def send(self, data: bytes) -> None: ...

    def receive(self) -> bytes:
        """Whatever has arrived, or nothing once the agent has ended."""

    def end_input(self) -> None:
        """Tell the agent that nothing more will come."""

    def read_error_output(self) -> str | None:
        """The standard error of the agent or its shell; None if the connection broke instead."""

    def close(self) -> None: ...


class LocalTransport:
    def __init__(self) -> None:
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115 - closed in `close`
        # In a session of its own, so that Ctrl-C reaches us alone and the agent ends in order.
        self._agent = subprocess.Popen(
            [sys.executable, "-c", agent_source("bootstrap")],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            start_new_session=True,
        )
        assert self._agent.stdin and self._agent.stdout
        self._input, self._output = self._agent.stdin, self._agent.stdout

    def send(self, data: bytes) -> None:
        self._input.write(data)
        self._input.flush()

    def receive(self) -> bytes:
        return os.read(self._output.fileno(), CHUNK_BYTES)

    def end_input(self) -> None:
        self._input.close()

    def read_error_output(self) -> str | None:
        self._errors.seek(0)
        return self._errors.read().decode(errors="replace") or None

    def close(self) -> None:
        self._agent.terminate()
        with suppress(subprocess.TimeoutExpired):
            self._agent.wait(5)
        for stream in (self._input, self._output, self._errors):
            with suppress(OSError):
                stream.close()
