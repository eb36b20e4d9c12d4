"""How close a view is to the sun's mirror image in level ground."""

import re
from pathlib import Path

import numpy as np

from harness.data.grid import Array
from harness.data.rasters import open_image, sample_pixels
from harness.errors import InputError

BIN_STARTS_DEG = {"0-10": 0, "10-20": 10, "20-40": 20, "40+": 40}
NIGHT, UNKNOWN = "night", "unknown"
ORDER = "sun zenith, sun azimuth, view zenith and view azimuth"


def glint_deg(angles_deg: Array) -> Array:
    """From four rows in ORDER. Azimuths point from the ground to the sun and to the satellite."""
    sun, sun_azimuth, view, view_azimuth = np.radians(angles_deg)
    sideways = np.sin(sun) * np.sin(view) * np.cos(sun_azimuth - view_azimuth)
    return np.asarray(np.degrees(np.arccos((np.cos(sun) * np.cos(view) - sideways).clip(-1, 1))))


def glint_bins(angles_deg: Array) -> list[str]:
    glint = glint_deg(angles_deg)
    names = np.array(list(BIN_STARTS_DEG))[np.digitize(glint, list(BIN_STARTS_DEG.values())) - 1]
    return list(
        np.select([np.isnan(glint), angles_deg[0] >= 90], [UNKNOWN, NIGHT], names).tolist()
    )


def angles_at(source: str, degrees: Array) -> Array:
    """`source` is four numbers, or a georeferenced raster of four bands."""
    if re.fullmatch(r"(-?\d+(\.\d*)?[, ]+){3}-?\d+(\.\d*)?", source.strip()):
        numbers = [float(part) for part in source.replace(",", " ").split()]
        angles = np.repeat(np.array(numbers)[:, None], len(degrees), axis=1)
    elif Path(source).is_file():
        with open_image(Path(source), counts=(4,)) as image:
            angles = sample_pixels(image, degrees)
    else:
        raise InputError(f"--angles {source}: is no file. Give {ORDER}, as numbers or as bands.")
    if ((angles[0] < 0) | (angles[0] > 180) | (np.abs(angles[2]) > 90)).any():
        raise InputError(f"--angles {source}: has impossible zeniths. Give {ORDER}, in degrees.")
    return angles
