"""The right to use this machine, and putting the machine back as it was.

The lease is a kernel file lock, so it ends with its holder. Whoever takes or gives up the lease
runs the noted undo commands, so they survive a killed agent and a reboot. If they fail when the
lease is given up, the next holder runs them a last time; a failure is reported, and blocks nobody.
"""

import contextlib
import fcntl
import json
import os
import shutil
import subprocess
import time
from typing import Any, Dict, List, Optional, Tuple

# /var/tmp outlives a reboot, as the power mode does, and unlike a home is never on two boards.
LEASE_FILE = "/var/tmp/fireharness.lease"
QUEUE_FILE = "/var/tmp/fireharness.queue"
STATE_DIR = f"/var/tmp/fireharness-{os.getuid()}"
WORK_DIR = STATE_DIR + "/work"
UNDO_FILE = STATE_DIR + "/undo.json"
CHECKS_FILE = WORK_DIR + "/undo-checks.json"
UNDO_TIMEOUT_S = 20
UNDO_ATTEMPTS = 2
# The kernel applies a new CPU limit asynchronously.
UNDO_RETRY_DELAY_S = 0.5
# Start-up services still change the clocks during the first minute.
SETTLED_AFTER_BOOT_S = 60
POLL_S = 0.02


class Lease:
    def __init__(self) -> None:
        self.descriptor = _open_shared(LEASE_FILE)
        self._queue = _open_shared(QUEUE_FILE)
        self._held = False
        # Describes the undo commands that the last `take` or `release` ran.
        self.restore_result: Optional[Dict[str, Any]] = None

    def take(self, holder: str, wait_s: float) -> Optional[str]:
        """None once the lease is ours, or else who has it. We keep our place until `release`."""
        deadline = time.monotonic() + wait_s
        self.restore_result = None
        # Whoever waits holds the queue, so that a busy search cannot take turn after turn.
        if not (_lock(self._queue, deadline) and _lock(self.descriptor, deadline)):
            return os.pread(self.descriptor, 200, 0).decode(errors="replace") or "another search"
        fcntl.flock(self._queue, fcntl.LOCK_UN)
        self._held = True
        self.restore_result = _restore_device_state(is_last_attempt=True)
        os.mkdir(WORK_DIR)
        os.ftruncate(self.descriptor, 0)
        os.pwrite(self.descriptor, holder.encode(), 0)
        return None

    def is_awaited(self) -> bool:
        """Whether someone else waits for the lease that we hold."""
        is_free = _lock(self._queue, 0)
        fcntl.flock(self._queue, fcntl.LOCK_UN)
        return not is_free

    def release(self) -> None:
        self.restore_result = None
        try:
            if self._held:
                self.restore_result = _restore_device_state(is_last_attempt=False)
        finally:
            self._held = False
            fcntl.flock(self.descriptor, fcntl.LOCK_UN)
            fcntl.flock(self._queue, fcntl.LOCK_UN)


def note_undo(commands: List[List[str]], checks: Dict[str, Any]) -> None:
    """Save the undo commands, and the checks that show whether they worked.

    `checks` has `files` (the expected text by path), `outputs` (pairs of a command and words that
    it must print) and `fix` (what to tell the user after a failure).
    """
    for path, value in ((CHECKS_FILE, checks), (UNDO_FILE, commands)):
        with open(path + ".new", "w") as file:
            json.dump(value, file)
            file.flush()
            os.fsync(file.fileno())
        os.replace(path + ".new", path)
    # The files that the commands name must survive a power cut too.
    os.sync()


def tidy_after_death(wait_s: float) -> None:
    """Commands inherit the lease, so getting it shows that they have all ended."""
    descriptor = _open_shared(LEASE_FILE)
    deadline = time.monotonic() + wait_s
    while os.path.exists(WORK_DIR) and time.monotonic() < deadline:
        if _lock(descriptor, time.monotonic() + POLL_S):
            _restore_device_state(is_last_attempt=False)
            return


