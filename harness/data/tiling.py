"""Cutting a scene into overlapping tiles, and stitching so that each pixel counts once."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

TILE_PIXELS = 224
OVERLAP_PIXELS = 16

FillMethod = Literal["nearest", "zero"]
Key = TypeVar("Key")
# (N, bands, tile, tile) scaled pixels -> an output for each tile.
Predict = Callable[[NDArray[np.float32]], NDArray[np.float32]]


class Span(NamedTuple):
    """A tile's extent along one axis, and the part that it answers for."""

    covered: slice
    owned: slice

    @property
    def owned_in_tile(self) -> slice:
        return slice(self.owned.start - self.covered.start, self.owned.stop - self.covered.start)


def spans(length: int, tile: int) -> list[Span]:
    """The last tile is moved inwards to end at the edge; overlaps are cut in the middle."""
    last = max(0, length - tile)
    starts = [*range(0, last, tile - OVERLAP_PIXELS), last]
    cuts = [0, *((a + tile + b) // 2 for a, b in itertools.pairwise(starts)), length]
    return [
        Span(slice(start, start + tile), slice(*owned))
        for start, owned in zip(starts, itertools.pairwise(cuts), strict=True)
    ]


def tile_grid(shape: tuple[int, ...], tile: int) -> list[tuple[Span, Span]]:
    return list(itertools.product(spans(shape[-2], tile), spans(shape[-1], tile)))


def cut(array: NDArray[Any], top: int, left: int, size: int, fill: float) -> NDArray[Any]:
    """A square from the last two axes, filled out where the scene is smaller."""
    part = array[..., top : top + size, left : left + size]
    if part.shape[-2:] == (size, size):
        return part
    square = np.full((*array.shape[:-2], size, size), fill, array.dtype)
    square[..., : part.shape[-2], : part.shape[-1]] = part
    return square


def fill_no_data(tile: NDArray[np.float16], method: FillMethod) -> NDArray[np.float32]:
    """Return a (bands, rows, columns) tile as model input, with every NaN replaced.

    "nearest" copies the nearest valid pixel (of equally near ones the leftmost, then the topmost),
    so that no artificial edge appears. "zero" is what models of format 1 were trained with.
    """
    pixels = tile.astype(np.float32)
    is_missing = np.isnan(pixels[0])
    if not is_missing.any():
        return pixels
    if method == "zero" or is_missing.all():
        return np.nan_to_num(pixels, copy=False)
    # SciPy takes 0.3 s to import, and commands that only read a run import this module.
    from scipy import ndimage

    # The nearest valid pixel is at most one pixel outside the box around the missing ones.
    box = tuple(
        slice(max(0, indices[0] - 1), indices[-1] + 2)
        for indices in (np.flatnonzero(is_missing.any(axis)) for axis in (1, 0))
    )
    is_missing, part = is_missing[box], pixels[:, *box]
    rows, columns = ndimage.distance_transform_edt(
        is_missing, return_distances=False, return_indices=True
    )
    part[:, is_missing] = part[:, rows[is_missing], columns[is_missing]]
    return pixels


def whole_batches(tiles: NDArray[np.float32], batch: int) -> NDArray[np.float32]:
    spare = -len(tiles) % batch
    return np.pad(tiles, [(0, spare), (0, 0), (0, 0), (0, 0)]) if spare else tiles


def predict_tiles(
    tiles: Iterable[tuple[Key, NDArray[np.float16]]],
    predict: Predict,
    batch: int,
    fill: FillMethod,
) -> Iterator[tuple[Key, NDArray[np.float32] | None]]:
    """Each tile's output, in order. Tiles with no data are not run, and give None."""
    keys: list[tuple[Key, bool]] = []
    inputs: list[NDArray[np.float32]] = []

    def run_queued() -> Iterator[tuple[Key, NDArray[np.float32] | None]]:
        outputs = iter(predict(np.stack(inputs)) if inputs else ())
        yield from ((key, next(outputs) if has_data else None) for key, has_data in keys)
        keys.clear()
        inputs.clear()

    for key, square in tiles:
        keys.append((key, has_data := not np.isnan(square).all()))
        inputs += [fill_no_data(square, fill)] if has_data else []
        if len(inputs) in (0, batch):
            yield from run_queued()
    yield from run_queued()


def predict_scenes(
    scenes: Iterable[NDArray[np.float16]],
    predict: Predict,
    tile: int,
    batch: int,
    fill: FillMethod,
) -> Iterator[NDArray[np.float32]]:
    """One score for each pixel of each scene; -inf in tiles with no data.

    Batches run across scenes, so that small scenes waste none of a fixed batch.
    """

    def tiles() -> Iterator[tuple[tuple[NDArray[np.float32], Span, Span], NDArray[np.float16]]]:
        for pixels in scenes:
            scores = np.full(pixels.shape[-2:], -np.inf, np.float32)
            for rows, columns in tile_grid(pixels.shape, tile):
                square = cut(pixels, rows.covered.start, columns.covered.start, tile, np.nan)
                yield (scores, rows, columns), square

    for (scores, rows, columns), output in predict_tiles(tiles(), predict, batch, fill):
        if output is not None:
            scores[rows.owned, columns.owned] = output[rows.owned_in_tile, columns.owned_in_tile]
        if (rows.owned.stop, columns.owned.stop) == scores.shape:
            yield scores
