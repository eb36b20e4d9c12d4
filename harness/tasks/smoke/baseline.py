"""The no-learning baseline: the difference of two bands, as haze indices have it."""

import itertools

import numpy as np

from harness.data.tile_set import TileSet
from harness.metrics import average_precision
from harness.metrics.tiles import best_tile_threshold
from harness.scores import Scores
from harness.tasks.parity import Outputs
from harness.tasks.smoke.scoring import score_model

SAMPLE_STEP = 8
# A tile scores as its pixels do at this percentile.
PERCENTILE = 95
BATCH = 8


def score_baseline(tiles: TileSet) -> tuple[Scores, Scores]:
    """Like a model, it gets to choose its bands and its threshold on validation's labels."""
    labels = tiles.splits["val"].labels
    sample = tiles.splits["val"].pixels()[..., ::SAMPLE_STEP, ::SAMPLE_STEP].astype(np.float32)
    scores = {
        (a, b): np.percentile(sample[:, a] - sample[:, b], PERCENTILE, axis=(1, 2))
        for a, b in itertools.permutations(range(tiles.bands), 2)
    }
    bright, dark = best = max(scores, key=lambda pair: average_precision(scores[pair], labels))
    threshold = best_tile_threshold(scores[best], labels)

    def model(pixels: Outputs) -> Outputs:
        index = pixels[:, bright] - pixels[:, dark] - threshold
        tile = np.percentile(index[:, ::SAMPLE_STEP, ::SAMPLE_STEP], PERCENTILE, axis=(1, 2))
        return np.column_stack([tile, index.reshape(len(index), -1)])

    val = score_model(model, tiles, "val", BATCH)
    return val, score_model(model, tiles, "test", BATCH, val)