def _restore_device_state(is_last_attempt: bool) -> Optional[Dict[str, Any]]:
    """Run the undo commands, if any, and delete the working directory unless a retry needs it."""
    os.makedirs(STATE_DIR, mode=0o700, exist_ok=True)
    if os.lstat(STATE_DIR).st_uid != os.getuid():
        raise OSError(f"{STATE_DIR} belongs to another user")
    result = None
    if os.path.exists(UNDO_FILE):
        result = _run_undo_commands()
        uptime_s = float((_read_text("/proc/uptime") or "inf").split()[0])
        if result["failures"] and is_last_attempt and uptime_s < SETTLED_AFTER_BOOT_S:
            time.sleep(SETTLED_AFTER_BOOT_S - uptime_s)
            result = _run_undo_commands()
        if result["failures"] and not is_last_attempt:
            return result
        os.remove(UNDO_FILE)
    shutil.rmtree(WORK_DIR, ignore_errors=True)
    return result


def _run_undo_commands() -> Dict[str, Any]:
    """Run every command, whatever the earlier ones did. The checks decide, where they exist."""
    commands, checks = _read_json(UNDO_FILE) or [], _read_json(CHECKS_FILE)
    log = ""
    for attempt in range(UNDO_ATTEMPTS):
        time.sleep(attempt * UNDO_RETRY_DELAY_S)
        errors = []
        for argv in commands:
            has_succeeded, output = _run_command(argv)
            log += "$ {}\n{}".format(" ".join(argv), output)
            if not has_succeeded:
                errors.append(f"`{' '.join(argv)}` failed ({' '.join(output.split())[-200:]})")
        mismatches = _find_mismatches(checks) if checks else []
        failures = errors + mismatches if mismatches or not checks else []
        if not failures:
            break
    return dict(failures=failures, fix=checks and checks["fix"], log=log)


def _find_mismatches(checks: Dict[str, Any]) -> List[str]:
    mismatches = []
    for argv, words in checks["outputs"]:
        if f" {words} " not in " {} ".format(" ".join(_run_command(argv)[1].split())):
            mismatches.append(f"`{' '.join(argv)}` does not print '{words}'")
    for path, expected in checks["files"].items():
        actual = _read_text(path)
        if actual != expected.strip():
            mismatches.append(f"{path} is {actual or 'unreadable'}, not {expected.strip()}")
    return mismatches


def _run_command(argv: List[str]) -> Tuple[bool, str]:
    """Return whether the command succeeded, and its output. nvpmodel may offer a reboot."""
    try:
        output = subprocess.check_output(
            argv, input=b"no\n", stderr=subprocess.STDOUT, timeout=UNDO_TIMEOUT_S
        )
    except subprocess.CalledProcessError as error:
        return False, error.output.decode(errors="replace")
    except (OSError, subprocess.SubprocessError) as error:
        return False, f"{error}\n"
    return True, output.decode(errors="replace")


def _read_text(path: str) -> str:
    with contextlib.suppress(OSError), open(path) as file:
        return file.read().strip()
    return ""


def _read_json(path: str) -> Any:
    with contextlib.suppress(ValueError):
        return json.loads(_read_text(path))
    return None


def _open_shared(path: str) -> int:
    """Every user must be able to open it, and /var/tmp forbids O_CREAT on another's file."""
    with contextlib.suppress(FileExistsError):
        created = os.open(path, os.O_CREAT | os.O_EXCL | os.O_RDWR)
        os.fchmod(created, 0o666)
        return created
    return os.open(path, os.O_RDWR | os.O_NOFOLLOW)


def _lock(descriptor: int, deadline: float) -> bool:
    while True:
        with contextlib.suppress(BlockingIOError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
        if time.monotonic() >= deadline:
            return False
        time.sleep(POLL_S)
