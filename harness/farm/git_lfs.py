"""Recognising a file that Git LFS has not downloaded."""

from pathlib import Path

from harness.errors import InputError

POINTER_PREFIX = b"version https://git-lfs."


def reject_lfs_pointer(path: Path) -> None:
    if not path.is_file():
        return
    with path.open("rb") as file:
        if file.read(len(POINTER_PREFIX)) == POINTER_PREFIX:
            raise InputError(
                f"{path}: is a Git LFS pointer, not the file itself. "
                "Run `git lfs install` and `git lfs pull` in its repository."
            )
