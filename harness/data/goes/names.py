"""What NOAA's file names say, and which mask belongs to which image."""

import bisect
import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta

from harness.data.times import time_in_name

NAME = re.compile(r"ABI-(?:L1b-Rad(\w+)-M\dC07|L2-FDC(\w+)-M\d)_G(\d\d)_s\d{14}_.*\.nc$")
# One scan of the CONUS sector.
MAX_GAP = timedelta(minutes=5)


@dataclass(frozen=True, order=True)
class Product:
    start: datetime
    satellite: int
    sector: str
    is_mask: bool
    # A path or a key.
    name: str


def products(names: Iterable[str]) -> list[Product]:
    """Band 7 and fire masks, in order of time. Of a scan that was made twice, the later."""
    found = {}
    for name in sorted(names):
        if (parts := NAME.search(name)) and (start := time_in_name(parts[0])):
            key = start, int(parts[3]), parts[1] or parts[2], parts[1] is None
            found[key] = Product(*key, name)
    return sorted(found.values())


def masks_for(image: Product, masks: list[Product]) -> list[Product]:
    """Of `masks`, in order of time, those that may show the same fires; the closest first."""
    first = bisect.bisect_left(masks, image.start - MAX_GAP, key=lambda mask: mask.start)
    last = bisect.bisect_right(masks, image.start + MAX_GAP, key=lambda mask: mask.start)
    near = [mask for mask in masks[first:last] if mask.satellite == image.satellite]
    return sorted(
        near, key=lambda mask: (abs(mask.start - image.start), mask.sector != image.sector)
    )
