"""A sensor: noise, stripes, dead pixels and saturation, with or without a calibration."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from harness.data.large_fires import MIN_SATURATION_K
from harness.data.planck import radiance
from harness.data.simulator.landscape import Plane, fractal

NODATA = 0
FULL_SCALE = 65535
# Random noise, and the brightness temperature at which the sensor saturates.
NOISE_K, SATURATION_K = (0.05, 0.9), (MIN_SATURATION_K, 650.0)
PIXELS_PER_DEAD_PIXEL, PIXELS_PER_SPIKE = 15_000, 200_000
UNDERSHOOT = (0.6, 1.0)
# From a scanner that adds up samples, as VIIRS does, to one that oversamples, as GOES does.
POINT_SPREAD_SIGMA_PIXELS = (0.15, 0.7)
REGRIDDED_SHARE = 0.5
# Noise and stripes are given in kelvin at 300 K.
RADIANCE_PER_K = float(radiance(300.5) - radiance(299.5))


@dataclass(frozen=True)
class Optics:
    """How sharp a scene is, and how its pixels were copied onto a map's grid."""

    sigma_pixels: float
    # From the map's pixels to the sensor's.
    to_sensor: NDArray[np.float64]

    @classmethod
    def drawn(cls, rng: np.random.Generator) -> "Optics":
        sigma, turn = rng.uniform(*POINT_SPREAD_SIGMA_PIXELS), rng.uniform(0, np.pi)
        rotation = np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]])
        # Towards a swath's edge, one of the sensor's pixels fills up to four of the map's.
        copied = rotation / rng.uniform(1, 2, (2, 1))
        return cls(sigma, copied if rng.random() < REGRIDDED_SHARE else np.eye(2))

    def regrid(self, plane: NDArray[Any], mode: str = "mirror") -> NDArray[Any]:
        """By nearest neighbour, about the middle."""
        middle = np.array(plane.shape) // 2
        offset = middle - self.to_sensor @ middle
        return np.asarray(
            ndimage.affine_transform(plane, self.to_sensor, offset, order=0, mode=mode)
        )


def draw_noise_radiance(rng: np.random.Generator) -> float:
    return RADIANCE_PER_K * float(np.exp(rng.uniform(*np.log(NOISE_K))))


def add_noise(rng: np.random.Generator, scene: Plane, noise_radiance: float) -> Plane:
    rows, columns = scene.shape
    noise = rng.standard_normal(scene.shape, np.float32)
    noise += rng.normal(0, rng.uniform(0.1, 1.0), columns)
    noise += rng.normal(0, 3.0, (rows, 1)) * (rng.random((rows, 1)) < 0.02)
    return scene + noise_radiance * noise


def add_bad_pixels(rng: np.random.Generator, scene: Plane) -> Plane:
    """Dead pixels, and spikes after which the read-out swings too low.

    No spike stands alone: real fires look just like that, and a model would pass over both.
    """
    hot, dead = (
        rng.integers(1, scene.size, rng.poisson(scene.size / pixel_count))
        for pixel_count in (PIXELS_PER_SPIKE, PIXELS_PER_DEAD_PIXEL)
    )
    seen, spikes = scene.copy(), RADIANCE_PER_K * rng.lognormal(3.0, 0.9, len(hot))
    seen.flat[hot - 1] += spikes
    seen.flat[hot] -= spikes * rng.uniform(*UNDERSHOOT, len(hot))
    seen.flat[dead] *= 0
    return seen


def footprint(rng: np.random.Generator, shape: tuple[int, int]) -> NDArray[np.bool_]:
    """Where there is data: a slanted swath less masked artefacts, about 80% of the scene."""
    down, across = np.ogrid[0 : 1 : shape[0] * 1j, 0 : 1 : shape[1] * 1j]
    position = across + rng.uniform(-0.25, 0.25) * (down - 0.5)
    left, right = rng.uniform(0.02, 0.15, 2)
    received = (rng.random(shape[0]) > 0.003)[:, None]
    masked = fractal(rng, shape, 2.2) > 2.0
    return np.asarray((position > left) & (position < 1 - right) & received & ~masked)


def draw_saturation_radiance(rng: np.random.Generator) -> float:
    low, high = SATURATION_K
    # Cubed, because most real sensors saturate between 335 and 410 K.
    return float(radiance(low + (high - low) * rng.random() ** 3))


def digitise(rng: np.random.Generator, scene: Plane, saturation: float) -> NDArray[np.uint16]:
    """Apply an unknown gain and offset. NaN becomes NODATA."""
    offset = rng.uniform(2000, 6000)
    gain = rng.uniform(0.5, 0.95) * (FULL_SCALE - offset) / saturation
    numbers = (offset + gain * scene).round().clip(min=NODATA + 1)
    return np.asarray(np.nan_to_num(numbers, nan=NODATA), np.uint16)
