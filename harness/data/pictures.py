"""Pictures of scenes, for people."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw
from scipy import ndimage

from harness.storage import atomic_path

NO_DATA_COLOUR = (30, 50, 110)
OUTLINE_COLOUR = (255, 110, 0)
CELL_PIXELS, CAPTION_PIXELS, CAPTION_CHARACTERS = 224, 18, 36


def colour_picture(
    values: NDArray[Any], percentiles: Sequence[float] = (0.5, 99.9)
) -> NDArray[np.uint8]:
    """One band is grey, three are red, green and blue, and more begin with blue, green and red."""
    shown = np.asarray(values[2::-1] if len(values) > 3 else values, np.float32)
    has_data = ~np.isnan(shown[0])
    colour = np.empty((*has_data.shape, 3), np.uint8)
    if has_data.any():
        ends = np.percentile(shown[:, has_data], percentiles)
        colour[:] = np.moveaxis(np.interp(np.nan_to_num(shown), ends, [0, 255]), 0, 2)
    colour[~has_data] = NO_DATA_COLOUR
    return colour


def outline(region: NDArray[np.bool_], thickness: int) -> NDArray[np.bool_]:
    return np.asarray(ndimage.binary_dilation(region, iterations=thickness) & ~region)


def write_sheet(path: Path, rows: Sequence[Sequence[tuple[str, Image.Image]]]) -> None:
    """Rows of pictures under their captions."""
    width, height = CELL_PIXELS + 2, CELL_PIXELS + CAPTION_PIXELS
    sheet = Image.new("RGB", (max(1, *map(len, rows)) * width, len(rows) * height), "white")
    for row, cells in enumerate(rows):
        for column, (caption, picture) in enumerate(cells):
            left, top = column * width, row * height
            ImageDraw.Draw(sheet).text((left + 2, top + 4), caption[:CAPTION_CHARACTERS], "black")
            sheet.paste(picture.resize((CELL_PIXELS, CELL_PIXELS)), (left, top + CAPTION_PIXELS))
    write_png(path, sheet)


def write_png(path: Path, picture: Image.Image) -> None:
    with atomic_path(path) as draft:
        picture.save(draft, "PNG", compress_level=3)
