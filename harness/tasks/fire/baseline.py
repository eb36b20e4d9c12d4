"""The non-learned baseline: the best on validation of four classical detectors."""

import functools
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import ndimage

from harness.data.scene_cache import Scene
from harness.data.tiling import fill_no_data
from harness.metrics.ranking import rank
from harness.metrics.scorecard import score_scenes
from harness.scores import Scores
from harness.tasks.fire.scoring import score_maps, spill_maps
from harness.tasks.task import BaselineScores

# (outer, inner) sides of the ring of background. The inner square keeps a fire out of it.
RING_SIDES_PIXELS = ((11, 3), (21, 7), (41, 15))
MEDIAN_SIDES_PIXELS = (5, 9)
TOP_HAT_SIDES_PIXELS = (3, 5, 9, 21)
MIN_DEVIATION = 0.05
STRIP_PIXELS = 2**20
# The widest filter reads this far from a pixel.
STRIP_MARGIN_ROWS = 20

Plane = NDArray[np.float32]
# From a scaled plane with no-data filled, and where it has data, to a score for each pixel.
Filter = Callable[[Plane, NDArray[np.bool_]], Plane]


class Detector(NamedTuple):
    name: str
    filter: Filter
    # Whether the scores are differences of scaled values, which can be given the scene's units.
    is_difference: bool = True
    in_scene_units: bool = False

    def apply(self, plane: NDArray[np.float16]) -> Plane:
        """Return the scores of a scaled plane, before any conversion to the scene's units."""
        scores = np.empty(plane.shape, np.float32)
        row_count = max(4 * STRIP_MARGIN_ROWS, STRIP_PIXELS // plane.shape[1])
        for top in range(0, len(plane), row_count):
            start = max(0, top - STRIP_MARGIN_ROWS)
            strip = plane[start : top + row_count + STRIP_MARGIN_ROWS]
            filtered = self.filter(fill_no_data(strip[None], "nearest")[0], ~np.isnan(strip))
            scores[top : top + row_count] = filtered[top - start :][:row_count]
        return scores

    def convert(self, scores: Plane, statistics: tuple[float, float]) -> Plane:
        centre, spread = statistics
        if not self.in_scene_units:
            return scores
        return scores * spread + centre * (self.filter is get_brightness)


def score_baseline(val: Sequence[Scene], test: Sequence[Scene], metric: str) -> BaselineScores:
    """Like a model, it chooses its detector, window, scaling and threshold on validation."""
    detector, val_scores = choose_detector(val, metric)
    test_maps = _convert_maps(detector, _filter_scenes(detector, test), test)
    return BaselineScores(detector.name, val_scores, score_maps(test_maps, test, val_scores))


def choose_detector(val: Sequence[Scene], metric: str) -> tuple[Detector, Scores]:
    best: tuple[Detector, Scores] | None = None
    has_per_scene_scaling = len({scene.statistics for scene in val}) > 1
    for detector in list_detectors():
        variants = [detector]
        if detector.is_difference and has_per_scene_scaling:
            name = f"{detector.name}, unscaled"
            variants.append(detector._replace(name=name, in_scene_units=True))
        with spill_maps(_filter_scenes(detector, val), val) as filtered:
            for variant in variants:
                maps = _convert_maps(variant, (score_map.scores for score_map in filtered), val)
                with spill_maps(maps, val) as converted:
                    best_value = best[1].values[metric] if best else -1
                    # AP alone takes a fraction of the time of all the metrics.
                    if metric == "ap" and rank(converted).average_precision <= best_value:
                        continue
                    scores = score_scenes(converted)
                if scores.values[metric] > best_value:
                    best = variant, scores
    assert best is not None
    return best


def list_detectors() -> list[Detector]:
    bind = functools.partial
    return [
        *(
            Detector(f"contextual threshold {a} x {a}", bind(compute_ring_contrast, a, b), False)
            for a, b in RING_SIDES_PIXELS
        ),
        *(
            Detector(f"median high pass {side} x {side}", bind(compute_median_high_pass, side))
            for side in MEDIAN_SIDES_PIXELS
        ),
        *(
            Detector(f"top-hat {side} x {side}", bind(compute_top_hat, side))
            for side in TOP_HAT_SIDES_PIXELS
        ),
        Detector("brightness", get_brightness),
    ]


def compute_ring_contrast(
    outer: int, inner: int, plane: Plane, has_data: NDArray[np.bool_]
) -> Plane:
    """Return each pixel's distance from the mean of a ring around it, in standard deviations."""

    def sum_ring(values: NDArray[np.float64]) -> NDArray[np.float64]:
        whole, hole = (
            ndimage.uniform_filter(values, side, mode="constant") * side**2
            for side in (outer, inner)
        )
        return np.asarray(whole - hole)

    values = np.where(has_data, plane, 0).astype(np.float64)
    count = sum_ring(has_data.astype(np.float64)).clip(min=1)
    mean = sum_ring(values) / count
    variance = (sum_ring(values**2) / count - mean**2).clip(min=MIN_DEVIATION**2)
    return np.asarray((values - mean) / np.sqrt(variance), np.float32)


def compute_median_high_pass(side: int, plane: Plane, has_data: NDArray[np.bool_]) -> Plane:
    # NumPy's vectorised sort is faster here than SciPy's median filter.
    windows = sliding_window_view(np.pad(plane, side // 2, "symmetric"), (side, side))
    medians = np.empty_like(plane)
    for index, row in enumerate(windows):
        medians[index] = np.sort(row.reshape(len(row), -1))[:, side**2 // 2]
    return plane - medians


def compute_top_hat(side: int, plane: Plane, has_data: NDArray[np.bool_]) -> Plane:
    return np.asarray(ndimage.white_tophat(plane, side))


def get_brightness(plane: Plane, has_data: NDArray[np.bool_]) -> Plane:
    return plane


def _filter_scenes(detector: Detector, scenes: Sequence[Scene]) -> Iterator[Plane]:
    """Filter as many scenes at a time as there are cores, so that memory use stays bounded."""
    worker_count = min(os.cpu_count() or 1, 8)
    with ThreadPoolExecutor(worker_count) as pool:
        for start in range(0, len(scenes), worker_count):
            planes = [scene.pixels()[0] for scene in scenes[start : start + worker_count]]
            yield from pool.map(detector.apply, planes)


def _convert_maps(
    detector: Detector, maps: Iterator[Plane], scenes: Sequence[Scene]
) -> Iterator[Plane]:
    for scores, scene in zip(maps, scenes, strict=True):
        yield detector.convert(scores, scene.statistics[0])
