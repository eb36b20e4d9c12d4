"""Writing what a simulator makes as a data set."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from harness.data.grid import Grid
from harness.data.provenance import write_provenance
from harness.data.rasters import write_geotiff
from harness.data.simulator import sensor
from harness.data.units import RADIANCE_UNITS
from harness.data.writing import draft_folder, write_manifest
from harness.errors import InputError
from harness.locations import cache_dir

MAX_SCENES, MAX_SIZE_PIXELS = 20_000, 8192


@dataclass(frozen=True)
class Simulated:
    name: str
    # Digital numbers as uint16, or radiance as float32.
    values: NDArray[Any]
    mask: NDArray[np.uint8]
    # Of the manifest, beside the files' names.
    columns: Mapping[str, str] = field(default_factory=dict)
    grid: Grid | None = None


def require_possible(scenes: int, size: int, seed: int) -> None:
    if not (3 <= scenes <= MAX_SCENES and 64 <= size <= MAX_SIZE_PIXELS and seed >= 0):
        raise InputError(
            f"Give --scenes from 3 to {MAX_SCENES}, --size from 64 to {MAX_SIZE_PIXELS} and a "
            "--seed of 0 or more."
        )


def write_simulated(out: Path, scenes: Iterable[Simulated], description: str) -> Path:
    with draft_folder(out) as draft:
        write_provenance(draft, description)
        rows = []
        for scene in scenes:
            image, mask = (f"{kind}/{scene.name}.tif" for kind in ("images", "masks"))
            # Noise does not compress.
            is_calibrated = scene.values.dtype.kind == "f"
            write_geotiff(
                draft / image,
                scene.values,
                scene.grid,
                units=RADIANCE_UNITS * is_calibrated,
                nodata=np.nan if is_calibrated else sensor.NODATA,
                compress=None,
            )
            write_geotiff(draft / mask, scene.mask, scene.grid)
            rows.append({"image": image, "mask": mask, **scene.columns})
        write_manifest(draft, rows)
    return out


def made_once(name: str, make: Callable[[Path], object]) -> Path:
    """A simulated set in the cache."""
    folder = cache_dir() / name
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            make(folder)
    return folder
