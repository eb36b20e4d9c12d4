"""What a data set holds: the DenseMAE paper's Table 1, and a sheet of sample tiles."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage

from harness.data.dataset import Dataset
from harness.data.layout import SPLITS
from harness.data.masks import FIRE, IGNORED
from harness.data.pictures import (
    NO_DATA_COLOUR,
    OUTLINE_COLOUR,
    colour_picture,
    outline,
    write_sheet,
)
from harness.data.scene_cache import Scene
from harness.data.tiling import TILE_PIXELS, cut

SHEET_COLUMNS = 6


@dataclass(frozen=True)
class SplitSummary:
    split: str
    scenes: int
    patches: int
    positive_patches_pct: float | None
    positive_pixels: int
    positive_pixels_pct: float | None
    ignored_pixels_pct: float | None


def summarise(dataset: Dataset) -> list[SplitSummary]:
    return [_summarise_split(split, dataset.labelled(split)) for split in SPLITS]


def _summarise_split(split: str, scenes: list[Scene]) -> SplitSummary:
    total: Counter[str] = Counter()
    for scene in scenes:
        total.update(scene.counts.model_dump())
    return SplitSummary(
        split,
        len(scenes),
        total["tiles"],
        _percent(total["fire_tiles"], total["tiles"]),
        total["fire_pixels"],
        _percent(total["fire_pixels"], total["valid_pixels"]),
        _percent(total["pixels"] - total["valid_pixels"], total["pixels"]),
    )


def _percent(part: int, whole: int) -> float | None:
    return 100 * part / whole if whole else None


def draw_sheet(dataset: Dataset, path: Path) -> None:
    """One row for each split. Fires are ringed in orange, and ignored pixels are blue."""
    rng, rows = np.random.default_rng(0), []
    for split in SPLITS:
        scenes = [scene for scene in dataset.labelled(split) if scene.counts.tiles]
        shown = [scenes[number] for number in rng.permutation(len(scenes))[:SHEET_COLUMNS]]
        rows.append([(f"{split}: {Path(s.name).stem[-28:]}", _sample_tile(s, rng)) for s in shown])
    write_sheet(path, rows)


def _sample_tile(scene: Scene, rng: np.random.Generator) -> Image.Image:
    centre = rng.choice(scene.anchors("fire" if scene.counts.fire_pixels else "any"))
    room = np.subtract(scene.labels().shape, TILE_PIXELS).clip(min=0)
    top, left = np.clip(centre - TILE_PIXELS // 2, 0, room)
    labels = cut(scene.labels(), top, left, TILE_PIXELS, IGNORED)
    colour = colour_picture(cut(scene.pixels(), top, left, TILE_PIXELS, np.nan))
    colour[labels == IGNORED] = NO_DATA_COLOUR
    colour[outline(ndimage.binary_dilation(labels == FIRE, iterations=4), 1)] = OUTLINE_COLOUR
    return Image.fromarray(colour)
