"""Black-body radiance in the mid-wave infrared."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

WAVELENGTH_UM = 3.8
FIRST_CONSTANT = 1.191042e8  # W m-2 sr-1 um4
SECOND_CONSTANT = 14387.752  # um K


def radiance(kelvin: float | NDArray[Any], wavelength_um: float = WAVELENGTH_UM) -> NDArray[Any]:
    """In W m-2 sr-1 um-1."""
    exponent = SECOND_CONSTANT / wavelength_um / kelvin
    return np.asarray(FIRST_CONSTANT / wavelength_um**5 / np.expm1(exponent))


def compute_brightness_temperature(spectral_radiance: float) -> float:
    """The inverse of `radiance`, in kelvin."""
    ratio = FIRST_CONSTANT / WAVELENGTH_UM**5 / spectral_radiance
    return SECOND_CONSTANT / WAVELENGTH_UM / float(np.log1p(ratio))
