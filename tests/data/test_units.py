import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import constants

from harness.data.scaling import parse_scaling_option
from harness.data.units import Conversion, parse_declared_unit, parse_units_option
from harness.errors import InputError

SPELLINGS = {
    "kelvin": [
        "K",
        " kelvin ",
        "Kelvins",
        "degK",
        "degrees_K",
        "Brightness temperature (K)",
        "BT [K]",
        "°K",
        "temp_deg_K",
        "temperature in K",
    ],
    "celsius": [
        "temp_deg_C",
        "degC",
        "Celsius",
        "degrees_Celsius",
        "°C",
        "C",
        "degree_C",
        "Temperature (C)",
        "Brightness temperature [°C]",
    ],
    "radiance": [
        "W m-2 sr-1 um-1",
        "Watts/meter^2/steradian/micrometer",
        "W/(m^2 sr µm)",
        "W m-2 um-1 sr-1",
        "Watts/m^2/micrometer/steradian",
        "W/m2/sr/micron",
    ],
    "wavenumber": ["mW m-2 sr-1 (cm-1)-1", "mW/(m2 sr cm-1)", "mW/m^2/sr/cm^-1"],
    None: [
        "",
        "1",
        "counts",
        "%",
        "km",
        "kg m-2",
        "W m-2",
        "mK",
        "DN",
        "K km-1",
        "W cm-2 sr-1",
        "mW m-2 sr-1 nm-1",
    ],
}


@pytest.mark.parametrize("unit", SPELLINGS)
def test_declared_units_are_recognised(unit):
    assert {text: parse_declared_unit(text) for text in SPELLINGS[unit]} == dict.fromkeys(
        SPELLINGS[unit], unit
    )


@pytest.mark.parametrize(("kelvin", "tolerance"), [(300, 1e-3), (270, 0.04), (340, 0.04)])
def test_radiance_per_wavenumber_agrees_with_the_same_temperature(kelvin, tolerance):
    h, c, per_metre = constants.h, constants.c, 1 / 3.9e-6
    watts = 2 * h * c**2 * per_metre**3 / np.expm1(h * c * per_metre / (constants.k * kelvin))
    converted = Conversion("wavenumber").to_linear(np.float32([watts * 1e3 * 100]))
    expected = Conversion("kelvin").to_linear(np.float32([kelvin]))
    assert converted == pytest.approx(expected, rel=tolerance)


@given(st.text(":,.-+019einfalkvs ", max_size=12), st.sampled_from(["", "kelvin:", "file"]))
def test_option_parsers_return_finite_values_or_raise_input_error(text, prefix):
    try:
        conversion = parse_units_option(prefix + text)
        assert conversion is None or (np.isfinite(conversion[1:]).all() and conversion.scale > 0)
    except InputError as error:
        assert "--units" in str(error)
    try:
        assert all(
            np.isfinite(pair).all() and pair[1] > 0 for pair in parse_scaling_option(text).fixed
        )
    except InputError as error:
        assert "--scaling" in str(error)
