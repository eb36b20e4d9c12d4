import numpy as np
import pytest
import rasterio
from scipy import constants, ndimage

from harness import open_dataset, summarise, synthesise
from harness.data.planck import compute_brightness_temperature, radiance
from harness.data.simulator.synth import demo_scenes
from harness.tasks.fire.baseline import score_baseline
from tests.samples import assert_refused

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")


def assert_rare_and_hard(dataset):
    train, *held_out = (split.positive_pixels_pct for split in summarise(dataset))
    assert all(0.015 < percent < 0.04 for percent in held_out) and 0.09 < train < 0.24
    for scored in score_baseline(dataset.labelled("val"), dataset.labelled("test"), "ap")[1:]:
        assert 0.2 < scored.values["ap"] < 0.7


@pytest.mark.parametrize("kelvin", [220, 300, 650, 1100])
def test_radiance_follows_from_the_physical_constants(kelvin):
    h, c, metres = constants.h, constants.c, 3.8e-6
    expected = 2 * h * c**2 / metres**5 / np.expm1(h * c / (metres * constants.k * kelvin))
    assert radiance(kelvin) == pytest.approx(expected * 1e-6, rel=1e-4)


def test_the_default_scenes_are_like_the_papers_and_hard():
    folder = demo_scenes()
    dataset = open_dataset(folder)
    assert_rare_and_hard(dataset)
    assert all(15 < split.ignored_pixels_pct < 25 for split in summarise(dataset))
    assert "simulator version 3" in dataset.simulator
    assert dataset.preprocessing.scaling.method == "mixed"
    saturation_k, fire_areas = [], []
    for scene in dataset.scenes:
        with rasterio.open(folder / scene.name) as file:
            assert file.dtypes == ("float32" if scene.is_calibrated else "uint16",)
            values = file.read(1)
        if scene.is_calibrated and np.count_nonzero(values == np.nanmax(values)) > 1:
            saturation_k.append(compute_brightness_temperature(np.nanmax(values)))
        fire_areas += np.bincount(ndimage.label(scene.labels() == 1)[0].ravel())[1:].tolist()
    assert 335 <= min(saturation_k) < 337 and max(saturation_k) > 400
    assert np.median(fire_areas) <= 4 and max(fire_areas) > 80


def test_a_seed_fixes_the_scenes(tmp_path):
    made = [synthesise(tmp_path / str(n), scenes=3, size=96, seed=n // 2) for n in range(3)]
    first, same, other = (open_dataset(folder).fingerprint for folder in made)
    assert first == same != other


def test_synth_overwrites_nothing(command, scenes):
    assert_refused(command("data", "synth", scenes), scenes, "other files")


def test_fires_in_viirs_scenes(shared, command, tmp_path):
    made = command("data", "synth", "v", "--backgrounds", shared / "data/viirs-i4-belarus")
    assert "same ground" in made.stderr
    dataset = open_dataset(tmp_path / "v")
    assert_rare_and_hard(dataset)
    split_of = {one.name.split("/")[1][:13]: one.split for one in dataset.scenes}
    assert split_of["A2022020.2312"] == split_of["A2022020.2318"]
    assert split_of["A2023242.0106"] == split_of["A2023242.0112"]
    assert len({(split, "06" < name[9:] < "18") for name, split in split_of.items()}) == 6
