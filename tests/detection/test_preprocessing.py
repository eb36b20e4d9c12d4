"""`detect` applies the bundle's preprocessing, which the model card describes completely."""

import json
import shutil

import numpy as np
import pytest
import rasterio
from scipy import special

import harness
from harness.data.planck import radiance
from harness.data.preprocessing import Preprocessing
from harness.detection.bundle import read_bundle
from harness.detection.card import model_card
from tests.model_card import implement_card
from tests.samples import BUNDLE, assert_refused, ground, read_tif, write_tif

FIXED = {"fixed": [(0.5, 0.04)], "training_statistics": [(0.5, 0.04)]}
CALIBRATED = {"scaling": {"method": "fixed", **FIXED}, "training_kinds": ["calibrated"]}
MIXED = {"scaling": {"method": "mixed", **FIXED}, "training_kinds": ["calibrated", "uncalibrated"]}
ROBUST = {"scaling": {"method": "robust"}, "training_kinds": ["uncalibrated"]}
KELVIN = (280 + ground((100, 130), [(20, 20), (70, 110)]) / 4).round(2)


@pytest.fixture
def make_bundle(tmp_path):
    """Returns a function that writes the stored model with another preprocessing."""

    def write_bundle(**fields):
        directory = shutil.copytree(BUNDLE, tmp_path / "bundle", dirs_exist_ok=True)
        preprocessing = Preprocessing(tile=64, **fields)
        bundle = read_bundle(BUNDLE).model_copy(update={"preprocessing": preprocessing})
        (directory / "bundle.json").write_text(bundle.model_dump_json())
        (directory / "README.md").write_text(model_card(bundle))
        return directory

    return write_bundle


def detect_probabilities(bundle, scene, **options):
    (detection,) = harness.detect(bundle, [scene], scene.with_suffix(".out"), **options)
    return read_tif(detection.probability)


@pytest.mark.parametrize(
    ("fields", "values", "declared_unit", "is_kelvin"),
    [
        (CALIBRATED, KELVIN, "K", True),
        (CALIBRATED | {"units": "kelvin:0.01:150"}, (KELVIN[:40] - 150) * 100, None, True),
        (MIXED, KELVIN, "K", True),
        (MIXED, 900 + 4000 * radiance(KELVIN), None, False),
        ({"scaling": {"method": "scene"}, "no_data_fill": "zero"}, KELVIN, "K", True),
    ],
)
def test_model_card_reproduces_the_logits_of_detect(
    make_bundle, tmp_path, fields, values, declared_unit, is_kelvin
):
    bundle, values = make_bundle(bands=["2"], nodata=-5, **fields), values.astype(np.float32)
    values[np.add.outer(np.arange(len(values)), np.arange(130)) < 25] = values[30:34, 60:63] = -5
    stack = np.stack([values[::-1], values])
    probabilities = detect_probabilities(
        bundle, write_tif(tmp_path / "a.tif", stack, declared_unit)
    )
    expected = implement_card(bundle, stack, is_kelvin)
    is_resolvable = ~((expected > 9) | (expected < -80))
    np.testing.assert_allclose(
        special.logit(probabilities)[is_resolvable], expected[is_resolvable], atol=0.02
    )
    assert is_resolvable.mean() > 0.5 and np.nanmax(expected) > 0


@pytest.mark.parametrize(
    ("values", "declared_unit", "option"),
    [
        (KELVIN, "Brightness temperature (K)", None),
        (KELVIN - 273.15, "temp_deg_C", None),
        (KELVIN - 273.15, None, "celsius"),
        (KELVIN, None, "kelvin"),
        ((KELVIN * 100).round().astype(np.uint16), None, "kelvin:0.01"),
        (radiance(KELVIN), "W/m^2/sr/um", None),
        (radiance(KELVIN), None, None),
    ],
)
def test_every_form_of_a_temperature_gives_the_same_output(
    make_bundle, tmp_path, values, declared_unit, option
):
    bundle = make_bundle(**CALIBRATED)
    expected = detect_probabilities(bundle, write_tif(tmp_path / "a.tif", KELVIN, "K"))
    scene = write_tif(tmp_path / "b.tif", values, declared_unit)
    np.testing.assert_allclose(
        detect_probabilities(bundle, scene, units=option), expected, atol=2e-3
    )


def test_bands_and_units_default_to_the_bundles(make_bundle, tmp_path):
    bundle = make_bundle(bands=["2"], units="kelvin", **CALIBRATED)
    expected = detect_probabilities(bundle, write_tif(tmp_path / "a.tif", KELVIN, "K"))
    for scene in (
        write_tif(tmp_path / "b.tif", np.stack([KELVIN[::-1], KELVIN])),
        write_tif(tmp_path / "c.tif", KELVIN - 273.15, "degC"),
    ):
        np.testing.assert_allclose(detect_probabilities(bundle, scene), expected, atol=2e-3)


