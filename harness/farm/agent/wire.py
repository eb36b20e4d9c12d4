"""The message format, used by both ends: a line of JSON, then the bytes that it announces."""

import json
from typing import Any, Callable, Dict, Iterator, Tuple

Message = Tuple[Dict[str, Any], bytes]

GREETING = b"fireharness agent ready\n"
HEARTBEAT = b"\n"
HEARTBEATS_PER_TIMEOUT = 6
CHUNK_BYTES = 1 << 18


def encode(fields: Dict[str, Any], payload: bytes = b"") -> bytes:
    return json.dumps([fields, len(payload)]).encode() + b"\n" + payload


class Reader:
    """Reads from `receive`, which gives whatever has arrived, and nothing at the end."""

    def __init__(self, receive: Callable[[], bytes]) -> None:
        self._receive = receive
        self._buffer = bytearray()

    def line(self) -> bytes:
        while b"\n" not in self._buffer:
            self._fill()
        return self._take(self._buffer.index(b"\n") + 1)

    def messages(self) -> Iterator[Message]:
        """Ends by raising EOFError."""
        while True:
            line = self.line()
            if line != HEARTBEAT:
                fields, size = json.loads(line.decode())
                yield fields, self._take(size)

    def _take(self, size: int) -> bytes:
        while len(self._buffer) < size:
            self._fill()
        taken = bytes(self._buffer[:size])
        del self._buffer[:size]
        return taken

    def _fill(self) -> None:
        chunk = self._receive()
        if not chunk:
            raise EOFError
        self._buffer += chunk
