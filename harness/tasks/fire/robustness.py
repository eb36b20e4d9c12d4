"""Robustness checks: validation tiles, modified to show what validation itself may not contain."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from harness.data.large_fires import estimate_saturation_ranges, saturate_fire
from harness.data.masks import IGNORED
from harness.data.overview import sample_blocks
from harness.data.scene_cache import Scene
from harness.data.tiling import cut, fill_no_data
from harness.errors import ModelFault
from harness.metrics.events import label_groups, match_events
from harness.metrics.maps import ScoreMap
from harness.models.inference import OnnxModel
from harness.scores import Scores
from harness.tasks.fire.scoring import label_scores
from harness.tasks.fp16_check import check_fp16_range
from harness.tasks.task import CheckResult

TILE_COUNT = 16
FIRE_SIDES_PIXELS = (1, 2, 3, 5, 8, 20)
# A planted fire is found if this fraction of its pixels are alarms.
MIN_FIRE_COVERAGE = 0.25
MIN_FOUND_FRACTION = 0.75
# A modification may change this many alerts, or this fraction of them if that is more.
MAX_CHANGED_ALERTS, MAX_CHANGED_FRACTION = 2, 0.25
MAX_GROWTH_PIXELS = 2
CLOUD_FRACTION = 0.8
# In spreads of the scene.
CLOUD_NOISE = 0.005
# Alerts are compared from this far outside the cloud, and up to this far from a no-data edge.
MARGIN_PIXELS = 12
EDGE_DISTANCE_PIXELS = 3

Tile = NDArray[np.float16]
Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class _Sample:
    """A tile around one fire pixel of a validation scene."""

    scene: Scene
    top: int
    left: int
    # The fire pixel's column in the tile.
    fire_column: int

    def cut_tile(self) -> Tile:
        size = self.scene.preprocessing.tile
        return cut(self.scene.pixels(), self.top, self.left, size, np.nan).copy()


@dataclass(frozen=True)
class _Context:
    model_path: Path
    samples: Sequence[_Sample]
    scenes: Sequence[Scene]
    threshold: float

    def make_inputs(self, tiles: Sequence[Tile]) -> NDArray[np.float32]:
        fill = self.scenes[0].preprocessing.no_data_fill
        return np.stack([fill_no_data(tile, fill) for tile in tiles])

    def find_alarms(self, tiles: Sequence[Tile]) -> Mask:
        inputs = self.make_inputs(tiles)
        logits = label_scores(OnnxModel(self.model_path)(inputs), inputs.shape[2:])
        return np.asarray((logits >= self.threshold) & ~np.isnan(np.stack(tiles)[:, 0]))


def run_check(name: str, model_path: Path, scenes: Sequence[Scene], val: Scores) -> CheckResult:
    threshold = val.thresholds["fire_f1"]
    threshold = np.inf if threshold is None else threshold
    try:
        return CHECKS[name](_Context(model_path, _choose_samples(scenes), scenes, threshold))
    except ModelFault as fault:
        return CheckResult(passed=False, detail=str(fault))


def _choose_samples(scenes: Sequence[Scene]) -> list[_Sample]:
    with_fire = sorted((s for s in scenes if s.counts.fire_pixels), key=lambda scene: scene.id)
    samples = []
    for index in range(TILE_COUNT):
        repetition, scene_index = divmod(index, len(with_fire))
        scene = with_fire[scene_index]
        anchors, size = scene.anchors("fire"), scene.preprocessing.tile
        row, column = anchors[repetition % len(anchors)].tolist()
        last_corner = np.subtract(scene.labels().shape, size).clip(min=0)
        top, left = np.clip([row - size // 2, column - size // 2], 0, last_corner).tolist()
        samples.append(_Sample(scene, top, left, column - left))
    return samples


def _check_saturated_fires(context: _Context) -> CheckResult:
    """Plant one square fire of each size in each tile, at its lowest or highest saturation."""
    ranges = dict(zip(context.scenes, estimate_saturation_ranges(context.scenes), strict=True))
    tiles, windows = [], []
    for index, sample in enumerate(context.samples):
        tile, saturation = sample.cut_tile(), ranges[sample.scene][index % 2]
        is_fire = np.zeros(tile.shape[1:], bool)
        extent = np.minimum(sample.scene.labels().shape, tile.shape[-1])
        for cell, side in enumerate(FIRE_SIDES_PIXELS):
            centre = (2 * np.array(divmod(cell, 3)) + 1) * extent // (4, 6)
            top, left = (centre - side // 2).clip(min=0)
            window = np.s_[top : top + side, left : left + side]
            if not np.isnan(tile[0][window]).any():
                is_fire[window] = True
                windows.append((side, index, window))
        labels = cut(sample.scene.labels(), sample.top, sample.left, len(is_fire), IGNORED)
        saturate_fire(tile, labels, is_fire, saturation)
        tiles.append(tile)
    alarms = context.find_alarms(tiles)
    found: dict[int, list[bool]] = {}
    for side, index, window in sorted(windows, key=lambda item: item[0]):
        found.setdefault(side, []).append(alarms[index][window].mean() >= MIN_FIRE_COVERAGE)
    counts = (f"{sum(hits)} of {len(hits)} at {side}" for side, hits in found.items())
    return CheckResult(
        passed=all(np.mean(hits) >= MIN_FOUND_FRACTION for hits in found.values()),
        detail=f"found {', '.join(counts)} pixels a side"
        if found
        else "no valid area to plant fires in",
    )


def _check_fp16_range(context: _Context) -> CheckResult:
    inputs = context.make_inputs([sample.cut_tile() for sample in context.samples[:2]])
    limit = context.scenes[0].preprocessing.scaling.limit
    return check_fp16_range(context.model_path, inputs, limit)


def _check_cloud_cover(context: _Context) -> CheckResult:
    """Scale each tile as if flat, cold cloud covered most of its scene and part of the tile."""
    rng, tiles, regions = np.random.default_rng(0), [], []
    for sample in context.samples:
        scene, tile = sample.scene, sample.cut_tile().astype(np.float32)
        width = min(tile.shape[-1], scene.labels().shape[1])
        columns = np.arange(tile.shape[-1])
        # The distance into the clear side of the tile, which is the side that has the fire.
        is_fire_right = sample.fire_column >= width // 2
        distances = columns - width // 4 if is_fire_right else width - width // 4 - columns
        coldest = np.nanmin(tile)
        cloud = coldest + CLOUD_NOISE * rng.standard_normal(tile.shape, np.float32)
        clouded = np.where(distances < 0, cloud, tile)
        clear_fraction = np.count_nonzero(~np.isnan(tile[0]) & (distances >= 0)) / tile[0].size
        cloud_count = round(clear_fraction * CLOUD_FRACTION / (1 - CLOUD_FRACTION))
        rest_of_scene = [cloud] * cloud_count
        scaling = scene.preprocessing.scaling
        if scaling.is_fixed_for(scene.is_calibrated):
            tiles += [tile.astype(np.float16), clouded.astype(np.float16)]
        else:
            # Per-scene scaling ignores gain and offset, so scaled values can be scaled again.
            for parts in ([tile], [clouded, *rest_of_scene]):
                pixels = np.concatenate(parts, axis=2)
                statistics = scaling.compute_statistics(pixels, sample_blocks(pixels))
                tiles.append(scaling.apply(parts[0], statistics))
        regions.append(np.broadcast_to(distances >= MARGIN_PIXELS, tile.shape[1:]))
    return _compare_alerts(context, tiles, regions, f"under {CLOUD_FRACTION:.0%} cloud elsewhere")


def _check_no_data_edges(context: _Context) -> CheckResult:
    """End each tile's data just beside its fire, as the edge of a swath or a small scene does."""
    tiles, regions = [], []
    for sample in context.samples:
        tile = sample.cut_tile()
        direction = 1 if sample.fire_column >= tile.shape[-1] // 2 else -1
        distances = EDGE_DISTANCE_PIXELS - direction * (
            np.arange(tile.shape[-1]) - sample.fire_column
        )
        tiles += [tile, np.where(distances < 0, np.nan, tile)]
        is_near_edge = (distances >= 0) & (distances < MARGIN_PIXELS)
        regions.append(np.broadcast_to(is_near_edge, tile.shape[1:]))
    return _compare_alerts(context, tiles, regions, "beside a no-data edge")


