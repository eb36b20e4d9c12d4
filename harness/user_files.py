"""Reading the text files that users write, and saying in one line what is wrong with them."""

import difflib
import reprlib
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import charset_normalizer
from pydantic import BaseModel, ValidationError

from harness.errors import InputError

MAX_TEXT_BYTES = 50_000_000
# In order of preference: almost any bytes also read as the last.
ENCODINGS = ["utf_8", "utf_16", "cp1252"]

Model = TypeVar("Model", bound=BaseModel)


def read_text(path: Path, max_bytes: int = MAX_TEXT_BYTES) -> str:
    if not path.is_file():
        cause = "is not a file" if path.exists() else "no such file"
        raise InputError(f"{path}: {cause}. Check the path.")
    if path.stat().st_size > max_bytes:
        raise InputError(
            f"{path}: is over the limit of {max_bytes // 10**6} MB. Use a part of it."
        )
    readings = charset_normalizer.from_path(path, cp_isolation=ENCODINGS, threshold=1.0)
    decoded = min(readings, key=lambda reading: ENCODINGS.index(reading.encoding), default=None)
    if decoded is None:
        raise InputError(f"{path}: is not text. Save it as UTF-8.")
    return "\n".join(str(decoded).splitlines()) + "\n"


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path}: is not valid TOML: {error}. Mend that line.") from None
    except RecursionError:
        raise InputError(
            f"{path}: its arrays or tables are nested too deeply. Flatten them."
        ) from None


def suggest(name: str, known: Iterable[str]) -> str:
    """The next step after an unknown name."""
    names = sorted(known)
    close = difflib.get_close_matches(name.lower(), names, n=1)
    return f"Did you mean '{close[0]}'?" if close else f"Choose from: {', '.join(names)}."


def validate(model: type[Model], values: Mapping[str, Any], where: str) -> Model:
    """Check one table of a user's file. Keys may be in any letter case, with - or _."""
    try:
        return model.model_validate({plain_key(key): value for key, value in values.items()})
    except ValidationError as error:
        # A misspelt key also shows up as a missing one; the spelling is the cause.
        problem = min(error.errors(), key=lambda found: found["type"] != "extra_forbidden")
    key = ".".join(map(str, problem["loc"]))
    if problem["type"] == "extra_forbidden":
        raise InputError(f"{where}: unknown key '{key}'. {suggest(key, model.model_fields)}")
    if problem["type"] == "missing":
        raise InputError(f"{where}: '{key}' is missing. Add it.")
    subject = f"{key} = {reprlib.repr(problem['input'])}: " if key else ""
    raise InputError(f"{where}: {subject}{problem['msg'].removeprefix('Value error, ')}.")


def plain_key(key: str) -> str:
    return key.strip().lower().replace("-", "_")
