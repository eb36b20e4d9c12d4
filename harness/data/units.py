"""The physical units of a scene: what a file declares, and what `--units` overrides."""

import math
import re
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from harness.data.planck import radiance
from harness.errors import InputError

# "wavenumber" is radiance in mW m-2 sr-1 (cm-1)-1, and "radiance" is in W m-2 sr-1 um-1.
Unit = Literal["kelvin", "celsius", "radiance", "wavenumber", "linear"]

UNIT_OPTIONS = ("file", "kelvin", "celsius", "radiance", "wavenumber", "linear")
TEMPERATURE_UNITS = ("kelvin", "celsius")
RADIANCE_UNITS = "W m-2 sr-1 um-1"
ZERO_CELSIUS_K = 273.15
PLAUSIBLE_MEDIAN_K = (180, 350)
# Colder pixels are fill values.
MIN_TEMPERATURE_K = 50
# Sensors that report radiance per wavenumber (ABI, AHI, SEVIRI) have their band at 3.9 um. The
# factor makes a 300 K black body in that band equal to one at 3.8 um, in W m-2 sr-1 um-1.
WAVENUMBER_BAND_UM = 3.9
WAVENUMBER_FACTOR = round(
    float(radiance(300.0) / radiance(300.0, WAVENUMBER_BAND_UM)) * 10 / WAVENUMBER_BAND_UM**2, 4
)

_WORD_PATTERNS: dict[Unit, str] = {
    "celsius": r"celsius|centigrade|℃|(deg(rees?)?|°) ?c\b|^c$|[(\[]c[)\]]",
    "kelvin": r"kelvin|(deg(rees?)?|°) ?k\b|(^|[(\[]|\bin |, ?)k($|[)\]])",
}
# Matched after exponents and separators are removed, so that every spelling reads alike.
_RADIANCE_PATTERNS: dict[Unit, str] = {
    "radiance": r"w(atts?)?m(et(er|re)s?)?(STERADIAN)?(um|μm|microns?|micromet(er|re)s?)"
    r"(STERADIAN)?".replace("STERADIAN", "sr|ster|steradians?"),
    "wavenumber": r"(mw|milliwatts?)m(et(er|re)s?)?(sr|ster|steradians?)cm",
}


class Conversion(NamedTuple):
    """A stored value times `scale` plus `offset` is a value in `unit`."""

    unit: Unit
    scale: float = 1.0
    offset: float = 0.0

    def to_kelvin(self, values: NDArray[np.float32]) -> NDArray[np.float32]:
        """For temperature units only."""
        offset = self.offset + (ZERO_CELSIUS_K if self.unit == "celsius" else 0)
        return values * np.float32(self.scale) + np.float32(offset)

    def to_linear(self, values: NDArray[np.float32]) -> NDArray[np.float32]:
        """Return radiance in W m-2 sr-1 um-1, or for the unit "linear" the rescaled values."""
        if self.unit in TEMPERATURE_UNITS:
            kelvin = self.to_kelvin(values)
            return radiance(np.where(kelvin > MIN_TEMPERATURE_K, kelvin, np.nan)).astype("f4")
        factor = WAVENUMBER_FACTOR if self.unit == "wavenumber" else 1.0
        if (self.scale * factor, self.offset) == (1, 0):
            return values
        return values * np.float32(self.scale * factor) + np.float32(self.offset * factor)


def parse_units_option(text: str) -> Conversion | None:
    """Parse UNIT[:SCALE[:OFFSET]]. Return None for "file"."""
    name, *factor_texts = text.strip().lower().split(":")
    try:
        factors = [float(factor) for factor in factor_texts]
    except ValueError:
        factors = [math.nan]
    are_factors_valid = len(factors) <= 2 * (name != "file") and all(map(math.isfinite, factors))
    if name not in UNIT_OPTIONS or not are_factors_valid or (factors and factors[0] <= 0):
        raise InputError(
            f"--units: '{text}' is not valid. Give one of {', '.join(UNIT_OPTIONS)}, optionally "
            "with a positive scale and an offset, as in kelvin:0.01 for hundredths of a kelvin."
        )
    return None if name == "file" else Conversion(name, *factors)  # type: ignore[arg-type]


def parse_declared_unit(text: str) -> Unit | None:
    """Return the unit that a file's `units` attribute names, or None if it is not recognised."""
    words = text.strip().casefold().replace("_", " ")
    for unit, pattern in _WORD_PATTERNS.items():
        if re.search(pattern, words):
            return unit
    letters = re.sub(r"\b(spectral|radiance|per|square)\b|[^a-zμ]", "", words)
    matches = (
        unit for unit, pattern in _RADIANCE_PATTERNS.items() if re.fullmatch(pattern, letters)
    )
    return next(matches, None)


def has_kelvin_median(valid_values: NDArray[np.float32]) -> bool:
    low, high = PLAUSIBLE_MEDIAN_K
    return bool(valid_values.size and low < np.median(valid_values) < high)
