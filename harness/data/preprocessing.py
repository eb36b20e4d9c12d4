"""Every step from a file's values to a model's input. Training, scoring and `detect` share it."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, Field, field_serializer, field_validator

from harness.data.scaling import Scaling, Statistics
from harness.data.tiling import OVERLAP_PIXELS, TILE_PIXELS, FillMethod
from harness.data.units import Conversion, parse_declared_unit, parse_units_option
from harness.errors import InputError

if TYPE_CHECKING:
    from harness.data.overview import Overview
    from harness.data.rasters import Image, Values

# "calibrated" values convert to radiance. The other two have an unknown gain and offset.
SceneKind = Literal["calibrated", "uncalibrated", "8-bit"]


class Preprocessing(BaseModel, frozen=True, extra="forbid"):
    """Band selection, no-data, unit conversion, scaling, clipping and tiling, in that order.

    Opening a data set resolves `scaling` and sets `training_kinds` and `saturation_values`. Runs,
    results, bundles and trained ONNX files store the resolved value.
    """

    # Band numbers from 1, or a NetCDF variable. Empty takes every band.
    bands: tuple[str, ...] = ()
    # In addition to what the file declares. NaN states that no other value is a fill value.
    nodata: float | None = None
    # As `--units`.
    units: str = "file"
    scaling: Scaling = Scaling()
    no_data_fill: FillMethod = "nearest"
    # Multiples of 16 pass through four halvings.
    tile: int = Field(default=TILE_PIXELS, ge=32, le=2048, multiple_of=16)
    overlap: int = OVERLAP_PIXELS
    # The kinds of scene in the data set that the model was trained on. Empty where unknown.
    training_kinds: tuple[SceneKind, ...] = ()
    # Values that look like fill values, but are given as saturation or labelled as fire.
    saturation_values: tuple[float, ...] = ()

    @field_validator("units")
    @classmethod
    def _normalise_units(cls, units: str) -> str:
        parse_units_option(units)
        return units.strip().lower()

    @field_serializer("nodata")
    def _serialise_nodata(self, nodata: float | None) -> float | str | None:
        return nodata if nodata is None or math.isfinite(nodata) else str(nodata)

    @classmethod
    def migrate_format_1(
        cls, reading: Mapping[str, str], band_scaling: Sequence[Sequence[float]], **fields: Any
    ) -> Self:
        """Convert the `reading` table and band scaling of a format 1 run, result or bundle."""
        fixed = {"method": "fixed", "fixed": band_scaling, "training_statistics": band_scaling}
        stored = {
            "bands": [band for band in reading.get("bands", "").split(",") if band],
            "nodata": None if reading.get("nodata", "None") == "None" else reading["nodata"],
            "units": reading.get("units", "file"),
            "scaling": fixed if band_scaling else {"method": "scene"},
            "no_data_fill": "zero",
        }
        return cls.model_validate(stored | fields)

    @classmethod
    def from_bundle(cls, bundle: Mapping[str, Any]) -> Self:
        """Read it from the content of a `bundle.json` of any format."""
        if "preprocessing" in bundle:
            return cls.model_validate(bundle["preprocessing"])
        fixed, tile = bundle.get("scaling", {}).get("fixed", ()), bundle["input_shape"][-1]
        return cls.migrate_format_1(bundle["reading"], fixed, tile=tile)

    @property
    def is_resolved(self) -> bool:
        """True for the preprocessing of an existing model, which new data must not change."""
        if self.scaling.method in ("auto", "dataset", "fixed"):
            return bool(self.scaling.training_statistics)
        # Format 1, which fills no-data with zero, did not record the kinds.
        return bool(self.training_kinds) or self.no_data_fill == "zero"

    def add_saturation(self, value: float | None) -> Preprocessing:
        if value is None:
            return self
        if not math.isfinite(value):
            raise InputError(
                f"--saturation is {value}. Give the value at which the sensor saturates."
            )
        return self.model_copy(update={"saturation_values": (*self.saturation_values, value)})

    def get_conversion(self, image: Image) -> Conversion:
        if conversion := parse_units_option(self.units):
            return conversion
        unit = parse_declared_unit(image.units)
        # A model that was trained on undeclared radiance expects the file's own values.
        if unit in ("radiance", "wavenumber") and self.is_resolved:
            return Conversion(unit if "calibrated" in self.training_kinds else "linear")
        return Conversion(unit or "linear")

    def classify_scene(self, image: Image) -> SceneKind:
        if self.get_conversion(image).unit != "linear":
            return "calibrated"
        return "8-bit" if (image.dtype, image.factors) == ("uint8", (1, 0)) else "uncalibrated"

    def mask_no_data(self, values: Values) -> Values:
        """Return a copy with NaN in all bands where any band has no data."""
        is_missing = ~np.isfinite(values).all(axis=0)
        if self.nodata is not None:
            is_missing |= (values == np.float32(self.nodata)).any(axis=0)
        return np.where(is_missing, np.nan, values)

    def convert(self, image: Image, values: Values) -> Values:
        """Return `values` of `image` as values that are linear in radiance, NaN for no-data."""
        return self.get_conversion(image).to_linear(self.mask_no_data(values))

    def compute_statistics(self, image: Image, overview: Overview) -> Statistics:
        is_calibrated = self.classify_scene(image) == "calibrated"
        pixels, blocks = (self.convert(image, part) for part in (overview.pixels, overview.blocks))
        return self.scaling.compute_statistics(pixels, blocks, is_calibrated)
