"""Running a command to a deadline, with a sampler and polled files beside it if asked."""

import contextlib
import ctypes
import glob
import os
import select
import signal
import subprocess
import sys
import time
from typing import Any, Dict, List, Optional, Tuple

from .lease import WORK_DIR
from .wire import CHUNK_BYTES, Message

KEPT_HEAD_BYTES = 1_000_000
KEPT_TAIL_BYTES = 7_000_000
WATCH_INTERVAL_S = 0.1
PR_SET_PDEATHSIG = 1


class Process:
    """A child that dies with the agent. Standard error is merged into its output."""

    def __init__(self, argv: List[str], lease: int) -> None:
        libc = ctypes.CDLL(None)

        def die_with_parent() -> None:
            if sys.platform == "linux":
                libc.prctl(PR_SET_PDEATHSIG, signal.SIGKILL)

        # nvpmodel may offer to reboot the board, and jetson_clocks to overwrite a file.
        answers, typed = os.pipe()
        os.write(typed, b"no\n")
        os.close(typed)
        self._output, written = os.pipe()
        try:
            self._child = subprocess.Popen(
                argv,
                stdin=answers,
                stdout=written,
                stderr=written,
                cwd=WORK_DIR,
                pass_fds=[lease],
                preexec_fn=die_with_parent,
            )
        finally:
            os.close(answers)
            os.close(written)

    def fileno(self) -> int:
        return self._output

    def read(self) -> bytes:
        return os.read(self._output, CHUNK_BYTES)

    def end(self, grace_s: float) -> Optional[int]:
        """The exit status, or None if it had to be stopped."""
        # We may not signal a child under sudo; it ends when it next writes to the closed pipe.
        os.close(self._output)
        with contextlib.suppress(subprocess.TimeoutExpired):
            return self._child.wait(grace_s)
        with contextlib.suppress(PermissionError):
            self._child.kill()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._child.wait(5)
        return None


def read_files(patterns: List[str]) -> Dict[str, str]:
    """The text of each readable file that the patterns match."""
    texts = {}
    for path in sorted(path for pattern in patterns for path in glob.glob(pattern)):
        with contextlib.suppress(OSError), open(path, "rb", buffering=0) as file:
            texts[path] = (file.read() or b"").decode(errors="replace")
    return texts


def machine_id() -> str:
    boot_id = "".join(read_files(["/proc/sys/kernel/random/boot_id"]).values())
    return boot_id.strip() or os.uname().nodename


def run(
    lease: int,
    argv: List[str],
    timeout_s: float,
    max_lines: Optional[int],
    marks: List[str],
    sampler: Optional[List[str]],
    watch: List[str],
) -> Message:
    """`marks` are texts whose first appearance is timed, on the clock of the sampler's lines."""
    deadline = time.monotonic() + timeout_s
    watched, watch_at = [], 0.0
    if watch:
        watched.append(read_files(watch))
    sampling = [Process(sampler, lease)] if sampler else []
    command = Process(argv, lease)
    sources = [command, *sampling]
    output, unfinished = bytearray(), b""
    marked: Dict[str, float] = {}
    samples: List[Tuple[float, str]] = []
    while command in sources and time.monotonic() < deadline:
        wait_s = WATCH_INTERVAL_S if watch else max(0, deadline - time.monotonic())
        for source in select.select(sources, [], [], wait_s)[0]:
            chunk, now = source.read(), time.monotonic()
            if not chunk:
                sources.remove(source)
            elif source is command:
                output += chunk
                recent = output[-len(chunk) - 100 :]
                for mark in marks:
                    if mark.encode() in recent:
                        marked.setdefault(mark, now)
                del output[KEPT_HEAD_BYTES:-KEPT_TAIL_BYTES]
            else:
                *lines, unfinished = (unfinished + chunk).split(b"\n")
                samples += [(now, line.decode(errors="replace")) for line in lines]
        if watch and time.monotonic() >= watch_at:
            watched.append(read_files(watch))
            watch_at = time.monotonic() + WATCH_INTERVAL_S
        if max_lines and output.count(b"\n") >= max_lines:
            break
    status = command.end(0 if command in sources else max(0, deadline - time.monotonic()))
    for process in sampling:
        process.end(0)
    fields: Dict[str, Any] = dict(status=status, marks=marked, samples=samples, watched=watched)
    return fields, bytes(output)
