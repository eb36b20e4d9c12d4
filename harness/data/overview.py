"""One pass over a scene that collects what its checks and its scaling need, in bounded memory."""

import hashlib
import math
from dataclasses import dataclass

import numpy as np
import rasterio

from harness.data.rasters import Image, Values
from harness.data.scaling import TEXTURE_BLOCK_PIXELS

OVERVIEW_PIXELS = 2048**2
# The digest of a scene wider than one window depends on these, and splits depend on the digest.
WINDOW_ROWS, WINDOW_COLUMNS = 256, 8192
MIN_CACHE_BYTES = 64 * 2**20


@dataclass(frozen=True)
class Overview:
    """Samples of a scene, with the file's own values. A scene of up to 2048² pixels is whole."""

    # Every `step`-th row and column.
    pixels: Values
    # (bands, count, 256): every `step`-th whole block of 16 x 16 pixels, in both directions.
    blocks: Values
    # The two lowest and two highest distinct values of the first band, in ascending order.
    extremes: Values
    # Identifies the pixel values, whatever the file's name and format.
    digest: str


def compute_overview_step(shape: tuple[int, ...], pixel_count: int | None = None) -> int:
    return math.ceil(math.sqrt(shape[-2] * shape[-1] / (pixel_count or OVERVIEW_PIXELS)))


def limit_block_cache(image: Image, rows: int = WINDOW_ROWS) -> rasterio.Env:
    """Enough that no block is decoded twice. GDAL's default would grow with the scene."""
    return rasterio.Env(
        GDAL_CACHEMAX=MIN_CACHE_BYTES + 2 * max(WINDOW_ROWS, rows) * image.block_row_bytes
    )


def read_overview(image: Image, pixel_count: int | None = None) -> Overview:
    (bands, rows, columns), step = image.shape, compute_overview_step(image.shape, pixel_count)
    period = step * TEXTURE_BLOCK_PIXELS
    height, width = (-(-length // period) * period for length in (WINDOW_ROWS, WINDOW_COLUMNS))
    pixels = np.empty((bands, -(-rows // step), -(-columns // step)), np.float32)
    blocks, extremes = [], np.empty(0, np.float32)
    digest = hashlib.sha256(repr(image.shape).encode())
    for top in range(0, rows, height):
        for left in range(0, columns, width):
            window = image.read(slice(top, top + height), slice(left, left + width))
            # NaN has many bit patterns, and one of them is hashed.
            window[~np.isfinite(window)] = np.nan
            digest.update(np.ascontiguousarray(window).data)
            target = pixels[:, top // step :, left // step :][:, : height // step, : width // step]
            target[:] = window[:, ::step, ::step]
            blocks.append(sample_blocks(window, step))
            extremes = _find_extremes(np.append(extremes, _find_extremes(window[0])))
    return Overview(pixels, np.concatenate(blocks, axis=1), extremes, digest.hexdigest()[:16])


def sample_blocks(values: Values, step: int = 1) -> Values:
    """Return a copy of every `step`-th whole block, as (bands, count, 256)."""
    side = TEXTURE_BLOCK_PIXELS
    bands, down, across = len(values), values.shape[1] // side, values.shape[2] // side
    grid = values[:, : down * side, : across * side].reshape(bands, down, side, across, side)
    return np.array(grid.swapaxes(2, 3)[:, ::step, ::step]).reshape(bands, -1, side**2)


def _find_extremes(values: Values) -> Values:
    low = np.fmin.reduce(values, axis=None, initial=np.inf)
    high = np.fmax.reduce(values, axis=None, initial=-np.inf)
    second_low = values.min(initial=np.inf, where=values > low)
    second_high = values.max(initial=-np.inf, where=values < high)
    extremes = np.unique(np.array([low, second_low, second_high, high], np.float32))
    return extremes[np.isfinite(extremes)]
