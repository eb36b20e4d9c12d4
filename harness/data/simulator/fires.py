"""Sub-pixel fires, mixed into a scene by Planck's law through the sensor's point spread."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, special

from harness.data.large_fires import draw_fire_shape
from harness.data.planck import compute_brightness_temperature, radiance
from harness.data.simulator.landscape import Plane
from harness.data.simulator.sensor import Optics

FIRE_PIXEL_SHARE = 0.0002
# Training scenes have this many times more, so that rare kinds of fire have enough examples.
TRAINING_FIRE_FACTOR = 6
FLAME_K = (600.0, 1100.0)
# A pixel is labelled fire when the fire adds this much to the brightness temperature of the
# scene's ground, and this many standard deviations of the sensor's noise...
LABEL_MIN_K, LABEL_MIN_NOISE_MULTIPLE = 4.0, 6.0
# ...and it is more than the glow of a much brighter neighbour.
LABEL_SHARE_OF_PEAK = 0.15
MIN_GROUND_K = 270.0
# The burning fraction of a pixel that adds about twice the label's minimum, per unit radiance.
TYPICAL_FRACTION_PER_RADIANCE = 1e-3
LARGE_SHARE = 0.05
# Fires that cover a whole area, and the burning fraction of each of its pixels.
AREA_SHARE, AREA_BURNING_FRACTION = 0.01, (0.002, 0.1)
MAX_AREA_LENGTH_PIXELS = 14
REACH_PIXELS = 12


def add_fires(
    rng: np.random.Generator,
    background: Plane,
    can_burn: NDArray[np.bool_],
    optics: Optics,
    noise_radiance: float,
    is_training: bool,
) -> tuple[Plane, NDArray[np.uint8]]:
    """The scene with fires in it, and their mask."""
    if not can_burn.any():
        return background, np.zeros(background.shape, np.uint8)
    pad, indices = REACH_PIXELS, np.flatnonzero(can_burn)
    scene, mask = np.pad(background, pad, "edge"), np.pad(np.zeros(background.shape, bool), pad)
    ground = max(float(np.median(background[can_burn])), float(radiance(MIN_GROUND_K)))
    min_added = max(
        float(radiance(compute_brightness_temperature(ground) + LABEL_MIN_K)) - ground,
        LABEL_MIN_NOISE_MULTIPLE * noise_radiance,
    )
    target_count = FIRE_PIXEL_SHARE * np.isfinite(background).sum() * rng.uniform(0.4, 1.5)
    target_count *= TRAINING_FIRE_FACTOR if is_training else 1
    labelled_count = 0.0
    while labelled_count < target_count:
        row, column = np.unravel_index(rng.choice(indices), background.shape)
        window = np.s_[row : row + 2 * pad + 1, column : column + 2 * pad + 1]
        is_area = rng.random() < AREA_SHARE
        if is_area:
            burning_share = _draw_area_fire(rng, optics.sigma_pixels)
        else:
            burning_share = _draw_spot_fire(rng, optics.sigma_pixels, min_added)
        flame = radiance(rng.uniform(*FLAME_K))
        added = optics.regrid(burning_share, "constant") * (flame - scene[window])
        outshines = burning_share >= LABEL_SHARE_OF_PEAK * ndimage.maximum_filter(burning_share, 3)
        label = (added >= min_added) & optics.regrid(outshines, "constant")
        # One that is too faint for a label would teach a model to pass over real ones.
        scene[window] += added * label.any()
        mask[window] |= label
        labelled_count += label.sum() ** (0.5 if is_area else 1)
    return scene[pad:-pad, pad:-pad], mask[pad:-pad, pad:-pad].astype(np.uint8)


def _draw_area_fire(rng: np.random.Generator, sigma_pixels: float) -> NDArray[np.float64]:
    shape = draw_fire_shape(rng, 2 * REACH_PIXELS + 1, MAX_AREA_LENGTH_PIXELS)
    fraction = np.exp(rng.uniform(*np.log(AREA_BURNING_FRACTION)))
    burning = shape * fraction * rng.lognormal(0, 0.5, shape.shape)
    return np.asarray(ndimage.gaussian_filter(burning, sigma_pixels))


def _draw_spot_fire(
    rng: np.random.Generator, sigma_pixels: float, min_added: float
) -> NDArray[np.float64]:
    """The share of each pixel that burns: a few spots along a wandering front."""
    is_large = rng.random() < LARGE_SHARE
    spots = int(rng.integers(5, 17) if is_large else min(rng.geometric(0.55), 8))
    heading = rng.uniform(0, 2 * np.pi) + np.cumsum(rng.normal(0, 0.7, spots))
    path = np.cumsum([np.sin(heading), np.cos(heading)], axis=1)
    centres = path - path[:, [spots // 2]] + rng.uniform(-0.5, 0.5, (2, 1))
    # Most fires are barely above the label floor, and a few saturate the sensor.
    size = TYPICAL_FRACTION_PER_RADIANCE * min_added * (1 + rng.pareto(0.7))
    size *= spots ** (1 if is_large else 0.5)
    shares = np.minimum(size * rng.lognormal(0, 0.9, spots), 1 / spots)
    edges = np.arange(-REACH_PIXELS - 0.5, REACH_PIXELS + 1)
    down, across = np.diff(special.ndtr((edges - centres[..., None]) / sigma_pixels))
    return np.asarray((down.T * shares) @ across)
