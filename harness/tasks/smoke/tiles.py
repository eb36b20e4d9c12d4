"""A smoke data set as the rest of the product sees it, without torch."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from harness.data.pictures import OUTLINE_COLOUR, colour_picture, outline, write_sheet
from harness.data.simulator.smoke import synthesise_smoke
from harness.data.tile_set import TileSet, open_tile_set
from harness.models.inference import OnnxModel
from harness.progress import SILENT, Progress
from harness.scores import Scores
from harness.tasks.kind import Survey
from harness.tasks.options import TaskOptions
from harness.tasks.parity import ParityTiles
from harness.tasks.smoke.facts import FACTS
from harness.tasks.smoke.scoring import label_scores, smoke_map, tile_outputs
from harness.tasks.task import DataInfo

PARITY_TILES, EXAMPLES_PER_KIND, EXAMPLE_PIXELS, SHEET_TILES = 16, 6, 128, 6
KINDS = {(True, True): "Hits", (True, False): "Misses", (False, True): "False alarms"}
LABELS = {True: "smoke", False: "no smoke"}
COLUMNS = {
    "split": ("Split", ""),
    "tiles": ("Tiles", ","),
    "smoke_tiles": ("With smoke", ","),
    "masks": ("Masks for scoring", ","),
}

synthesise = synthesise_smoke


@dataclass(frozen=True)
class SmokeTiles:
    tiles: TileSet

    @property
    def data(self) -> DataInfo:
        tiles = self.tiles
        return DataInfo(
            source=str(tiles.source),
            location=str(tiles.source.absolute()),
            fingerprint=tiles.fingerprint,
            simulator=tiles.simulator,
            splits={name: split for split, one in tiles.splits.items() for name in one.names},
            splits_by_id={
                tile_id: name for name, split in tiles.splits.items() for tile_id in split.ids
            },
            split_method=tiles.options.split_method,
            mask_values=tiles.options.mask_values,
            preprocessing=tiles.preprocessing,
        )

    def parity_tiles(self, batch: int) -> ParityTiles:
        val = self.tiles.splits["val"]
        numbers = np.resize(_alternating(val.labels), -(-PARITY_TILES // batch) * batch)
        inputs, labels = val.pixels()[numbers], val.labels[numbers]
        return ParityTiles(inputs.astype(np.float32), labels.astype(np.uint8), label_scores)

    def examples(self, onnx: Path, batch: int, val: Scores) -> dict[str, list[Image.Image]]:
        """With the model's smoke outlined."""
        split, threshold = self.tiles.splits["val"], val.thresholds["tile_f1"]
        assert threshold is not None
        found: dict[str, list[Image.Image]] = {kind: [] for kind in KINDS.values()}
        outputs = tile_outputs(OnnxModel(onnx), split, batch)
        for pixels, label, output in zip(split.pixels(), split.labels, outputs, strict=True):
            kind = KINDS.get((label, float(output[0]) >= threshold))
            if kind and len(found[kind]) < EXAMPLES_PER_KIND:
                picture = self.picture(pixels, smoke_map(output) >= 0)
                found[kind].append(picture.resize((EXAMPLE_PIXELS, EXAMPLE_PIXELS)))
        return found

    def picture(self, pixels: NDArray[np.float16], smoke: NDArray[np.bool_] | None) -> Image.Image:
        centres, spreads = np.array(self.tiles.preprocessing.scaling.fixed).T[..., None, None]
        colour = colour_picture(pixels * spreads + centres)
        if smoke is not None:
            colour[outline(smoke, 2)] = OUTLINE_COLOUR
        return Image.fromarray(colour)


def open_validation(
    data: Path | str, options: TaskOptions, progress: Progress = SILENT
) -> SmokeTiles:
    return SmokeTiles(open_tile_set(data, options.get_data_options(FACTS.tile), progress))


def survey(data: Path, options: TaskOptions, sheet: Path, progress: Progress) -> Survey:
    opened = open_validation(data, options, progress)
    rows, splits = [], []
    for name, split in opened.tiles.splits.items():
        masks = opened.tiles.masks.get(name)
        counts = name, len(split.labels), int(split.labels.sum()), masks and len(masks.numbers)
        splits.append(dict(zip(COLUMNS, counts, strict=True)))
        rows.append(
            [
                (
                    f"{name}, {LABELS[split.labels[n]]}: {Path(split.names[n]).stem}",
                    opened.picture(split.pixels()[n], None),
                )
                for n in _alternating(split.labels)[:SHEET_TILES]
            ]
        )
    write_sheet(sheet, rows)
    return Survey(
        opened.tiles.simulator, opened.tiles.preprocessing, splits, COLUMNS, 0, "with their labels"
    )


def _alternating(labels: NDArray[np.bool_]) -> NDArray[np.int64]:
    """The tiles' numbers, with and without smoke in turn."""
    return np.argsort(np.where(labels, np.cumsum(labels), np.cumsum(~labels) + 0.5))