def test_cloud_elsewhere_does_not_change_the_output(make_bundle, tmp_path):
    bundle, clouded = make_bundle(**MIXED), KELVIN.copy()
    clouded[:, :80] = 215
    clear, covered = (
        detect_probabilities(bundle, write_tif(tmp_path / f"{index}.tif", values, "K"))[:, 100:]
        for index, values in enumerate((KELVIN, clouded))
    )
    np.testing.assert_allclose(covered, clear, atol=1e-6)


def with_values(index, value, has_nan=False):
    values = ground((100, 130), [(20, 60)]) * 20
    values[index] = value
    values[50, 50] = np.nan if has_nan else values[50, 50]
    return values


STRETCHED = ((ground((100, 130)) - 71) * 14.5).clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize(
    ("fields", "values", "profile", "words", "remedy"),
    [
        (MIXED, KELVIN, {}, ["--units kelvin"], "--units=kelvin"),
        (MIXED, KELVIN.astype(np.uint16), {}, ["--units kelvin"], "--units=linear"),
        (MIXED, KELVIN * 100, {"units": "K"}, ["does not hold kelvin"], "--units=kelvin:0.01"),
        (
            ROBUST,
            with_values(np.s_[:, :30], -9999),
            {"nodata": np.nan},
            ["border"],
            "--nodata=-9999",
        ),
        (ROBUST, with_values(np.s_[:, :30], 0, has_nan=True), {}, ["border"], "--nodata=0"),
        (
            ROBUST,
            with_values(np.s_[5::30, 7::30], 65535),
            {},
            ["--nodata=65535", "saturation"],
            "--saturation=65535",
        ),
        (
            ROBUST,
            with_values(np.s_[5, 7], -32768),
            {"nodata": 0},
            ["--nodata=-32768"],
            "--nodata=-32768",
        ),
        (
            ROBUST,
            with_values(np.s_[5, 7], 9.96921e36),
            {},
            ["fill value"],
            "--nodata=9.96920997e+36",
        ),
        (ROBUST, STRETCHED, {}, ["8-bit picture", "enhance=False"], "--units=linear"),
        (
            {"scaling": {"method": "scene"}, "no_data_fill": "zero"},
            STRETCHED,
            {},
            ["8-bit picture"],
            "--units=linear",
        ),
        (CALIBRATED, radiance(KELVIN) * 4000, {}, ["training range"], "--units=radiance:0.00025"),
        (CALIBRATED, radiance(KELVIN) / 1e4, {}, ["training range"], "--units=linear:10000"),
    ],
)
def test_scene_that_would_be_misread_is_rejected_with_its_remedy(
    make_bundle, command, tmp_path, fields, values, profile, words, remedy
):
    arguments = ["detect", make_bundle(**fields), write_tif(tmp_path / "a.tif", values, **profile)]
    assert_refused(command(*arguments, "--out=out"), "a.tif", *words)
    assert not list(tmp_path.glob("out/*"))
    assert command(*arguments, "--out=out", remedy).returncode == 0


def test_one_bad_scene_does_not_stop_a_batch(command, tmp_path):
    image = ground((70, 70), [(9, 9)])
    content = write_tif(tmp_path / "in/c.tif", image).read_bytes()
    (tmp_path / "in/a.tif").write_bytes(content[:9000])
    (tmp_path / "in/d.hdf").touch()
    profile = {"dtype": "uint16", "quality": 100, "reversible": "YES"}
    with (
        pytest.warns(),
        rasterio.open(tmp_path / "in/b.jp2", "w", "JP2OpenJPEG", 70, 70, 1, **profile) as file,
    ):
        file.write(image.astype(np.uint16), 1)
    result = command("detect", BUNDLE, "in", "--out=out", "--json")
    assert_refused(result, "1 of 3 scenes", "a.tif", "corrupt")
    counts = {item["scene"]: item["count"] for item in json.loads(result.stdout)}
    assert counts == {"in/b.jp2": 1, "in/c.tif": 1} and "d.hdf" in result.stderr


def test_results_of_another_scene_with_the_same_name_are_kept(command, tmp_path):
    first = write_tif(tmp_path / "a/I04/scene.tif", ground((70, 70), [(9, 9)]))
    second = write_tif(tmp_path / "b/I04/scene.tif", ground((70, 70)))
    assert command("detect", BUNDLE, first, "--out=out").returncode == 0
    assert command("detect", BUNDLE, first, "--out=out").returncode == 0
    assert_refused(command("detect", BUNDLE, second, "--out=out"), "would replace")
    assert len(json.loads((tmp_path / "out/scene.geojson").read_text())["features"]) == 1
    together = harness.detect(BUNDLE, [first, second], tmp_path / "both")
    assert {item.geojson.stem: item.count for item in together} == {
        "a_I04_scene": 1,
        "b_I04_scene": 0,
    }
