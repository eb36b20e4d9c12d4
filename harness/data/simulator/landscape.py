"""The fire-free ground and sky, as radiance at the sensor."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage, special

from harness.data.planck import radiance

Plane = NDArray[np.float32]

# Sunlight at 3.8 um that a white, level surface sends back with the sun overhead.
FULL_SUN_RADIANCE = 3.4
# Patches of warm ground for each glint.
GLINT_RARITY = 8


@dataclass(frozen=True)
class Landscape:
    radiance: Plane
    can_burn: NDArray[np.bool_]


def fractal(rng: np.random.Generator, shape: tuple[int, int], smoothness: float) -> Plane:
    """Noise of mean 0 and deviation 1 whose amplitude falls as frequency ** -smoothness."""
    frequency = np.hypot(fft.fftfreq(shape[0])[:, None], fft.rfftfreq(shape[1]))
    spectrum = fft.rfft2(rng.standard_normal(shape, np.float32))
    spectrum *= np.maximum(frequency, 1 / 300).astype(np.float32) ** -smoothness
    field = fft.irfft2(spectrum, shape)
    return np.asarray((field - field.mean()) / field.std(), np.float32)


def make_landscape(rng: np.random.Generator, shape: tuple[int, int]) -> Landscape:
    sun = FULL_SUN_RADIANCE * rng.uniform(0.2, 0.8) if rng.random() < 0.5 else 0.0
    relief, texture = fractal(rng, shape, 1.9), fractal(rng, shape, 1.0)
    water = relief < rng.uniform(-2.2, -0.3)
    air_k = rng.uniform(255, 300)

    land_k = air_k + 4 * sun - 2 * relief + (0.8 + sun) * (texture + _fields(rng, shape))
    land = radiance(land_k) + sun * (0.05 + 0.012 * fractal(rng, shape, 1.2)).clip(0.005)
    sea = radiance(air_k - 3 + 0.2 * texture) + sun * _sunglint(rng, texture)
    ground = np.where(water, sea, land) + _bright_spots(rng, ~water, sun)

    cloudiness = fractal(rng, shape, 1.45)
    cover = special.expit(6 * (cloudiness - rng.uniform(-0.3, 2.2)))
    cover = np.maximum(cover, _draw_broken_cloud(rng, shape))
    cloud_k = air_k - rng.uniform(10, 70) - 4 * cloudiness
    # From ice cloud, which reflects little at 3.8 um, to water cloud.
    reflectance = np.exp(rng.uniform(np.log(0.02), np.log(0.35)))
    cloud = radiance(cloud_k) + sun * reflectance * np.exp(0.25 * texture)
    seen = ground * (1 - cover) + cloud * cover
    return Landscape(np.asarray(seen, np.float32), can_burn=~water & (cover < 0.3))


def _draw_broken_cloud(rng: np.random.Generator, shape: tuple[int, int]) -> Plane:
    """Return the cover of cumulus fields: bright by day, and with warm gaps at night."""
    field = fractal(rng, shape, 1.9) - rng.uniform(0.5, 2.0)
    cells = ndimage.gaussian_filter(rng.standard_normal(shape, np.float32), rng.uniform(0.8, 2.0))
    cover = special.expit(4 * (cells / cells.std() + 2 * field.clip(max=1) - 1.0))
    return np.asarray(cover * special.expit(8 * field), np.float32)


def _fields(rng: np.random.Generator, shape: tuple[int, int]) -> Plane:
    """Sharp-edged parcels of land, each a little warmer or cooler."""
    rows, columns = (np.cumsum(rng.random(length) < 0.12) for length in shape)
    parcels = rng.standard_normal((rows[-1] + 1, columns[-1] + 1), np.float32)
    return np.asarray(parcels[np.ix_(rows, columns)] * (fractal(rng, shape, 1.8) > 0.5))


def _sunglint(rng: np.random.Generator, waves: Plane) -> Plane:
    """A band across the swath where water mirrors the sun, broken up by waves."""
    across = np.linspace(0, 1, waves.shape[1], dtype=np.float32)
    band = np.exp(-(((across - rng.uniform(-0.5, 1.5)) / 0.25) ** 2))
    return np.asarray(0.01 + 0.2 * band * np.exp(0.6 * waves), np.float32)


def _bright_spots(rng: np.random.Generator, land: NDArray[np.bool_], sun: float) -> Plane:
    """What is mistaken for fire: ponds and roofs that glint by day, and warm bare ground."""
    glints, patches = np.zeros((2, *land.shape), np.float32)
    places = rng.integers(land.size, size=(2, land.size // 12_000 + 1))
    # A sharp sensor cannot tell a glint from a small fire, and they are rarer than fires.
    mirrors = places[0, ::GLINT_RARITY]
    glints.flat[mirrors] = sun * rng.lognormal(-1.6, 0.7, len(mirrors))
    patches.flat[places[1]] = (0.3 + sun) * rng.lognormal(0.3, 0.6, places.shape[1])
    return np.asarray((glints + ndimage.gaussian_filter(patches, 2.0)) * land)
