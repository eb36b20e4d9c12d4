"""Scoring a detector on whole scenes, in memory that does not grow with their number."""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO

import numpy as np
from numpy.typing import NDArray

from harness.data.masks import FIRE, IGNORED
from harness.data.scene_cache import Scene
from harness.data.tiling import Predict, predict_scenes
from harness.errors import ModelFault
from harness.locations import cache_dir
from harness.metrics.maps import ScoreMap
from harness.metrics.scorecard import score_scenes
from harness.scores import Scores


def label_scores(outputs: NDArray[np.float32], size: tuple[int, ...]) -> NDArray[np.float32]:
    """Accepts one map, or two classes with fire second. Logits and probabilities rank alike."""
    if outputs.shape[1:] not in (size, (1, *size), (2, *size)):
        raise ModelFault(f"its output is {outputs.shape}, not one or two maps of the input's size")
    maps = outputs.reshape(len(outputs), -1, *size)
    return maps[:, 0] if maps.shape[1] == 1 else maps[:, 1] - maps[:, 0]


def scene_maps(
    model: Predict, scenes: Sequence[Scene], tile: int, batch: int
) -> Iterator[NDArray[np.float32]]:
    def predict(tiles: NDArray[np.float32]) -> NDArray[np.float32]:
        return label_scores(model(tiles), (tile, tile))

    fill = scenes[0].preprocessing.no_data_fill
    return predict_scenes((scene.pixels() for scene in scenes), predict, tile, batch, fill)


def score_model(
    model: Predict, scenes: Sequence[Scene], shape: tuple[int, ...], val: Scores | None = None
) -> Scores:
    return score_maps(scene_maps(model, scenes, shape[-1], shape[0]), scenes, val)


def score_maps(
    maps: Iterable[NDArray[np.float32]], scenes: Sequence[Scene], val: Scores | None = None
) -> Scores:
    with spill_maps(maps, scenes) as spilled:
        return score_scenes(spilled, val.thresholds if val else None)


@contextmanager
def spill_maps(
    maps: Iterable[NDArray[np.float32]], scenes: Sequence[Scene]
) -> Iterator[Iterable[ScoreMap]]:
    """Write `maps` to disk, so that they can be read several times."""
    # /tmp may be memory, so the cache holds them.
    with tempfile.TemporaryFile(dir=cache_dir()) as spill:
        for scores, scene in zip(maps, scenes, strict=True):
            if np.isnan(scores).any():
                raise ModelFault(f"it gives NaN on the {scene.split} scene {scene.name}")
            np.save(spill, scores)
        yield _Spilled(spill, scenes)


@dataclass(frozen=True)
class _Spilled:
    spill: IO[bytes]
    scenes: Sequence[Scene]

    def __iter__(self) -> Iterator[ScoreMap]:
        self.spill.seek(0)
        for scene in self.scenes:
            labels = scene.labels()
            yield ScoreMap(np.load(self.spill), labels == FIRE, labels != IGNORED)
