import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.preprocessing import robust_scale

from harness import TaskOptions, open_dataset
from harness.data import overview, scene_cache
from harness.data.planck import radiance
from harness.data.scaling import Scaling
from tests.samples import assert_refused, scene, write_scenes, write_tif


def scale(values, method):
    scaling = Scaling(method=method)
    return scaling.apply(
        values, scaling.compute_statistics(values, overview.sample_blocks(values))
    )


def write_kelvin_scenes(directory, calibrated_count):
    """Six scenes, of which the last ones are stored as digital numbers."""
    for index in range(6):
        image, mask = scene(index)
        kelvin = 260 + 5 * index + image / 4
        is_calibrated = index < calibrated_count
        values = kelvin if is_calibrated else 3000 * radiance(kelvin) + 900
        split = ("train", "train", "val", "test", "train", "train")[index]
        write_tif(directory / f"{split}/images/{index}.tif", values, "K" * is_calibrated)
        write_tif(directory / f"{split}/masks/{index}.tif", mask)
    return directory


def test_scene_scaling_equals_scikit_learns_over_valid_pixels():
    values = np.random.default_rng(0).lognormal(8, 1, (1, 50, 60)).astype(np.float32)
    values[0, :20] = np.nan
    expected = robust_scale(values.ravel()).reshape(values.shape)
    np.testing.assert_allclose(scale(values, "scene"), expected, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("method", ["scene", "robust"])
def test_flat_and_empty_scenes_scale_safely(method):
    flat = np.full((1, 30, 30), 500, np.float32)
    assert not scale(flat, method).any()
    assert np.isnan(scale(flat * np.nan, method)).all()
    flat[0, 3, 3] = 60000
    assert 1 < scale(flat, method).max() < np.inf
    assert np.array_equal(scale(flat, method), scale(flat / 1024, method))


@given(st.integers(0, 1000), st.floats(0, 0.9), st.floats(0, 0.02), st.integers(0, 60))
def test_robust_scaling_ignores_flat_cloud_and_large_fires(seed, cover, cloud_noise, fire_side):
    rng = np.random.default_rng(seed)
    land = rng.normal(50, 1, (1, 160, 480)).astype(np.float32)
    covered, width = land.copy(), round(cover * 480)
    covered[..., :width] = rng.normal(2, cloud_noise, (160, width))
    covered[:, 5 : 5 + fire_side, -fire_side - 5 : -5] = 5000
    clear = np.s_[:, 100:, -30:]
    np.testing.assert_allclose(
        scale(covered, "robust")[clear], scale(land, "robust")[clear], atol=0.08
    )


def test_calibrated_data_gets_fixed_scaling_from_the_training_split(tmp_path):
    dataset = open_dataset(write_kelvin_scenes(tmp_path, 6))
    training = [radiance(260 + 5 * index + scene(index)[0] / 4) for index in (0, 1, 4, 5)]
    low, high = np.percentile(training, [25, 75])
    ((centre, spread),) = dataset.preprocessing.scaling.fixed
    assert low < centre < high and spread == pytest.approx(high - low, rel=0.02)
    expected = (radiance(275 + scene(3)[0] / 4) - centre) / spread
    np.testing.assert_allclose(
        dataset.labelled("test")[0].pixels()[0], expected, atol=5e-3, rtol=1e-3
    )


@pytest.mark.parametrize(("calibrated_count", "method"), [(0, "robust"), (4, "mixed")])
def test_uncalibrated_scenes_get_robust_scaling(tmp_path, calibrated_count, method):
    dataset = open_dataset(write_kelvin_scenes(tmp_path, calibrated_count))
    assert dataset.preprocessing.scaling.method == method
    assert abs(np.median(dataset.labelled("train")[-1].pixels())) < 0.05


@pytest.mark.parametrize(
    ("option", "centre", "spread"),
    [("none", 0, 1), ("70:-5", None, None), ("70:5", 70, 5), ("1:2,3:4", None, None)],
)
def test_scaling_option(scenes, command, option, centre, spread):
    if centre is None:
        assert_refused(command("data", "check", scenes, "--scaling", option), "--scaling")
        return
    dataset = open_dataset(scenes, TaskOptions(scaling=option).get_data_options(64))
    np.testing.assert_allclose(
        dataset.scenes[0].pixels()[0], (scene(0)[0] - centre) / spread, rtol=1e-3
    )


@pytest.mark.parametrize(
    ("offset_step", "gain_step", "method"),
    [(0.3, 0, "fixed"), (9, 0, "robust"), (0, 0.4, "robust")],
)
def test_undeclared_scenes_get_fixed_scaling_if_they_share_a_calibration(
    tmp_path, offset_step, gain_step, method
):
    write_scenes(tmp_path, 40)
    for index in range(40):
        values = scene(index)[0] * (1 + gain_step * index) + offset_step * index
        np.save(tmp_path / f"images/s{index}.npy", values + 1000)
    assert open_dataset(tmp_path).preprocessing.scaling.method == method


def test_scene_in_other_units_is_rejected_under_fixed_scaling(command, tmp_path):
    write_scenes(tmp_path / "data", 8)
    np.save(tmp_path / "data/images/s3.npy", scene(3)[0] * 100)
    assert command("data", "check", "data").returncode == 0
    assert_refused(
        command("data", "check", "data", "--scaling=dataset"), "s3.npy", "training range"
    )


def test_saturated_fires_in_the_masks_are_no_fill_value(command, tmp_path):
    write_scenes(tmp_path / "data", 6)
    image, mask = scene(0)
    image[0, 0] = 65535
    np.save(tmp_path / "data/images/s0.npy", image)
    assert_refused(command("data", "check", "data"), "s0.npy", "--nodata=65535")
    assert command("data", "check", "data", "--nodata=0", "--saturation=65535").returncode == 0
    np.save(tmp_path / "data/images/s0.npy", np.where(mask, 65535, image))
    assert open_dataset(tmp_path / "data").preprocessing.saturation_values == (65535,)


def test_strips_give_the_same_cache_as_whole_scenes(scenes, tmp_path, monkeypatch):
    expected = [
        (s.pixels().copy(), s.labels().copy(), s.counts) for s in open_dataset(scenes).scenes
    ]
    monkeypatch.setenv("FIREHARNESS_CACHE", str(tmp_path))
    monkeypatch.setattr(scene_cache, "STRIP_PIXELS", 1000)
    for item, (pixels, labels, counts) in zip(open_dataset(scenes).scenes, expected, strict=True):
        assert np.array_equal(item.pixels(), pixels) and np.array_equal(item.labels(), labels)
        assert item.counts == counts and (labels[tuple(item.anchors("fire").T)] == 1).all()


@pytest.mark.parametrize(
    "pattern", ["tiles/*/index.json", "inventories/*/index.json", "tiles/*/0.pixels.npy"]
)
def test_truncated_cache_entry_is_rebuilt(scenes, home, pattern):
    expected = open_dataset(scenes).scenes[0].pixels().copy()
    (path,) = home.rglob(pattern)
    path.write_bytes(path.read_bytes()[:200])
    assert np.array_equal(open_dataset(scenes).scenes[0].pixels(), expected)
