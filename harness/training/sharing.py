"""Work that many trainings need, done by the first and then found in the cache."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from harness.locations import cache_dir
from harness.storage import value_digest


def shared_name(kind: str, key: object, suffix: str = ".pt") -> Path:
    return Path(kind, f"{value_digest(key)}{suffix}")


@contextmanager
def shared_file(name: Path) -> Iterator[Path]:
    """A finished checkpoint resumes with nothing left to do, which is all the cache needs."""
    path = cache_dir() / name
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):
        yield path
