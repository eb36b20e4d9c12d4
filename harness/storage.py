"""Writing files so that a crash leaves the old or the new one, and naming content by hash."""

import hashlib
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from harness.errors import InputError

Record = TypeVar("Record", bound=BaseModel)


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a hidden draft beside `path`, which replaces it if the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}{path.suffix}")
    try:
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        draft.replace(path)
    except OSError as error:
        # A full disk's error names no file, and the draft's name would tell the user nothing.
        if error.errno and error.filename in (None, str(draft)):
            error.filename = str(path)
        raise
    finally:
        draft.unlink(missing_ok=True)


def remove_drafts(folder: Path) -> None:
    """Those that a killed process left. Nothing else may be writing under `folder`."""
    for draft in folder.rglob(f".{'[0-9a-f]' * 32}*"):
        draft.unlink()


def write_bytes(path: Path, content: bytes) -> None:
    with atomic_path(path) as draft:
        draft.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def write_json(path: Path, value: object) -> None:
    write_bytes(path, encode_json(value))


def encode_json(value: object) -> bytes:
    return f"{json.dumps(value, indent=1, allow_nan=False)}\n".encode()


def read_json(path: Path, supported_format: int, when_damaged: str) -> dict[str, Any]:
    try:
        content = dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError, RecursionError):
        raise InputError(f"{path}: is damaged. {when_damaged}") from None
    refuse_newer_format(path, content.get("format", supported_format), supported_format)
    return content


def read_record(
    path: Path, kind: type[Record], supported_format: int, when_damaged: str
) -> Record:
    try:
        return kind.model_validate(read_json(path, supported_format, when_damaged))
    except ValidationError:
        raise InputError(f"{path}: is damaged. {when_damaged}") from None


def require_new_folder(out: Path) -> None:
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise InputError(f"{out}: is a file, or holds other files. Name a new folder.")


def refuse_newer_format(path: Path, found: int, supported: int) -> None:
    if found > supported:
        raise InputError(
            f"{path}: has format {found}, and this release reads up to {supported}. "
            "Upgrade fireharness to open it."
        )


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def value_digest(value: object) -> str:
    """A short, stable name for anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:20]
