"""Rejecting scenes that would be misread: undeclared fill values or units, or a foreign range."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from harness.data.nodata import find_border_fill, find_outlier_fills, is_conventional_fill
from harness.data.overview import Overview
from harness.data.preprocessing import Preprocessing, SceneKind
from harness.data.rasters import Image, Values
from harness.data.scaling import Statistics
from harness.data.units import MIN_TEMPERATURE_K, TEMPERATURE_UNITS, has_kelvin_median
from harness.errors import InputError

# No scene in kelvin has 1% of its pixels below the first value, or 1% above the second.
KELVIN_PERCENTILE_RANGE = (150, 700)
# A contrast stretch clips at least this fraction of an 8-bit image at each end.
MIN_CLIPPED_FRACTION = 0.002
# A scene is in other units if it is this many times darker than the training scenes, or this
# many of their interquartile ranges away from their median.
RANGE_FACTOR = 50
QUANTILE_COUNT = 32


def check_border(image: Image, overview: Overview, preprocessing: Preprocessing) -> None:
    if preprocessing.nodata is not None:
        return
    fill = find_border_fill(overview.pixels[0])
    if fill is None or fill in preprocessing.saturation_values:
        return
    # Where a file has no-data already, or is in kelvin, a plausible constant is clipped cloud.
    is_temperature = preprocessing.get_conversion(image).unit in TEMPERATURE_UNITS
    may_be_real = is_temperature or image.declares_nodata or np.isnan(overview.pixels).any()
    if (
        not may_be_real
        or is_conventional_fill(fill, image)
        or (fill == 0 and image.dtype != "uint8")
    ):
        raise InputError(
            f"{image.path}: has a large border of the constant {fill:g}, which is not declared as "
            f"no-data. Pass --nodata={fill:.9g}, or --nodata=nan if those pixels are real."
        )


def find_suspected_fills(
    image: Image, overview: Overview, preprocessing: Preprocessing
) -> list[float]:
    """Return values that are either undeclared fill values or the sensor's saturation."""
    nodata = preprocessing.nodata
    if nodata is not None and math.isnan(nodata):
        return []
    fills = find_outlier_fills(image, overview.extremes, _get_valid(overview, preprocessing))
    conversion = preprocessing.get_conversion(image)
    return [
        fill
        for fill in fills
        if (nodata is None or np.float32(fill) != np.float32(nodata))
        and (
            conversion.unit not in TEMPERATURE_UNITS
            or conversion.to_kelvin(np.array(fill, np.float32)) > MIN_TEMPERATURE_K
        )
    ]


def check_fills(path: Path, suspected_fills: Sequence[float], saturation: Sequence[float]) -> None:
    for fill in suspected_fills:
        if np.float32(fill) not in np.array(saturation, np.float32):
            raise InputError(
                f"{path}: has pixels of {fill:.9g}, a common fill value, far from all its other "
                f"values. Pass --nodata={fill:.9g} if they are missing data, or "
                f"--saturation={fill:.9g} if the sensor saturates at that value."
            )


def check_units(image: Image, overview: Overview, preprocessing: Preprocessing) -> None:
    valid = _get_valid(overview, preprocessing)
    conversion = preprocessing.get_conversion(image)
    if conversion.unit in TEMPERATURE_UNITS:
        kelvin = conversion.to_kelvin(valid)
        kelvin = kelvin[kelvin > 0]
        if kelvin.size and not has_kelvin_median(kelvin):
            raise InputError(
                f"{image.path}: has a median of {np.median(valid):g}, so it does not hold "
                f"{conversion.unit}. Give its unit with --units, as in kelvin:0.01 for hundredths "
                "of a kelvin, radiance, or linear for digital numbers."
            )
    elif (
        preprocessing.units == "file"
        and preprocessing.classify_scene(image) == "uncalibrated"
        and image.shape[0] == 1
        and _resembles_kelvin(valid[valid > 0])
    ):
        raise InputError(
            f"{image.path}: declares no known unit, and its median of {np.median(valid):g} may be "
            "kelvin or digital numbers. Pass --units kelvin or --units linear."
        )


def check_bit_depth(image: Image, overview: Overview, preprocessing: Preprocessing) -> None:
    """Reject a display image where the model was trained on measurements."""
    kinds = preprocessing.training_kinds
    if preprocessing.classify_scene(image) != "8-bit" or "8-bit" in kinds:
        return
    valid = _get_valid(overview, preprocessing)
    clipped_count = min(np.count_nonzero(valid == end) for end in (0, 255))
    if kinds or clipped_count > MIN_CLIPPED_FRACTION * valid.size:
        raise InputError(
            f"{image.path}: is an 8-bit picture. Such pictures are stretched for display, with "
            "the hot end clipped or inverted, which hides fires. Save the physical values (in "
            "satpy: enhance=False, dtype=numpy.float32), or pass --units linear if these are raw "
            "digital numbers."
        )


def compute_quantiles(linear_pixels: Values) -> list[list[float]]:
    """Return evenly spaced quantiles of each band, or an empty list for a scene without data."""
    valid = np.sort(linear_pixels[:, ~np.isnan(linear_pixels[0])], axis=1)
    indices = ((np.arange(QUANTILE_COUNT) + 0.5) / QUANTILE_COUNT * valid.shape[1]).astype(int)
    return valid[:, indices].tolist() if valid.size else []


def check_range(
    path: Path, quantiles: list[list[float]], kind: SceneKind, preprocessing: Preprocessing
) -> None:
    """Reject a scene whose bands are all far outside the range that fixed scaling is for."""
    scaling = preprocessing.scaling
    if not (scaling.is_fixed_for(kind == "calibrated") and scaling.training_statistics):
        return
    # Cold cloud in declared radiance can be very dark.
    may_be_dark = kind == "calibrated" and "calibrated" in preprocessing.training_kinds
    if is_out_of_range(quantiles, scaling.training_statistics, may_be_dark):
        median, centre = np.median(quantiles[0]), scaling.training_statistics[0][0]
        raise InputError(
            f"{path}: is far outside the training range: its median is {median:.4g}, and that "
            f"of the training scenes is {centre:.4g}. Convert it to their units, or give its "
            "unit, scale and offset with --units, as in kelvin:0.01 or linear:10000."
        )


def is_out_of_range(
    quantiles: list[list[float]], training_statistics: Statistics, may_be_dark: bool = False
) -> bool:
    if not np.any(quantiles):
        return False
    centres, spreads = np.array(training_statistics).T
    is_outside = np.abs(np.median(quantiles, axis=1) - centres) > RANGE_FACTOR * spreads
    if not may_be_dark:
        is_outside |= np.abs(quantiles).max(axis=1) < centres / RANGE_FACTOR
    return bool(is_outside.all())


def _get_valid(overview: Overview, preprocessing: Preprocessing) -> Values:
    pixels = preprocessing.mask_no_data(overview.pixels)
    return pixels[~np.isnan(pixels)]


def _resembles_kelvin(valid_values: Values) -> bool:
    if not has_kelvin_median(valid_values):
        return False
    low, high = np.percentile(valid_values, [1, 99])
    return bool(KELVIN_PERCENTILE_RANGE[0] < low and high < KELVIN_PERCENTILE_RANGE[1])
