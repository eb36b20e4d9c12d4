"""Large fires that saturate the sensor, which few data sets contain and every model must find."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness.data.masks import BACKGROUND
from harness.data.planck import radiance
from harness.data.scene_cache import Scene

# MODIS band 22 and SEVIRI saturate at about this temperature, and VIIRS I4 at 367 K.
MIN_SATURATION_K = 335.0
# In spreads above the centre. If 335 K is lower than this, the band is not mid-wave infrared.
MIN_SCALED_SATURATION = 3.0
SATURATION_PERCENTILE = 75
MAX_SAMPLED_SCENES = 256
MIN_LENGTH_PIXELS, MAX_LENGTH_PIXELS = 3, 40


def draw_fire_shape(
    rng: np.random.Generator, side: int, max_length: int = MAX_LENGTH_PIXELS
) -> NDArray[np.bool_]:
    """Return a (side, side) mask of a rectangle or ellipse near the centre, at any angle."""
    length = np.exp(rng.uniform(*np.log([MIN_LENGTH_PIXELS, max_length])))
    width = length if rng.random() < 0.5 else length ** rng.uniform(0.1, 1)
    angle = rng.uniform(0, np.pi) * (rng.random() < 0.7)
    rows, columns = np.indices((side, side)) - (side - 1) / 2 - rng.uniform(-0.5, 0.5, (2, 1, 1))
    along = (columns * np.cos(angle) + rows * np.sin(angle)) / (length / 2)
    across = (rows * np.cos(angle) - columns * np.sin(angle)) / (width / 2)
    is_ellipse = rng.random() < 0.5
    distance = along**2 + across**2 if is_ellipse else np.maximum(along**2, across**2)
    return np.asarray(distance <= 1)


def saturate_fire(
    pixels: NDArray[Any], labels: NDArray[np.uint8], is_fire: NDArray[np.bool_], saturation: float
) -> None:
    """Set `pixels` to `saturation` where `is_fire`, and clip the other fires to it, in place.

    The value is raised to the brightest background pixel, which a sensor would have clipped too.
    """
    saturation = max(saturation, pixels[:, labels == BACKGROUND].max(initial=-np.inf))
    np.minimum(pixels, saturation, out=pixels)
    pixels[:, is_fire] = saturation


def estimate_saturation_ranges(scenes: Sequence[Scene]) -> NDArray[Any]:
    """Return for each scene the lowest and highest scaled value at which a fire may saturate.

    The lowest is 335 K in a calibrated scene, and otherwise the upper quartile of the fire pixels
    of `scenes`. The highest is their maximum.
    """
    with_fire = sorted((s for s in scenes if s.counts.fire_pixels), key=lambda scene: scene.id)
    fire_values = np.concatenate(
        [s.pixels()[0][tuple(s.anchors("fire").T)] for s in with_fire[:MAX_SAMPLED_SCENES]]
    ).astype(np.float32)
    typical, highest = np.percentile(fire_values, [SATURATION_PERCENTILE, 100]).clip(min=1)
    ranges = np.empty((len(scenes), 2))
    for index, scene in enumerate(scenes):
        centre, spread = scene.statistics[0]
        lowest = float(radiance(MIN_SATURATION_K) - centre) / spread
        if not (scene.is_calibrated and lowest >= MIN_SCALED_SATURATION):
            lowest = typical
        ranges[index] = lowest, max(lowest, highest)
    return ranges.clip(max=scenes[0].preprocessing.scaling.limit)
