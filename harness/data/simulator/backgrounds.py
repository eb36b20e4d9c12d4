"""Real scenes to put simulated fires in, grouped by overpass."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from harness.data.grid import Grid
from harness.data.layout import rasters_under
from harness.data.rasters import open_image
from harness.data.splits import group_by_overpass, split_groups
from harness.data.times import time_in_name
from harness.data.units import MIN_TEMPERATURE_K, has_kelvin_median
from harness.errors import InputError

MWIR_NAME = re.compile(r"(?<![a-z])(i0?4|mwir)(?![0-9])", re.IGNORECASE)
EARLIEST = datetime.min.replace(tzinfo=UTC)


@dataclass(frozen=True)
class Background:
    path: Path
    name: str
    overpass: str
    split: str


def find_backgrounds(folder: Path) -> list[Background]:
    """Split by overpass, with day and night in each part where the times are known."""
    paths = rasters_under(folder)
    names = {path: path.relative_to(folder).with_suffix("").as_posix() for path in paths}
    paths = [path for path in paths if MWIR_NAME.search(names[path])] or paths
    overpasses: dict[Path, str] = {}
    light: dict[str, str] = {}
    times = {path: time_in_name(names[path]) for path in paths}
    starts = group_by_overpass(filter(None, times.values()))
    for path in sorted(paths, key=lambda path: times[path] or EARLIEST):
        time = times[path]
        overpasses[path] = overpass = f"{starts[time]:%Y-%m-%dT%H%M}" if time else names[path]
        if overpass not in light:
            light[overpass] = _light(time, *read_kelvin(path))
    splits = split_groups(light)
    if "test" not in splits.values():
        splits = split_groups(dict.fromkeys(light, "any"))
    if "test" not in splits.values():
        raise InputError(
            f"{folder}: holds {len(light)} overpasses, and train, val and test need one each. "
            "Add scenes, as GeoTIFF, NetCDF or .npy in kelvin."
        )
    return [
        Background(path, names[path].replace("/", "_"), group, splits[group])
        for path, group in overpasses.items()
    ]


def read_kelvin(path: Path) -> tuple[NDArray[np.float32], Grid | None]:
    with open_image(path) as image:
        kelvin = image.whole()[0]
    kelvin[~(kelvin > MIN_TEMPERATURE_K)] = np.nan
    if not has_kelvin_median(kelvin[np.isfinite(kelvin)]):
        raise InputError(
            f"{path}: does not hold brightness temperatures in kelvin, which mixing in fires "
            "needs. Convert or remove it."
        )
    return kelvin, image.grid


def _light(time: datetime | None, kelvin: NDArray[np.float32], grid: Grid | None) -> str:
    if time is None or not (grid and grid.is_on_earth):
        return "unknown"
    (longitude,), _ = grid.to_degrees(kelvin.shape[0] // 2, kelvin.shape[1] // 2)
    solar_hour = (time + timedelta(hours=np.nan_to_num(longitude) / 15)).hour
    return "day" if 6 <= solar_hour < 18 else "night"
