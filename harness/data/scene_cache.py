"""One scene, scaled and stored so that any tile or crop of it is a memory-mapped slice."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel
from scipy import ndimage

from harness.data.inventory import Entry, Inventory
from harness.data.masks import BACKGROUND, FIRE, IGNORED, convert_to_labels
from harness.data.preprocessing import Preprocessing
from harness.data.rasters import Image
from harness.data.scaling import Statistics
from harness.data.stacks import stacked_file
from harness.data.tiling import fill_no_data, tile_grid
from harness.locations import cache_dir
from harness.storage import atomic_path

# Places to centre training crops on: fires, bright things that are not fires, and anywhere.
AnchorKind = Literal["fire", "bright", "any"]
MAX_FIRE_ANCHORS = 1024
PIXELS_PER_ANCHOR = 2048
STRIP_PIXELS = 2048**2


class TileCounts(BaseModel, frozen=True):
    """Pixels count once, however many tiles overlap them. Tiles with no data do not count."""

    tiles: int = 0
    fire_tiles: int = 0
    pixels: int = 0
    valid_pixels: int = 0
    fire_pixels: int = 0


@dataclass(frozen=True)
class Scene:
    name: str
    # A digest of the image's pixel values.
    id: str
    group: str
    split: str
    labelled: bool
    # Of the image's and the mask's content and how they were read.
    digest: str
    counts: TileCounts
    # Relative to the cache, so that it holds on another machine that has a copy.
    stem: Path
    preprocessing: Preprocessing
    is_calibrated: bool
    # The centre and spread that this scene was scaled with.
    statistics: Statistics

    def pixels(self) -> NDArray[np.float16]:
        """(bands, rows, columns), scaled, NaN for no-data."""
        return self._mapped("pixels")

    def labels(self) -> NDArray[np.uint8]:
        """BACKGROUND, FIRE or IGNORED. No-data and all of an unlabelled scene are IGNORED."""
        return self._mapped("labels")

    def anchors(self, kind: AnchorKind) -> NDArray[np.int32]:
        return self._mapped(kind)

    def cache_files(self) -> list[Path]:
        parts = ("pixels", "labels", *get_args(AnchorKind))
        return [Path(f"{self.stem}.{part}.npy") for part in parts]

    def _mapped(self, part: str) -> NDArray[Any]:
        return np.asarray(np.load(cache_dir() / f"{self.stem}.{part}.npy", mmap_mode="r"))


def store_scene(
    stem: Path, image: Image, mask: NDArray[np.uint8] | None, entry: Entry, inventory: Inventory
) -> TileCounts:
    """Write the scene's arrays strip by strip, so that memory use does not grow with its size."""
    preprocessing, (_, height, width) = inventory.preprocessing, image.shape
    strip_rows, rng = max(1, STRIP_PIXELS // width), np.random.default_rng(0)
    anchors: dict[AnchorKind, list[NDArray[np.int32]]] = {
        kind: [] for kind in get_args(AnchorKind)
    }
    valid_count = fire_count = 0
    paths = {part: Path(f"{stem}.{part}.npy") for part in ("pixels", "labels", *anchors)}
    with (
        stacked_file(paths["pixels"], np.float16, image.shape) as append_pixels,
        stacked_file(paths["labels"], np.uint8, (height, width)) as append_labels,
    ):
        for top in range(0, height, strip_rows):
            rows = slice(top, top + strip_rows)
            values = preprocessing.convert(image, image.read(rows, slice(0, width)))
            pixels = preprocessing.scaling.apply(values, inventory.get_statistics(entry))
            has_data = ~np.isnan(values[0])
            labels = np.full(has_data.shape, IGNORED, np.uint8)
            if mask is not None:
                np.copyto(
                    labels, convert_to_labels(mask[rows], inventory.target_values), where=has_data
                )
            append_pixels(pixels)
            append_labels(labels)
            valid_count += int(np.count_nonzero(has_data if mask is None else labels != IGNORED))
            fire_count += int(np.count_nonzero(labels == FIRE))
            for kind, positions in _choose_anchors(pixels, labels, has_data, rng).items():
                anchors[kind].append(positions + np.array([top, 0], np.int32))
    for kind, parts in anchors.items():
        with atomic_path(paths[kind]) as temporary_path:
            np.save(temporary_path, np.concatenate(parts))
    pixels, labels = (np.load(paths[part], mmap_mode="r") for part in ("pixels", "labels"))
    tiles = [(a.covered, b.covered) for a, b in tile_grid(labels.shape, preprocessing.tile)]
    return TileCounts(
        tiles=sum(not np.isnan(pixels[0][window]).all() for window in tiles),
        fire_tiles=sum(bool((labels[window] == FIRE).any()) for window in tiles),
        pixels=height * width,
        valid_pixels=valid_count,
        fire_pixels=fire_count,
    )


def _choose_anchors(
    pixels: NDArray[np.float16],
    labels: NDArray[np.uint8],
    has_data: NDArray[np.bool_],
    rng: np.random.Generator,
) -> dict[AnchorKind, NDArray[np.int32]]:
    count = int(np.count_nonzero(has_data)) // PIXELS_PER_ANCHOR + 1
    return {
        "fire": _sample_fire_pixels(labels == FIRE, rng),
        "bright": _find_brightest(pixels, labels, count),
        "any": _to_positions(_sample(np.flatnonzero(has_data), count, rng), labels.shape),
    }


def _sample_fire_pixels(is_fire: NDArray[np.bool_], rng: np.random.Generator) -> NDArray[np.int32]:
    """Take the square root of each fire's pixel count, so that large fires do not dominate."""
    indices = rng.permutation(np.flatnonzero(is_fire))
    if indices.size:
        fire_ids = ndimage.label(is_fire, np.ones((3, 3)))[0].ravel()[indices]
        order = np.argsort(fire_ids, kind="stable")
        indices, fire_ids = indices[order], fire_ids[order]
        ranks = np.arange(len(fire_ids)) - np.searchsorted(fire_ids, fire_ids)
        indices = indices[ranks < np.sqrt(np.bincount(fire_ids)).round()[fire_ids]]
    return _to_positions(_sample(indices, MAX_FIRE_ANCHORS, rng), is_fire.shape)


def _sample(indices: NDArray[Any], count: int, rng: np.random.Generator) -> NDArray[Any]:
    return rng.choice(indices, min(count, len(indices)), replace=False)


def _find_brightest(
    pixels: NDArray[np.float16], labels: NDArray[np.uint8], count: int
) -> NDArray[np.int32]:
    (plane,) = fill_no_data(pixels[:1], "zero")
    contrast = plane - ndimage.uniform_filter(plane, 5)
    # Only among those that may be chosen: partitioning is slow where many values are equal.
    indices = np.flatnonzero(ndimage.maximum_filter(labels, 5) == BACKGROUND)
    if len(indices) > count:
        indices = indices[np.argpartition(contrast.ravel()[indices], -count)[-count:]]
    return _to_positions(np.sort(indices), plane.shape)


def _to_positions(indices: NDArray[Any], shape: tuple[int, ...]) -> NDArray[np.int32]:
    return np.stack(np.unravel_index(indices, shape), axis=1).astype(np.int32)
