"""Failures that carry the output of the tool that failed."""

import uuid
from datetime import UTC, datetime
from pathlib import Path

from harness.errors import DeviceFault, HarnessError
from harness.locations import cache_dir
from harness.storage import write_text

KEPT_LOGS = 200


class LinkLost(DeviceFault):
    """The device cannot be reached, or stopped answering."""


class UnclearFault(DeviceFault):
    """A hang, a crash or a lack of memory: the model's fault only if a sound board repeats it."""


def with_log(error: HarnessError, log: str) -> HarnessError:
    """Attach a tool's output, which the farm saves when the failure reaches it."""
    error.add_note(log)
    return error


def log_of(error: BaseException) -> str:
    return "\n".join(getattr(error, "__notes__", ()))


def save_log(error: HarnessError, folder: Path | None = None) -> str:
    """Returns a sentence that says where the failed tool's output is, if there was any."""
    if not (log := log_of(error)):
        return ""
    folder = folder or cache_dir() / "farm-logs"
    path = folder / f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{uuid.uuid4().hex[:6]}.farm.log"
    try:
        write_text(path, log)
        for old in sorted(folder.glob("*.farm.log"))[:-KEPT_LOGS]:
            old.unlink(missing_ok=True)
    except OSError:
        return ""
    return f" The log is {path}."
