"""Data sets of simulated fires, in simulated or in real scenes."""

import itertools
import math
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from harness.data.planck import radiance
from harness.data.simulator import VERSION, sensor
from harness.data.simulator.backgrounds import Background, find_backgrounds, read_kelvin
from harness.data.simulator.fires import add_fires
from harness.data.simulator.folder import Simulated, made_once, require_possible, write_simulated
from harness.data.simulator.landscape import Plane, make_landscape
from harness.data.splits import split_groups
from harness.progress import SILENT, Progress
from harness.storage import require_new_folder

DEFAULT_SCENES, DEFAULT_SIZE_PIXELS = 80, 640
# One scene in this many is stored as digital numbers, so that a model also learns to take those.
UNCALIBRATED_PERIOD = 4
MAX_WORKERS = 4
# Many small scenes show more sensors and weather than a few large ones, at the same cost.
DEMO_SCENES = 160
# Assumed for real backgrounds, whose noise is not known.
BACKGROUND_NOISE_RADIANCE = 0.4 * sensor.RADIANCE_PER_K
# Two tiles and their overlap.
WINDOW_PIXELS = 432
MIN_WINDOW_VALID_SHARE = 0.2
MIN_BURNABLE_K = 255.0


def synthesise(
    out: Path | str,
    *,
    scenes: int | None = None,
    size: int | None = None,
    seed: int = 0,
    backgrounds: Path | str | None = None,
    progress: Progress = SILENT,
) -> Path:
    """Write simulated scenes to `out`, or with `backgrounds`, real scenes with simulated fires."""
    out = Path(out)
    scenes = DEFAULT_SCENES if scenes is None else scenes
    size = DEFAULT_SIZE_PIXELS if size is None else size
    require_new_folder(out)
    require_possible(scenes, size, seed)
    if backgrounds is None:
        what, made = "simulated scenes", _scenes(scenes, size, seed, progress)
    else:
        found = find_backgrounds(Path(backgrounds))
        progress.say(
            f"Putting fires in {len(found)} scenes, split by overpass. Where they all show the "
            "same ground, the test split says nothing about other places."
        )
        what, made = "simulated fires in real scenes", _injected(found, seed, progress)
    return write_simulated(out, made, f"{what} (simulator version {VERSION}, seed {seed})")


def demo_scenes(progress: Progress = SILENT) -> Path:
    return made_once(
        f"simulator-{VERSION}/demo",
        lambda out: synthesise(out, scenes=DEMO_SCENES, size=WINDOW_PIXELS, progress=progress),
    )


def _scenes(count: int, size: int, seed: int, progress: Progress) -> Iterator[Simulated]:
    splits = [*split_groups({f"scene_{number:05}": "any" for number in range(count)}).values()]
    # NumPy and SciPy release the interpreter lock. Batches keep memory use bounded.
    worker_count = min(os.cpu_count() or 1, MAX_WORKERS)
    with ThreadPoolExecutor(worker_count) as pool:
        for start in range(0, count, worker_count):
            progress.update("Simulating scenes", start / count)
            numbers = range(start, min(count, start + worker_count))
            scenes = pool.map(lambda n: _simulate_scene(n, size, seed, splits[n]), numbers)
            for number, (values, mask) in zip(numbers, scenes, strict=True):
                name = f"scene_{number:05}"
                yield Simulated(name, values, mask, {"split": splits[number], "group": name})


def _simulate_scene(
    number: int, size: int, seed: int, split: str
) -> tuple[NDArray[Any], NDArray[np.uint8]]:
    rng = np.random.default_rng([seed, number])
    landscape = make_landscape(rng, (size, size))
    has_data = sensor.footprint(rng, (size, size))
    optics = sensor.Optics.drawn(rng)
    blurred = ndimage.gaussian_filter(landscape.radiance, optics.sigma_pixels)
    noise = sensor.draw_noise_radiance(rng)
    ground = np.where(has_data, optics.regrid(sensor.add_noise(rng, blurred, noise)), np.nan)
    can_burn = optics.regrid(landscape.can_burn) & has_data
    burning, mask = add_fires(rng, ground, can_burn, optics, noise, split == "train")
    is_calibrated = (number + 1) % UNCALIBRATED_PERIOD > 0
    return _record_scene(rng, burning, is_calibrated=is_calibrated), mask


def _injected(found: list[Background], seed: int, progress: Progress) -> Iterator[Simulated]:
    for number, background in enumerate(found):
        progress.update(f"Putting fires in {background.name}", number / len(found))
        whole, grid = read_kelvin(background.path)
        rng = np.random.default_rng([seed, number])
        for rows, columns in itertools.product(*map(_windows, whole.shape)):
            kelvin = whole[rows, columns]
            if np.isfinite(kelvin).mean() < MIN_WINDOW_VALID_SHARE:
                continue
            optics = sensor.Optics.drawn(rng)
            burning, mask = add_fires(
                rng,
                radiance(kelvin),
                kelvin > MIN_BURNABLE_K,
                optics,
                BACKGROUND_NOISE_RADIANCE,
                background.split == "train",
            )
            yield Simulated(
                f"{background.name}_r{rows.start}c{columns.start}",
                _record_scene(rng, burning, is_calibrated=True),
                mask,
                {"split": background.split, "group": background.overpass},
                grid and grid.from_corner(rows.start, columns.start),
            )


def _record_scene(rng: np.random.Generator, scene: Plane, *, is_calibrated: bool) -> NDArray[Any]:
    """Return what a sensor stores: radiance, or digital numbers."""
    saturation = sensor.draw_saturation_radiance(rng)
    recorded = np.minimum(sensor.add_bad_pixels(rng, scene), saturation).astype(np.float32)
    return recorded if is_calibrated else sensor.digitise(rng, recorded, saturation)


def _windows(length: int) -> list[slice]:
    """Smaller scenes give a split enough of them to resample."""
    edges = np.linspace(0, length, math.ceil(length / WINDOW_PIXELS) + 1).astype(int).tolist()
    return [slice(*pair) for pair in itertools.pairwise(edges)]
