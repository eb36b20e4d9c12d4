"""Reading a mask on its image's grid, and deciding what its values mean."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rasterio import Affine

from harness.data.grid import Grid
from harness.data.rasters import Image, open_image, read_grid, read_mask_plane
from harness.errors import InputError

BACKGROUND, FIRE, IGNORED = 0, 1, 255
# Half a pixel in both directions is the difference between corner and centre coordinates.
GRID_TOLERANCE_PIXELS = 0.6
STRIP_ROWS = 256


def read_mask(path: Path, *, as_stored: bool = False) -> NDArray[np.uint8]:
    """Return the stored values. NaN is 0, and 0 is background whatever the no-data tag says."""
    plane: NDArray[Any] = read_mask_plane(path, as_stored=as_stored)
    if plane.dtype == np.uint8:
        return plane
    mask = np.empty(plane.shape, np.uint8)
    for top in range(0, len(plane), STRIP_ROWS):
        strip = np.nan_to_num(plane[top : top + STRIP_ROWS])
        mask[top : top + STRIP_ROWS] = strip.clip(0, 255)
        if (invalid := strip[strip != mask[top : top + STRIP_ROWS]]).size:
            raise _make_value_error(path, invalid[0])
    return mask


@contextmanager
def open_pair(
    image: Path, mask: Path, bands: Sequence[str], counts: Sequence[int] = (1,)
) -> Iterator[tuple[Image, NDArray[np.uint8]]]:
    """Rows are matched by the two grids where both files have one, and otherwise as stored."""
    direction = _get_row_direction(read_grid(image, bands)) * _get_row_direction(read_grid(mask))
    values = read_mask(mask, as_stored=not direction)[:: direction or 1]
    with open_image(image, bands, counts, as_stored=not direction) as opened:
        if values.shape != opened.shape[1:]:
            raise InputError(
                f"{mask}: is {values.shape[1]} x {values.shape[0]} pixels but its image is "
                f"{opened.shape[2]} x {opened.shape[1]}. Save the mask on its image's grid."
            )
        yield opened, values


def check_same_grid(image: Image, mask: Path) -> None:
    """Reject a mask that has its image's size but covers other ground."""
    image_grid, mask_grid = image.grid, read_grid(mask)
    direction = _get_row_direction(image_grid) * _get_row_direction(mask_grid)
    if not (image_grid and mask_grid and direction):
        return
    size = np.array(image.shape[1:])
    rows, columns = (np.mgrid[0.1:0.9:3j, 0.1:0.9:3j].reshape(2, -1).T * size).astype(int).T
    if image_grid.is_on_earth and mask_grid.is_on_earth and image_grid.crs != mask_grid.crs:
        degrees = np.column_stack(image_grid.to_degrees(rows, columns))
        is_on_earth = ~np.isnan(degrees[:, 0])
        rows, columns = rows[is_on_earth], columns[is_on_earth]
        mask_rows, mask_columns = mask_grid.to_pixels(degrees[is_on_earth], image.shape[1:])
    else:
        transform = ~mask_grid.placement @ image_grid.placement
        mask_columns, mask_rows = transform @ (columns + 0.5, rows + 0.5)
    mask_rows = mask_rows if direction > 0 else size[0] - mask_rows
    shift = np.abs([mask_rows - rows - 0.5, mask_columns - columns - 0.5]).max(initial=0)
    if not shift <= GRID_TOLERANCE_PIXELS:
        distance = f" ({shift:.1f} pixels apart)" if np.isfinite(shift) else ""
        raise InputError(
            f"{mask} and its image {image.path} are on different grids{distance}. Resample the "
            "mask to the image's grid, for example with `rio warp --like`."
        )


def choose_target_values(
    values_by_mask: Mapping[Path, Collection[int]], *, is_strict: bool = True
) -> tuple[int, ...]:
    """Return the value that marks the target in a data set that gives no `--mask-values`.

    With `is_strict`, a data set in which 255 may be either the target or ignored is rejected.
    """
    for path, values in values_by_mask.items():
        for value in set(values) - {0, 1, 255}:
            raise _make_value_error(path, value)
    with_1, with_255 = (
        [path for path, values in values_by_mask.items() if value in values] for value in (1, 255)
    )
    if is_strict and with_1 and with_255 and not set(with_1) & set(with_255):
        raise InputError(
            f"{with_1[0]} contains 0 and 1, {with_255[0]} contains 0 and 255, and no mask has "
            "both. Pass --mask-values 1,255 if both mark the target, or --mask-values 1 if 255 "
            "means ignore."
        )
    return (1,) if with_1 else (255,)


def convert_to_labels(mask: NDArray[np.uint8], target_values: Sequence[int]) -> NDArray[np.uint8]:
    """Return FIRE for `target_values`, IGNORED for any other 255, and otherwise BACKGROUND."""
    table = np.full(256, BACKGROUND, np.uint8)
    table[255] = IGNORED
    table[list(target_values)] = FIRE
    return table[mask]


def _get_row_direction(grid: Grid | None) -> int:
    """1 where rows run north, -1 where they run south, and 0 without an affine transform."""
    is_affine = grid is not None and isinstance(grid.placement, Affine)
    return int(np.sign(grid.placement.e)) if grid and is_affine else 0


def _make_value_error(path: Path, value: float) -> InputError:
    return InputError(
        f"{path}: holds the value {value:g}, but a mask is 0 for background and 1 or 255 for the "
        "target. Save it with those values, or list the target's values with --mask-values."
    )
