"""Landsat 8 tiles with smoke plumes, and with the cloud, haze and dust that look like them."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy import special

from harness.data.simulator.folder import Simulated, made_once, require_possible, write_simulated
from harness.data.simulator.landscape import Plane, fractal
from harness.errors import InputError
from harness.progress import SILENT, Progress

# Raise it with any change to what a seed gives: results carry it.
VERSION = 1
DEFAULT_TILES, TILE_PIXELS = 600, 256
CLASSES = ("smoke", "cloud", "smoke", "haze", "clear", "smoke", "dust", "clear")
# A pixel is labelled smoke from this optical depth in the green band.
LABEL_DEPTH = 0.2

# Blue, green, red, near infrared, and the two short-wave infrared bands.
WAVELENGTHS_UM = np.array([0.48, 0.56, 0.655, 0.865, 1.61, 2.2], np.float32)[:, None, None]
AIR_REFLECTANCE = 0.06 * (WAVELENGTHS_UM / 0.48) ** -4
FOREST, GRASS, SOIL, SCAR, WATER, CLOUD, SMOKE, DUST, FLAME = np.array(
    [
        [0.02, 0.04, 0.03, 0.30, 0.13, 0.05],
        [0.05, 0.08, 0.10, 0.26, 0.28, 0.16],
        [0.09, 0.14, 0.21, 0.28, 0.37, 0.30],
        [0.03, 0.04, 0.05, 0.08, 0.15, 0.17],
        [0.04, 0.04, 0.02, 0.01, 0.005, 0.003],
        [0.75, 0.73, 0.74, 0.76, 0.55, 0.40],
        [0.34, 0.32, 0.30, 0.28, 0.20, 0.16],
        [0.24, 0.30, 0.37, 0.41, 0.45, 0.40],
        [0.00, 0.00, 0.00, 0.02, 0.60, 1.50],
    ],
    np.float32,
)[..., None, None]
# Landsat 8's Level-1 numbers, before the sun's height is corrected for.
REFLECTANCE_PER_NUMBER, REFLECTANCE_AT_ZERO = 2e-5, -0.1

Bands = NDArray[np.float32]
Shape = tuple[int, int]


def synthesise_smoke(
    out: Path | str,
    *,
    scenes: int | None = None,
    size: int | None = None,
    seed: int = 0,
    backgrounds: Path | str | None = None,
    progress: Progress = SILENT,
) -> Path:
    """Write simulated tiles of six bands, their labels, and masks for scoring."""
    if backgrounds is not None:
        raise InputError("Smoke is simulated over simulated ground only. Leave out --backgrounds.")
    count, side = (
        DEFAULT_TILES if scenes is None else scenes,
        TILE_PIXELS if size is None else size,
    )
    require_possible(count, side, seed)

    def tiles() -> Iterator[Simulated]:
        for number in range(count):
            progress.update("Simulating tiles", number / count)
            label = CLASSES[number % len(CLASSES)]
            numbers, mask = make_tile(np.random.default_rng([seed, number]), label, (side, side))
            yield Simulated(f"tile_{number:05}", numbers, mask, {"label": label})

    description = f"simulated smoke (simulator version {VERSION}, seed {seed})"
    return write_simulated(Path(out), tiles(), description)


def demo_tiles(progress: Progress = SILENT) -> Path:
    return made_once(
        f"smoke-simulator-{VERSION}/smoke-demo",
        lambda out: synthesise_smoke(out, progress=progress),
    )


def make_tile(
    rng: np.random.Generator, label: str, shape: Shape
) -> tuple[NDArray[np.uint16], NDArray[np.uint8]]:
    """Any tile may have some cloud, thin haze or flames too, so that none gives the label away."""
    seen, mask = _ground(rng, shape), np.zeros(shape, bool)
    depth, source = _plume(rng, shape)
    if rng.random() < (0.3 if label == "smoke" else 0.1):
        seen += FLAME * source * (fractal(rng, shape, 0.8) > 0.7)
    if label == "smoke":
        # Its fine particles scatter blue light and hardly any infrared.
        seen = _through(seen, SMOKE * rng.uniform(0.7, 1.3), depth, rng.uniform(1.5, 2.3))
        mask = depth >= LABEL_DEPTH
    if label == "dust":
        seen = _through(seen, DUST * rng.uniform(0.8, 1.2), depth, rng.uniform(0, 0.4))
    haze = rng.uniform(0.2, 0.5) if label == "haze" else rng.uniform(0.01, 0.12)
    seen = _through(
        seen, SMOKE, haze * np.exp(0.2 * fractal(rng, shape, 2.5)), rng.uniform(0.8, 1.5)
    )
    if label == "cloud" or rng.random() < 0.25:
        cloud = _cloud_depth(rng, shape, rng.uniform(-0.3, 1.2) + (label != "cloud"))
        shadow = np.roll(cloud, rng.integers(-shape[0] // 12, shape[0] // 12, 2), (0, 1))
        seen *= 0.45 + 0.55 * np.exp(-shadow)
        seen = _through(seen, CLOUD, cloud, 0)
        mask &= cloud < 1
    seen += AIR_REFLECTANCE + 0.001 * rng.standard_normal(seen.shape, np.float32)
    numbers = (seen * rng.uniform(0.6, 0.95) - REFLECTANCE_AT_ZERO) / REFLECTANCE_PER_NUMBER
    return numbers.round().clip(1, 65535).astype(np.uint16), mask.astype(np.uint8)


def _through(below: Bands, albedo: Bands, green_depth: Plane, angstrom: float) -> Bands:
    depth = green_depth * (WAVELENGTHS_UM / WAVELENGTHS_UM[1]) ** -angstrom
    passed = np.exp(-depth, dtype=np.float32)
    return np.asarray(below * passed + albedo * (1 - passed), np.float32)


def _ground(rng: np.random.Generator, shape: Shape) -> Bands:
    ground = FOREST * np.ones(shape, np.float32)
    covers = (GRASS, -1.5, 1.5, 2), (SOIL, -0.5, 2.5, 2), (SCAR, 0.3, 4, 8), (WATER, 0.3, 5, 20)
    for cover, commonest, rarest, sharpness in covers:
        share = special.expit(
            sharpness * (fractal(rng, shape, 1.6) - rng.uniform(commonest, rarest))
        )
        ground += share * (
            cover * rng.uniform(0.85, 1.15, cover.shape).astype(np.float32) - ground
        )
    return np.asarray(ground * np.exp(0.1 * fractal(rng, shape, 0.9)), np.float32)


def _plume(rng: np.random.Generator, shape: Shape) -> tuple[Plane, NDArray[np.bool_]]:
    """Optical depth that widens, thins and meanders down the wind, and where it starts."""
    down, across = np.ogrid[0 : 1 : shape[0] * 1j, 0 : 1 : shape[1] * 1j]
    wind = np.exp(2j * np.pi * rng.random())
    start = complex(*rng.uniform(0.2, 0.8, 2)) - wind * rng.uniform(0, 0.4)
    place = (across + 1j * down - start) / wind
    along = place.real.clip(min=0)
    width = rng.uniform(0.01, 0.05) + rng.uniform(0.08, 0.3) * along
    off_axis = place.imag + 0.5 * width * fractal(rng, shape, 1.9)
    core = np.exp(-((off_axis / width) ** 2) / 2) * special.expit(place.real / 0.01)
    thinning = np.exp(-along / rng.uniform(0.4, 1.5) + 0.3 * fractal(rng, shape, 1.4))
    return (rng.uniform(0.6, 2.5) * core * thinning).astype(np.float32), np.abs(place) < 0.02


def _cloud_depth(rng: np.random.Generator, shape: Shape, rarity: float) -> Plane:
    """From thin cirrus to cumulus."""
    excess = (fractal(rng, shape, rng.uniform(1.5, 2.0)) - rarity).clip(min=0)
    return np.asarray(excess * rng.choice([0.4, 1.5, 5]), np.float32)
