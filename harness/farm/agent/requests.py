"""What the workstation can ask for. Each public method is one request."""

import glob
import os
import platform
import shutil
import sys
from typing import Any, Dict, List

from . import commands
from .lease import STATE_DIR, WORK_DIR, Lease, note_undo
from .wire import Message

# Neither is on the PATH of a command that sshd runs on a stock board.
TOOL_DIRS = ["/usr/src/tensorrt/bin", "/usr/sbin"]
MAX_KEPT_BYTES = 64_000_000


class Requests:
    def __init__(self) -> None:
        self._lease = Lease()

    def hello(self) -> Message:
        on_linux = hasattr(os, "sched_getaffinity")
        return dict(
            python=sys.executable,
            python_version=platform.python_version(),
            user=os.environ.get("USER", f"#{os.getuid()}"),
            is_root=os.geteuid() == 0,
            machine_id=commands.machine_id(),
            architecture=platform.machine(),
            cpus=len(os.sched_getaffinity(0)) if on_linux else os.cpu_count(),
            work_dir=WORK_DIR,
        ), b""

    def take_lease(self, holder: str, wait_s: float) -> Message:
        held_by = self._lease.take(holder, wait_s)
        return dict(held_by=held_by, restore=self._lease.restore_result), b""

    def lease_is_awaited(self) -> Message:
        return dict(awaited=self._lease.is_awaited()), b""

    def release_lease(self) -> Message:
        self._lease.release()
        return dict(restore=self._lease.restore_result), b""

    def note_undo(self, undo: List[List[str]], checks: Dict[str, Any]) -> None:
        note_undo(undo, checks)

    def free_disk(self) -> Message:
        return dict(free_bytes=shutil.disk_usage(WORK_DIR).free), b""

    def which(self, tools: List[str]) -> Message:
        path = os.pathsep.join([os.environ.get("PATH", os.defpath), *TOOL_DIRS])
        return {tool: shutil.which(tool, path=path) for tool in tools}, b""

    def glob(self, pattern: str) -> Message:
        return dict(paths=sorted(glob.glob(pattern))), b""

    def read(self, patterns: List[str]) -> Message:
        return commands.read_files(patterns), b""

    def run(self, **options: Any) -> Message:
        return commands.run(self._lease.descriptor, **options)

    def put(self, name: str, payload: bytes = b"") -> None:
        with open(os.path.join(WORK_DIR, name), "wb") as file:
            file.write(payload)

    def get(self, name: str) -> Message:
        """Takes the file away, so that it can never pass for the output of a later run."""
        path = os.path.join(WORK_DIR, name)
        with open(path, "rb") as file:
            os.remove(path)
            return {}, file.read()

    def size(self, name: str) -> Message:
        return dict(size_bytes=os.path.getsize(os.path.join(WORK_DIR, name))), b""

    def fetch_kept(self, name: str) -> None:
        kept, path = os.path.join(STATE_DIR, "kept-" + name), os.path.join(WORK_DIR, name)
        if os.path.exists(kept):
            shutil.copyfile(kept, path)
        elif os.path.exists(path):
            os.remove(path)

    def keep(self, name: str) -> None:
        """One file of bounded size outlives the lease."""
        self.drop_kept()
        path = os.path.join(WORK_DIR, name)
        if os.path.exists(path) and os.path.getsize(path) <= MAX_KEPT_BYTES:
            os.replace(path, os.path.join(STATE_DIR, "kept-" + name))

    def drop_kept(self) -> None:
        for path in glob.glob(os.path.join(STATE_DIR, "kept-*")):
            os.remove(path)
