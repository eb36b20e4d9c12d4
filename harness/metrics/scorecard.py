"""Everything that is reported about one detector on one split."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from harness.metrics.events import Events, event_f1, match_events
from harness.metrics.maps import ScoreMap
from harness.metrics.ranking import area_under_steps, rank
from harness.metrics.resampling import precision_curve, resample_weights, with_intervals
from harness.metrics.threshold import best_fire_threshold
from harness.scores import Scores

FIRE_SIZES_PIXELS = {"1": 1, "2-4": 2, "5-16": 5, "17+": 17}
# Fewer scenes than this are divided into at least MIN_BLOCKS blocks for resampling.
MIN_RESAMPLED_SCENES, MIN_BLOCKS = 10, 30


@dataclass(frozen=True)
class _Blocks:
    """The units that are resampled: each scene as `side` x `side` blocks."""

    scenes: Iterable[ScoreMap]
    side: int

    @classmethod
    def divide(cls, scenes: Iterable[ScoreMap]) -> "_Blocks":
        scene_count = sum(1 for _ in itertools.islice(scenes, MIN_RESAMPLED_SCENES))
        is_few = scene_count < MIN_RESAMPLED_SCENES
        return cls(scenes, math.ceil(math.sqrt(MIN_BLOCKS / scene_count)) if is_few else 1)

    def __iter__(self) -> Iterator[ScoreMap]:
        return itertools.chain.from_iterable(map(self.split_scene, self.scenes))

    def split_scene(self, scene: ScoreMap) -> Iterator[ScoreMap]:
        height, width = self._get_block_shape(scene.scores.shape)
        for row, column in itertools.product(range(self.side), repeat=2):
            rows = slice(row * height, (row + 1) * height)
            yield scene.part((rows, slice(column * width, (column + 1) * width)))

    def count_events(self, events: Events, shape: tuple[int, ...]) -> NDArray[np.int64]:
        """Return `Events.counts` for each block. An event counts where its first pixel is."""
        height, width = self._get_block_shape(shape)
        selections = (
            events.fire_indices[events.fire_found],
            events.fire_indices,
            events.alarm_indices[events.alarm_is_true],
            events.alarm_indices[~events.alarm_is_true],
        )
        return np.column_stack(
            [
                np.bincount(rows // height * self.side + columns // width, minlength=self.side**2)
                for rows, columns in (np.divmod(indices, shape[1]) for indices in selections)
            ]
        )

    def _get_block_shape(self, shape: tuple[int, ...]) -> tuple[int, int]:
        return -(-shape[0] // self.side), -(-shape[1] // self.side)


def score_scenes(
    scenes: Iterable[ScoreMap], thresholds: Mapping[str, float | None] | None = None
) -> Scores:
    """Score scenes that hold at least one fire; `scenes` is read several times.

    Give the validation split's `thresholds` for any other split; with none they are chosen here.
    """
    blocks = _Blocks.divide(scenes)
    ranking = rank(blocks)
    if thresholds is None:
        iou = ranking.hits / (ranking.alarms + ranking.hits[0] - ranking.hits)
        thresholds = {
            "fire_f1": best_fire_threshold(scenes, ranking),
            "iou": float(ranking.thresholds[iou.argmax()]),
        }
    cuts = {name: np.inf if value is None else value for name, value in thresholds.items()}
    events, overlaps, block_counts = [], [], []
    for scene in scenes:
        events.append(match_events(scene, cuts["fire_f1"]))
        block_counts.append(blocks.count_events(events[-1], scene.scores.shape))
        for block in blocks.split_scene(scene):
            fire, alarm = block.fire(), block.at_least(cuts["iou"])
            overlaps.append((np.count_nonzero(fire & alarm), np.count_nonzero(fire | alarm)))

    counts = np.concatenate(block_counts)
    weights = resample_weights(counts[:, 1])
    shared, either = (weights @ np.array(overlaps)).T
    drawn = {
        "ap": area_under_steps(weights @ ranking.coarse_hits, weights @ ranking.coarse_alarms),
        "fire_f1": event_f1(*(weights @ counts).T),
        "iou": shared / either,
    }
    drawn["ap"][0] = ranking.average_precision
    found, fires, _, false_alarms = counts.sum(axis=0).tolist()
    return Scores(
        **with_intervals(drawn),
        thresholds=dict(thresholds),
        counts={"scenes": len(events), "fires": fires, "found": found, "false": false_alarms},
        found_by_size=_found_by_size(events),
        recall_precision=precision_curve(ranking),
    )


def _found_by_size(events: list[Events]) -> dict[str, tuple[int, int]]:
    pixels = np.concatenate([scene.fire_pixels for scene in events])
    found = np.concatenate([scene.fire_found for scene in events])
    size_class = np.digitize(pixels, list(FIRE_SIZES_PIXELS.values()))
    return {
        name: (int(found[size_class == number].sum()), int((size_class == number).sum()))
        for number, name in enumerate(FIRE_SIZES_PIXELS, 1)
    }
