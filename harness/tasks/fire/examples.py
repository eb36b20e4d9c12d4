"""Small pictures of the fires that a model finds and misses, and of its false alarms."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

from harness.data.masks import FIRE, IGNORED
from harness.data.pictures import colour_picture
from harness.data.scene_cache import Scene
from harness.data.tiling import cut
from harness.metrics.events import label_groups
from harness.models.inference import OnnxModel
from harness.scores import Scores
from harness.tasks.fire.scoring import scene_maps

KINDS = ("Hits", "Misses", "False alarms")
PER_KIND, PER_SCENE = 6, 2
SIDE_PIXELS = 41
MAX_SEARCHED_PIXELS = 20_000_000


def examples(
    onnx: Path, scenes: Sequence[Scene], tile: int, batch: int, val: Scores
) -> dict[str, list[Image.Image]]:
    """At the threshold that Fire-F1 chose. Each picture has its event in the middle."""
    threshold = val.thresholds["fire_f1"]
    found: dict[str, list[Image.Image]] = {kind: [] for kind in KINDS}
    maps, searched = scene_maps(OnnxModel(onnx), scenes, tile, batch), 0
    for scene, scores in zip(scenes, maps, strict=True):
        labels = scene.labels()
        fire = labels == FIRE
        alarm = (scores >= (np.inf if threshold is None else threshold)) & (labels != IGNORED)
        places = (
            _groups(fire, alarm, True),
            _groups(fire, alarm, False),
            _groups(alarm, fire, False),
        )
        for pictures, centres in zip(found.values(), places, strict=True):
            room = min(max(PER_SCENE, -(-PER_KIND // len(scenes))), PER_KIND - len(pictures))
            pictures += [_picture(scene, at) for _, at in zip(range(room), centres, strict=False)]
        searched += labels.size
        if searched > MAX_SEARCHED_PIXELS or min(map(len, found.values())) == PER_KIND:
            break
    return found


def _groups(
    pixels: NDArray[np.bool_], others: NDArray[np.bool_], touching: bool
) -> Iterator[tuple[int, ...]]:
    ids, _ = label_groups(pixels)
    touched = set(ids[others].tolist())
    for number, box in enumerate(ndimage.find_objects(ids), 1):
        if (number in touched) == touching:
            yield tuple((side.start + side.stop) // 2 for side in box)


def _picture(scene: Scene, centre: tuple[int, ...]) -> Image.Image:
    top, left = (place - SIDE_PIXELS // 2 for place in centre)
    square: Any = cut(scene.pixels()[0], max(0, top), max(0, left), SIDE_PIXELS, np.nan)
    beyond = (max(0, -top), 0), (max(0, -left), 0)
    square = np.pad(square.astype(np.float32), beyond, constant_values=np.nan)
    # One hot pixel would otherwise turn all the ground black.
    square = np.arcsinh(square[None, :SIDE_PIXELS, :SIDE_PIXELS])
    return Image.fromarray(colour_picture(square, (0, 100)))
