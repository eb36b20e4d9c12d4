"""Where a raster's pixels lie on the Earth."""

import functools
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from rasterio import Affine
from rasterio import transform as pixel_transform

if TYPE_CHECKING:
    from pyproj import Transformer

Array = NDArray[np.float64]
WGS_84, EARTH_CENTRED = "EPSG:4326", "EPSG:4978"


@dataclass(frozen=True)
class Grid:
    crs: Any
    # An affine transform, or the control points of a swath that is not projected.
    placement: Any

    @classmethod
    def of(cls, file: Any) -> "Grid | None":
        points, crs = file.gcps
        if points and crs:
            return cls(crs, points)
        return None if file.transform.is_identity else cls(file.crs, file.transform)

    @property
    def is_on_earth(self) -> bool:
        return bool(self.crs) and (self.crs.is_geographic or self.crs.is_projected)

    @property
    def profile(self) -> dict[str, Any]:
        key = "transform" if isinstance(self.placement, Affine) else "gcps"
        return {"crs": self.crs, key: self.placement}

    def from_corner(self, row: int, column: int) -> "Grid | None":
        """The grid of a part that starts there."""
        if not isinstance(self.placement, Affine):
            return None
        return Grid(self.crs, self.placement @ Affine.translation(column, row))

    def to_degrees(self, rows: ArrayLike, columns: ArrayLike) -> tuple[Array, Array]:
        """Longitudes from -180 to 180 and latitudes of pixel centres; NaN off the Earth."""
        if not np.size(rows):
            return np.empty(0), np.empty(0)
        places = pixel_transform.xy(self.placement, np.ravel(rows), np.ravel(columns))
        longitudes, latitudes = _transformed(self.crs, WGS_84, *places)
        return (longitudes + 180) % 360 - 180, latitudes

    def to_pixels(self, degrees: Array, size: tuple[int, ...]) -> tuple[Array, Array]:
        """Rows and columns, whole at a pixel's first corner; NaN outside a raster of that size.

        `degrees` are (N, 2): longitude and latitude.
        """
        xs, ys = _transformed(WGS_84, self.crs, degrees[:, 0], degrees[:, 1])
        if self.crs.is_geographic:
            # Such a grid may run past 180 degrees, or from 0 to 360.
            west = (
                pixel_transform.xy(self.placement, size[0] / 2, size[1] / 2, offset="ul")[0] - 180
            )
            xs = (xs - west) % 360 + west
        pixels, known = np.full((2, len(xs)), np.nan), np.isfinite(xs)
        if known.any():
            pixels[:, known] = pixel_transform.rowcol(
                self.placement, xs[known], ys[known], op=np.positive
            )
        pixels[:, ~((pixels >= 0) & (pixels < np.array(size)[:, None])).all(axis=0)] = np.nan
        return pixels[0], pixels[1]


def earth_centred_m(degrees: Array) -> Array:
    """(N, 3). Over a few kilometres, a straight line between these is the way along the ground."""
    to_metres = _transformer(WGS_84, EARTH_CENTRED)
    return np.column_stack(
        to_metres.transform(degrees[:, 0], degrees[:, 1], np.zeros(len(degrees)))
    )


@functools.lru_cache
def _transformer(source: Any, target: Any) -> "Transformer":
    # Most commands never leave the pixel grid.
    from pyproj import Transformer

    return Transformer.from_crs(source, target, always_xy=True)


def _transformed(source: Any, target: Any, xs: ArrayLike, ys: ArrayLike) -> tuple[Array, Array]:
    found = np.array(_transformer(source, target).transform(xs, ys))
    found[:, ~np.isfinite(found).all(axis=0)] = np.nan
    return found[0], found[1]
