"""The values that a user gives for a model's inputs."""

import math
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from harness.errors import InputError
from harness.farm.git_lfs import reject_lfs_pointer

InputValues = Mapping[str, ArrayLike]
_BOOLEANS = {"true": 1, "false": 0}


def parse_input_options(options: Iterable[str]) -> dict[str, ArrayLike]:
    """Parse `--input [NAME=]VALUES`. With no name, the key is the empty string."""
    values: dict[str, ArrayLike] = {}
    for option in options:
        name, separator, text = option.partition("=")
        if not separator or Path(option).is_file():
            name, text = "", option
        if (name := name.strip()) in values:
            raise InputError(f"--input {option}: that input is given twice. Remove one.")
        is_file = text.lower().endswith(".npy")
        values[name] = _read_array(Path(text).expanduser()) if is_file else _parse_numbers(text)
    return values


def _parse_numbers(text: str) -> ArrayLike:
    items = [item.strip().lower() for item in text.strip("[] ").split(",")]
    try:
        numbers = [
            int(item) if item.lstrip("+-").isdigit() else float(_BOOLEANS.get(item, item))
            for item in items
        ]
    except ValueError:
        raise InputError(
            f"--input: '{text}' is not a number, a comma-separated list or a .npy file. "
            "Write it as ratio=0.25, size=480,640 or image=tile.npy."
        ) from None
    return numbers[0] if len(numbers) == 1 else numbers


def _read_array(path: Path) -> ArrayLike:
    if not path.is_file():
        raise InputError(f"{path}: no such file. Check the path.")
    reject_lfs_pointer(path)
    try:
        return np.lib.format.open_memmap(path, mode="r")
    except (ValueError, EOFError):
        raise InputError(
            f"{path}: is not a .npy file of numbers, or is truncated. Write it with numpy.save."
        ) from None


def convert_values(
    values: ArrayLike, shape: tuple[int, ...], dtype: str, subject: str
) -> NDArray[np.generic]:
    """Return an array of `shape` and `dtype`. `subject` starts each error message."""
    array = np.asarray(values)
    if array.dtype.kind not in "biuf" or not np.isfinite(array).all():
        raise InputError(f"{subject} was given values that are not finite numbers. Replace them.")
    # Axes of size 1 may be left out. Any other reshape would scramble a transposed image.
    if array.squeeze().shape == tuple(size for size in shape if size != 1) or (
        array.ndim == 1 and array.size == math.prod(shape)
    ):
        array = array.reshape(shape)
    elif array.ndim:
        raise InputError(
            f"{subject} has shape {shape}, and its values have shape {array.shape}. "
            "Give one number, or values of the input's shape."
        )
    with np.errstate(all="ignore"):
        converted = array.astype(dtype)
    is_float = converted.dtype.kind == "f"
    if not (np.isfinite(converted).all() if is_float else np.array_equal(converted, array)):
        raise InputError(f"{subject} is {dtype}, which cannot represent its values. Change them.")
    return np.broadcast_to(converted, shape).copy()
