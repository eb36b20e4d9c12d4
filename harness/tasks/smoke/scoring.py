"""Scoring a smoke model. This is the only place that masks reach."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from harness.data.masks import IGNORED
from harness.data.tile_set import TileSet, TileSplit
from harness.data.tiling import Predict
from harness.errors import ModelFault
from harness.metrics.tiles import best_tile_threshold, score_tiles
from harness.scores import Scores
from harness.tasks.parity import Outputs


def label_scores(outputs: Outputs, size: tuple[int, ...]) -> Outputs:
    if outputs.shape[1:] != (1 + size[0] * size[1],):
        raise ModelFault(f"its output is {outputs.shape}, not a tile's logit and then its map's")
    return outputs[:, 0]


def smoke_map(output: Outputs) -> Outputs:
    side = round((len(output) - 1) ** 0.5)
    return output[1:].reshape(side, side)


def tile_outputs(model: Predict, split: TileSplit, batch: int) -> Iterator[Outputs]:
    pixels = split.pixels()
    for start in range(0, len(pixels), batch):
        outputs = model(pixels[start : start + batch].astype(np.float32))
        label_scores(outputs, pixels.shape[2:])
        if np.isnan(outputs).any():
            raise ModelFault("it gives NaN on these tiles")
        yield from outputs


def score_model(
    model: Predict, tiles: TileSet, split: str, batch: int, val: Scores | None = None
) -> Scores:
    """Masks choose nothing: a pixel is smoke from a logit of 0, in a tile that has smoke."""
    labels = tiles.splits[split].labels
    masks = tiles.masks[split].by_number() if has_masks(tiles) else {}
    logits = np.empty(len(labels), np.float32)
    # For each tile, the pixels in both mask and map, in either, and in the mask.
    counts = np.zeros((len(labels), 3), np.int64)
    for number, output in enumerate(tile_outputs(model, tiles.splits[split], batch)):
        logits[number] = output[0]
        if number in masks:
            counts[number] = _overlap(smoke_map(output) >= 0, masks[number])
    threshold = val.thresholds["tile_f1"] if val else best_tile_threshold(logits, labels)
    assert threshold is not None
    overlaps = np.where(
        logits[:, None].astype(float) >= threshold, counts[:, :2], counts[:, 2:] * [0, 1]
    )
    return score_tiles(logits, labels, threshold, overlaps if masks else None)


def has_masks(tiles: TileSet) -> bool:
    return bool(tiles.masks) and all(masks.numbers for masks in tiles.masks.values())


def _overlap(found: NDArray[np.bool_], mask: NDArray[np.uint8]) -> list[int]:
    smoke, found = mask == 1, found & (mask != IGNORED)
    return [int(np.count_nonzero(part)) for part in (found & smoke, found | smoke, smoke)]