def _compare_alerts(
    context: _Context, tiles: Sequence[Tile], regions: Sequence[Mask], condition: str
) -> CheckResult:
    """`tiles` alternate between original and modified; alerts are compared inside `regions`."""
    alarms = context.find_alarms(tiles)
    alert_count = lost_count = new_count = 0
    for original, modified, region in zip(alarms[::2], alarms[1::2], regions, strict=True):
        is_kept = match_events(ScoreMap(modified, original, region), 1).fire_found
        alert_count += len(is_kept)
        lost_count += int(np.count_nonzero(~is_kept))
        # An alert that spreads far beyond its original pixels counts as new.
        is_near_original = ndimage.maximum_filter(original, 2 * MAX_GROWTH_PIXELS + 1)
        new_count += label_groups(modified & region & ~is_near_original)[1]
    return CheckResult(
        passed=lost_count + new_count
        <= max(MAX_CHANGED_ALERTS, MAX_CHANGED_FRACTION * alert_count),
        detail=f"{lost_count} of {alert_count} alerts are lost and {new_count} new {condition}",
    )


CHECKS: dict[str, Callable[[_Context], CheckResult]] = {
    "saturated_fires": _check_saturated_fires,
    "fp16_range": _check_fp16_range,
    "cloud_cover": _check_cloud_cover,
    "no_data_edges": _check_no_data_edges,
}
