"""A worker that answers requests, and a parent that cleans up however the worker ends."""

import contextlib
import os
import queue
import select
import signal
import sys
import threading
import time
import traceback

from . import wire
from .lease import tidy_after_death
from .requests import Requests

COMMANDS_END_WITHIN_S = 10
# The worker's exit status when it knows that it holds no lease.
LEFT_NOTHING = 0


def main(link_timeout_s: float) -> None:
    worker = os.fork()
    if worker == 0:
        os.setpgid(0, 0)
        try:
            _Worker(link_timeout_s).serve()
        except BaseException:
            traceback.print_exc()
            sys.stderr.flush()
        os._exit(1)

    def end_worker(*_: object) -> None:
        with contextlib.suppress(OSError):
            os.killpg(worker, signal.SIGKILL)

    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, end_worker)
    status = os.waitpid(worker, 0)[1]
    end_worker()
    if status != LEFT_NOTHING:
        tidy_after_death(COMMANDS_END_WITHIN_S)


class _Worker:
    def __init__(self, link_timeout_s: float) -> None:
        self._link_timeout_s = link_timeout_s
        self._inbox: "queue.Queue[wire.Message]" = queue.Queue()
        self._sending = threading.Lock()
        self._may_hold_lease = False

    def serve(self) -> None:
        requests = Requests()
        self._send(b"\n" + wire.GREETING)
        for task in (self._listen, self._beat):
            threading.Thread(target=task, daemon=True).start()
        while True:
            fields, payload = self._inbox.get()
            request = fields.pop("request")
            if payload:
                fields["payload"] = payload
            self._may_hold_lease |= request == "take_lease"
            try:
                answer, payload = getattr(requests, request)(**fields) or ({}, b"")
            except OSError as error:
                self._send(wire.encode({"error": str(error)}))
                continue
            self._may_hold_lease &= request != "release_lease"
            self._send(wire.encode({"answer": answer}, payload))

    def _listen(self) -> None:
        try:
            for message in wire.Reader(self._receive).messages():
                self._inbox.put(message)
        finally:
            os._exit(1 if self._may_hold_lease else LEFT_NOTHING)

    def _receive(self) -> bytes:
        """A dead link gives no error, so silence counts as its end."""
        heard = select.select([0], [], [], self._link_timeout_s)[0]
        return os.read(0, wire.CHUNK_BYTES) if heard else b""

    def _beat(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                time.sleep(self._link_timeout_s / wire.HEARTBEATS_PER_TIMEOUT)
                self._send(wire.HEARTBEAT)

    def _send(self, data: bytes) -> None:
        with self._sending:
            unsent = memoryview(data)
            while unsent:
                unsent = unsent[os.write(1, unsent) :]
