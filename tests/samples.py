"""Small data sets and spaces that train in a moment."""

import warnings
from pathlib import Path

import numpy as np
import rasterio

STORED = Path(__file__).parent / "stored/format-1"
# Trained on `write_scenes`, for tiles of 64.
BUNDLE = STORED / "bundle"
SIDE = 80
SMALL = ["--tile", 64, "--batch", 2]
TINY_SPACE = """
[parameters]
family = "unet"
channels = [4, 8, 16]
stride = [1, 2, 4]
levels = [1, 2]
learning_rate = 0.02
"""


def scene(number, side=SIDE):
    """Whole numbers under 256, so that every format holds them exactly."""
    rng = np.random.default_rng(number)
    image, mask = rng.normal(80, 6, (side, side)).round(), np.zeros((side, side), np.uint8)
    for row, column in rng.integers(4, side - 4, (6, 2)):
        image[row, column : column + 2] = rng.integers(95, 200)
        mask[row, column : column + 2] = 1
    return image.astype(np.float32), mask


def write_scenes(folder, count=14, first=0):
    for kind in ("images", "masks"):
        (folder / kind).mkdir(parents=True)
    for number in range(count):
        image, mask = scene(first + number)
        np.save(folder / "images" / f"s{number}.npy", image)
        np.save(folder / "masks" / f"s{number}.npy", mask)
    return folder


def assert_refused(result, *words):
    assert result.returncode == 2, result.stderr
    *_, line = result.stderr.splitlines()
    assert line.startswith("Error: ") and "Traceback" not in result.stderr
    for word in words:
        assert str(word) in line


def write_tif(path, values, units=None, tags=None, **profile):
    stack = values.reshape(-1, *values.shape[-2:])
    path.parent.mkdir(parents=True, exist_ok=True)
    bands, rows, columns = stack.shape
    with (
        warnings.catch_warnings(action="ignore"),
        rasterio.open(
            path, "w", "GTiff", columns, rows, bands, dtype=stack.dtype, **profile
        ) as file,
    ):
        file.write(stack)
        file.units = [units] * bands
        file.update_tags(**tags or {})
    return path


def read_tif(path):
    with warnings.catch_warnings(action="ignore"), rasterio.open(path) as file:
        return file.read(1)


def ground(shape, fires=()):
    """Like `scene`, with bright fires of two pixels at those places."""
    image = np.random.default_rng(0).normal(80, 6, shape).clip(70, 90).round().astype(np.float32)
    for row, column in fires:
        image[row, column : column + 2] = 190
    return image
