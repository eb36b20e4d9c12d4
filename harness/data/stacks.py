"""Writing an .npy file item by item, so that it need not fit in memory."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from harness.storage import atomic_path


@contextmanager
def stacked_file(
    path: Path, dtype: Any, shape: tuple[int, ...]
) -> Iterator[Callable[[ArrayLike], object]]:
    """Not through a memory map, which a full disk answers with a bus error."""
    header = {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": shape}
    with atomic_path(path) as draft, draft.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        yield lambda items: file.write(np.asarray(items, dtype).tobytes())


def is_intact_array(path: Path) -> bool:
    """Return False for a missing or truncated .npy file."""
    try:
        np.load(path, mmap_mode="r")
    except (FileNotFoundError, ValueError, EOFError):
        return False
    return True
