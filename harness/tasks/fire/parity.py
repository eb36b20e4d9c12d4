"""Choosing the validation tiles on which a device's engine is checked."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from harness.data.masks import FIRE, IGNORED
from harness.data.scene_cache import Scene
from harness.data.tiling import Span, cut, fill_no_data, tile_grid
from harness.tasks.fire.scoring import label_scores
from harness.tasks.parity import ParityTiles

MIN_FIRE_PIXELS = 200
HOTTEST_TILES = 4


class _Tile(NamedTuple):
    scene: Scene
    rows: Span
    columns: Span
    fire_pixels: int
    peak: float


def choose_parity_tiles(scenes: Sequence[Scene], tile: int, batch: int) -> ParityTiles:
    """The hottest tiles, which are the ones to overflow FP16, then those with most fire."""
    tiles = [one for scene in scenes for one in _tiles(scene, tile)]
    tiles.sort(key=lambda one: -one.peak)
    tiles[HOTTEST_TILES:] = sorted(tiles[HOTTEST_TILES:], key=lambda one: -one.fire_pixels)
    fire_pixels = np.cumsum([one.fire_pixels for one in tiles])
    enough = int(np.searchsorted(fire_pixels, min(MIN_FIRE_PIXELS, fire_pixels[-1]))) + 1
    count = -(-max(enough, HOTTEST_TILES) // batch) * batch
    inputs = np.zeros((count, len(scenes[0].pixels()), tile, tile), np.float32)
    labels = np.full((count, tile, tile), IGNORED, np.uint8)
    for number, (scene, rows, columns, _, _) in enumerate(tiles[:count]):
        corner = rows.covered.start, columns.covered.start
        square = cut(scene.pixels(), *corner, tile, np.nan)
        inputs[number] = fill_no_data(square, scene.preprocessing.no_data_fill)
        owned = scene.labels()[rows.owned, columns.owned]
        labels[number, rows.owned_in_tile, columns.owned_in_tile] = owned
    return ParityTiles(inputs, labels, label_scores)


def _tiles(scene: Scene, tile: int) -> list[_Tile]:
    pixels, labels = scene.pixels(), scene.labels()
    return [
        _Tile(
            scene,
            rows,
            columns,
            int(np.count_nonzero(labels[rows.owned, columns.owned] == FIRE)),
            float(fill_no_data(pixels[:, rows.owned, columns.owned], "zero").max()),
        )
        for rows, columns in tile_grid(labels.shape, tile)
    ]
