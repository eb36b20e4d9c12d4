"""The folder that an experiment works in, and resumes in with the same settings."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from harness.errors import InputError
from harness.experiments.records import FORMAT, WHEN_DAMAGED
from harness.locations import RESULTS_DIR
from harness.progress import Progress
from harness.search.store import own_folder
from harness.storage import read_json, value_digest, write_json
from harness.tasks.options import TaskOptions
from harness.tasks.registry import make_format_1_options
from harness.tasks.task import SETTINGS_FILE, Task


def get_resume_options(
    task: str, out: Path | str | None, options: TaskOptions | None
) -> TaskOptions:
    """Work that was started in format 1 keeps its scaling and its splits."""
    options = options or TaskOptions()
    path = Path(out or "", SETTINGS_FILE)
    if out and path.is_file() and read_json(path, FORMAT, WHEN_DAMAGED).get("format") == 1:
        return replace(options, stored=make_format_1_options(task))
    return options


@contextmanager
def workplace(
    name: str, task: Task, settings: dict[str, Any], out: Path | str | None, progress: Progress
) -> Iterator[Path]:
    """`out`, or a folder named by the settings. It is locked while the block runs."""
    shared = {"data": task.data.fingerprint, "input_shape": task.input_shape}
    settings = shared | task.effort.model_dump() | settings
    folder = Path(out or RESULTS_DIR / f"{name}-{value_digest(settings)[:6]}")
    with own_folder(folder, SETTINGS_FILE):
        _refuse_other_settings(folder, json.loads(json.dumps({"format": FORMAT} | settings)))
        progress.say(f"Working in {folder} on {task.data.label}. The same command resumes.")
        yield folder


def _refuse_other_settings(folder: Path, new: dict[str, Any]) -> None:
    path = folder / SETTINGS_FILE
    if not path.exists():
        write_json(path, new)
    old = read_json(path, FORMAT, WHEN_DAMAGED)
    for key in old | new:
        if key != "format" and old.get(key) != new.get(key):
            raise InputError(
                f"{folder}: was started with other settings ({key} {old.get(key)} -> "
                f"{new.get(key)}). Use the old ones to resume it, or another --out."
            )
