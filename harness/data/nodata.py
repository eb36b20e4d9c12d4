"""Finding fill values that a file does not declare."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from harness.data.rasters import Image, Values

MIN_BORDER_FRACTION = 0.02
# Below this, the constant part is the scene's background and not a frame around it.
MIN_CONTENT_FRACTION = 0.05
# A smooth 8-bit sky is made of flat bands, one level apart.
MIN_STEP_QUANTA = 4
# The limits of integer types, the flag codes of MODIS and VIIRS, and runs of nines.
CONVENTIONAL_FILL_VALUES = (
    *(32767, -32767, -32768, *range(65528, 65536), 2**31 - 1, -(2**31), 2**32 - 1),
    *(sign * (10**digits - 1) for digits in (3, 4, 5, 6) for sign in (1, -1)),
    *(-99, -99.9, -999.9, -9999.9),
)
MIN_FLOAT_FILL_MAGNITUDE = 1e19


def is_conventional_fill(value: float, image: Image) -> bool:
    scale, offset = image.factors
    stored_value = (value - offset) / scale
    is_listed = np.isclose(stored_value, CONVENTIONAL_FILL_VALUES, rtol=1e-6, atol=0).any()
    return bool(is_listed) or abs(stored_value) >= MIN_FLOAT_FILL_MAGNITUDE


def find_outlier_fills(image: Image, extremes: Values, valid_values: Values) -> list[float]:
    """Return a scene's minimum or maximum where it is a conventional fill value and an outlier.

    An outlier is further from the next value than that value is from the median of the others.
    """
    if len(extremes) < 2:
        return []
    fills = []
    for value, next_value in (extremes[:2].tolist(), extremes[:-3:-1].tolist()):
        if is_conventional_fill(value, image):
            others = valid_values[valid_values != value]
            median = float(np.median(others)) if others.size else next_value
            is_outlier = abs(value - next_value) > abs(next_value - median)
            if is_outlier or is_conventional_fill(next_value, image):
                fills.append(value)
    return fills


def find_border_fill(plane: NDArray[np.float32]) -> float | None:
    """Return the value of a large constant region at the edge of `plane`, which may have NaN."""
    is_valid = ~np.isnan(plane)
    is_edge = is_valid & ~ndimage.minimum_filter(is_valid, 3, mode="constant")
    if not is_edge.any():
        return None
    edge_values, counts = np.unique(plane[is_edge], return_counts=True)
    fill, valid_count = edge_values[counts.argmax()], np.count_nonzero(is_valid)
    is_equal = plane == fill
    if not MIN_BORDER_FRACTION <= is_equal.sum() / valid_count <= 1 - MIN_CONTENT_FRACTION:
        return None
    region_ids, _ = ndimage.label(is_equal)
    is_border = np.isin(region_ids, np.unique(region_ids[is_edge & is_equal]))
    rim = plane[ndimage.binary_dilation(is_border) & ~is_border & is_valid]
    if is_border.sum() < MIN_BORDER_FRACTION * valid_count or not rim.size:
        return None
    # Saturated cloud or black sky fades into the scene; a fill meets it with a step.
    content = plane[is_valid & ~is_equal]
    step = np.median(np.abs(rim - fill))
    is_extreme = not np.percentile(content, 1) < fill < np.percentile(content, 99)
    quantum = np.diff(np.unique(plane[is_valid])).min()
    is_step = step > max(np.median(np.abs(content - fill)) / 2, MIN_STEP_QUANTA * quantum)
    return float(fill) if is_extreme and is_step else None
