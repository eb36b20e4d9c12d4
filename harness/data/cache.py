"""Cache entries that are computed again when they are missing or damaged."""

import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from filelock import FileLock
from pydantic import TypeAdapter

from harness.storage import write_json

Value = TypeVar("Value")
INDEX_FILE = "index.json"


def load_or_compute(
    directory: Path, value_type: type[Value], compute: Callable[[], Value]
) -> Value:
    """Return the value stored in `directory`, or call `compute`, which may write arrays there.

    The index records the size of each array, so that a truncated one is detected.
    """
    adapter, index_path = TypeAdapter(value_type), directory / INDEX_FILE
    directory.mkdir(parents=True, exist_ok=True)
    with FileLock(directory / "lock"):
        with suppress(OSError, ValueError, LookupError, TypeError):
            index = json.loads(index_path.read_bytes())
            if all((directory / name).stat().st_size == size for name, size in index["sizes"]):
                return adapter.validate_python(index["value"])
        for path in directory.glob("*.npy"):
            path.unlink()
        value = compute()
        sizes = [(path.name, path.stat().st_size) for path in directory.glob("[!.]*.npy")]
        write_json(index_path, {"value": adapter.dump_python(value, mode="json"), "sizes": sizes})
        return value
