import json
import os
import resource
import shutil

import numpy as np
import pytest
import rasterio
from hypothesis import given
from hypothesis import strategies as st
from pyproj import Transformer
from rasterio.control import GroundControlPoint
from rasterio.transform import from_origin
from scipy import ndimage, special

import harness
from harness.data import overview
from harness.data.planck import radiance
from harness.data.tiling import tile_grid
from harness.data.times import scene_time, time_text
from harness.metrics import average_precision, fire_f1
from harness.tasks.fire.finder import FireFinder
from tests.samples import BUNDLE, assert_refused, ground, read_tif, write_tif

UTM = {"crs": "EPSG:32610", "transform": from_origin(500_000, 4_300_000, 200, 200)}
THRESHOLD = special.expit(json.loads((BUNDLE / "bundle.json").read_text())["threshold_logit"])


def detected(scene, **options):
    (found,) = harness.detect(BUNDLE, [scene], scene.parent / "out", **options)
    return json.loads(found.geojson.read_text()), read_tif(found.probability)


def places(alerts):
    return sorted(
        (one["properties"]["row"], one["properties"]["column"]) for one in alerts["features"]
    )


def test_fires_on_seams_and_edges_are_reported_once_where_they_are(tmp_path):
    # Tiles of 64 start every 48 pixels, so seams lie at 56 and 104.
    fires = [(0, 30), (30, 55), (55, 20), (56, 103), (80, 0), (149, 168), (103, 140)]
    scene = write_tif(tmp_path / "a_20240701_103000.tif", ground((150, 170), fires), **UTM)
    alerts, _ = detected(scene)
    np.testing.assert_allclose(places(alerts), np.add(sorted(fires), [0, 0.5]), atol=0.5)
    to_utm = Transformer.from_crs(4326, 32610, always_xy=True)
    for feature in alerts["features"]:
        about, (east, north) = (
            feature["properties"],
            to_utm.transform(*feature["geometry"]["coordinates"]),
        )
        assert east == pytest.approx(500_100 + 200 * about["column"], abs=0.2)
        assert north == pytest.approx(4_299_900 - 200 * about["row"], abs=0.2)
        assert 1 <= about["pixel_count"] <= 3 and about["time"] == "2024-07-01T10:30:00Z"
        assert about["peak_probability"] > THRESHOLD
    with rasterio.open(tmp_path / "out/a_20240701_103000.probability.tif") as file:
        assert (file.crs, file.transform, file.shape) == (UTM["crs"], UTM["transform"], (150, 170))


@given(st.integers(0, 10_000), st.integers(1, 90), st.integers(1, 90))
def test_fires_are_the_groups_of_the_whole_map(seed, height, width):
    logits, finder = np.random.default_rng(seed).normal(-0.6, 1, (height, width)), FireFinder(0)
    padded = np.pad(logits, [(0, 32), (0, 32)]).astype(np.float32)
    for rows, columns in tile_grid(logits.shape, 32):
        has_data = np.ones(logits[rows.owned, columns.owned].shape, bool)
        finder.add(rows, columns, padded[None, rows.covered, columns.covered], has_data)
    ids, count = ndimage.label(logits >= 0, np.ones((3, 3)))
    expected = [np.argwhere(ids == number).tolist() for number in range(1, count + 1)]
    assert sorted(one.pixels.tolist() for one in finder.findings()) == sorted(expected)


@pytest.mark.parametrize("overview_pixels", [overview.OVERVIEW_PIXELS, 900])
def test_evaluate_and_detect_agree(real_run, scenes, tmp_path, monkeypatch, overview_pixels):
    monkeypatch.setattr(overview, "OVERVIEW_PIXELS", overview_pixels)
    monkeypatch.setattr(overview, "WINDOW_ROWS", 20)
    bundle = tmp_path / "bundle"
    harness.export(real_run, bundle)
    scored = harness.evaluate(bundle, scenes, options=harness.TaskOptions(batch=2)).test
    splits = harness.front(real_run).run.info.data.splits
    names = [name for name, split in splits.items() if split == "test"]
    assert scored.counts["scenes"] == len(names)
    monkeypatch.setattr(overview, "WINDOW_COLUMNS", 50)
    found = harness.detect(bundle, [scenes / name for name in names], tmp_path)
    maps = [read_tif(one.probability) for one in found]
    masks = [np.load(scenes / name.replace("images", "masks")) for name in names]
    assert average_precision(maps, masks) == pytest.approx(scored.values["ap"], abs=1e-9)
    threshold = special.expit(np.float32(scored.thresholds["fire_f1"]))
    assert fire_f1(maps, masks, threshold) == pytest.approx(scored.values["fire_f1"])
    assert sum(one.count for one in found) >= scored.counts["found"] > 3


SAVED_AS = {
    "big-endian": lambda p, v: write_tif(p / "s.tif", v, endianness="big"),
    "tiled": lambda p, v: write_tif(p / "s.tif", v, tiled=True, compress="deflate"),
    "other gain": lambda p, v: write_tif(p / "été 1/s.TIF", (v * 64 + 1000).astype(np.uint16)),
    "rgba": lambda p, v: write_tif(
        p / "s.tif", np.uint8([v, v, v, v * 0 + 255]), photometric="rgb", alpha="yes"
    ),
    "npy": lambda p, v: np.save(p / "s.npy", v) or p / "s.npy",
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_the_file_form_does_not_matter(tmp_path, form):
    image = ground((100, 70), [(20, 20), (90, 60)])
    alerts, chances = detected(SAVED_AS[form](tmp_path, image))
    _, expected = detected(write_tif(tmp_path / "clean/s.tif", image))
    np.testing.assert_allclose(chances, expected, atol=1e-6)
    assert places(alerts) == [(20, 20.5), (90, 60.5)]
    assert "no georeference" in alerts["note"] and alerts["features"][0]["geometry"] is None


def test_no_data_small_and_empty_scenes(tmp_path):
    image = ground((20, 200), [(5, 5)])
    image[:, 40:] = -9999
    alerts, chances = detected(write_tif(tmp_path / "a.tif", image, nodata=-9999))
    assert places(alerts) == [(5, 5.5)] and np.array_equal(np.isnan(chances), image == -9999)
    alerts, chances = detected(write_tif(tmp_path / "b.tif", image * np.nan, **UTM))
    assert alerts["features"] == [] and np.isnan(chances).all()


def test_kelvin_is_converted_here_and_in_training(tmp_path):
    kelvin = 280 + ground((80, 80), [(9, 9)]) / 4
    _, expected = detected(write_tif(tmp_path / "a/images/s.tif", radiance(kelvin)))
    _, declared = detected(write_tif(tmp_path / "b/images/s.tif", kelvin, units="K"))
    _, told = detected(write_tif(tmp_path / "c/images/s.tif", kelvin), units="Kelvin")
    np.testing.assert_allclose([declared, told], [expected] * 2, atol=1e-4)

    def pixels(name, units="file"):
        shutil.rmtree(tmp_path / name / "images/out", ignore_errors=True)
        options = harness.TaskOptions(units=units, scaling="scene").get_data_options(224)
        return harness.open_dataset(tmp_path / name, options).scenes[0].pixels()

    np.testing.assert_allclose([pixels("b"), pixels("c", "kelvin")], [pixels("a")] * 2, atol=1e-2)
    assert np.array_equal(pixels("b", "linear"), pixels("c", "linear"))
    assert pixels("c", "linear").max() < 0.8 * pixels("a").max()


def test_a_swath_with_control_points(tmp_path):
    corners = [(0, 0), (0, 100), (100, 0), (100, 100)]
    points = [GroundControlPoint(r, c, 20 + c / 100, 50 - r / 200) for r, c in corners]
    scene = write_tif(tmp_path / "s.tif", ground((100, 100), [(39, 29)]), gcps=points, crs=4326)
    (fire,) = detected(scene)[0]["features"]
    assert fire["geometry"]["coordinates"] == pytest.approx([20.3, 50 - 39.5 / 200], abs=1e-5)


@pytest.mark.parametrize(
    ("name", "tags", "time"),
    [
        ("OR_ABI-L1b-RadC-M6C07_G17_s20193002000275_e2.nc", {}, "2019-10-27T20:00:27Z"),
        (
            "A2023241.0936/i04.tiff",
            {"tifftag_datetime": "2026:01:01 00:00:00"},
            "2023-08-29T09:36:00Z",
        ),
        ("a.tif", {"tifftag_datetime": "2019:07:01 00:18:00"}, "2019-07-01T00:18:00Z"),
        (
            "2020-01-02T0304.tif",
            {"time_coverage_start": "2021-01-07T12:00+05:30"},
            "2021-01-07T06:30:00Z",
        ),
        ("2020-01-02T0304.tif", {}, "2020-01-02T03:04:00Z"),
        ("LC08_L1TP_099069_20200827_20200827_01_RT.tif", {}, None),
    ],
)
def test_a_scenes_time(name, tags, time):
    found = scene_time(name, tags)
    assert (found and time_text(found)) == time


def test_the_command_needs_no_torch_and_times_its_stages(cli, tmp_path):
    for folder in ("monday", "tuesday"):
        write_tif(tmp_path / "in" / folder / "i04.tif", ground((70, 70), [(9, 9)]))
    env = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    done = cli("detect", BUNDLE, "in", "--out", "out", env=env)
    assert "torch" not in {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    for words in ("1 fire: out/monday_i04.geojson", "in pixels", "inference", "10-minute"):
        assert words in done.stdout
    assert len(list((tmp_path / "out").iterdir())) == 6


def test_bad_input_is_refused_before_anything_is_written(command, tmp_path):
    good, image = write_tif(tmp_path / "good.tif", ground((70, 70))), ground((70, 70))
    write_tif(tmp_path / "two.tif", np.stack([image] * 2))
    (tmp_path / "cut.tif").write_bytes(good.read_bytes()[:9000])
    image[:, :20] = 0
    write_tif(tmp_path / "frame.tif", image)
    with (
        pytest.warns(),
        rasterio.open(
            tmp_path / "huge.tif",
            "w",
            "GTiff",
            200_000,
            200_000,
            1,
            dtype="uint8",
            tiled=True,
            blockxsize=4096,
            blockysize=4096,
            sparse_ok=True,
            bigtiff="yes",
        ),
    ):
        pass
    shutil.copytree(BUNDLE, tmp_path / "changed")
    (tmp_path / "changed/model.onnx").write_bytes(b"other")
    for arguments, words in [
        ([BUNDLE, "two.tif"], ["two.tif", "2 bands", "--bands"]),
        ([BUNDLE, "cut.tif"], ["cut.tif", "corrupt"]),
        ([BUNDLE, "frame.tif"], ["frame.tif", "--nodata=0"]),
        ([BUNDLE, "huge.tif"], ["huge.tif", "over the limit"]),
        ([BUNDLE, "none.tif"], ["none.tif", "no such file"]),
        ([BUNDLE, good, "--units", "kelvin"], ["does not hold kelvin"]),
        ([BUNDLE, good, "--time", "noon"], ["--time", "noon"]),
        (["changed", good], ["model.onnx", "not as exported"]),
        ([".", good], ["no bundle"]),
    ]:
        assert_refused(command("detect", *arguments, "--out", "out"), *words)
        assert not list(tmp_path.glob("out/*"))
    assert command("detect", BUNDLE, good, "--out", "out").returncode == 0
    other = write_tif(tmp_path / "other/good.tif", ground((70, 71)))
    assert_refused(command("detect", BUNDLE, other, "--out", "out"), "would replace")


def test_devices_give_the_same_fires(lab, tmp_path):
    board, _ = lab.jetson("nx"), lab.machine("server")
    scene = write_tif(tmp_path / "s.tif", ground((64, 150), [(30, 55), (9, 140)]))
    alerts, chances = detected(scene)
    for device, tolerance in (("server", 1e-6), ("nx", 0.01)):
        there, their_chances = detected(scene, device=device)
        assert places(there) == places(alerts) and len(places(there)) == 2
        np.testing.assert_allclose(their_chances, chances, atol=tolerance)
    assert len(board.events("built")) == 1 and board.is_as_found


def test_a_board_runs_the_bundles_own_engine(lab, scenes, tmp_path):
    board, options = lab.jetson("nx"), harness.TaskOptions(tile=64, batch=8, steps=100)
    request = harness.SearchRequest(data=scenes, options=options, trials=1, out=tmp_path / "run")
    harness.export(harness.run_search(request).run.folder, tmp_path / "bundle")
    builds, scene = (
        board.events("built"),
        write_tif(tmp_path / "s.tif", ground((64, 64), [(9, 9)])),
    )
    (found,) = harness.detect(tmp_path / "bundle", [scene], tmp_path, device="nx")
    assert found.count == 1 and "TensorRT" in found.ran_on and board.events("built") == builds


def test_the_kincade_fire_is_where_noaa_has_it(shared, command, tmp_path):
    """With a model that has seen only injected fires."""
    command("data", "synth", "v", "--backgrounds", shared / "data/viirs-i4-belarus")
    found = command("search", "--data", "v", "--trials=1", "--steps=1000", "--out=run", "--json")
    (record,) = json.loads(found.stdout)
    assert record["simulated"] and "simulator version 3" in record["data"]
    assert record["test_ap"] > record["baseline_test"]["ap"]
    harness.export(tmp_path / "run", tmp_path / "bundle")
    scenes = sorted(shared.glob("data/goes-abi-fdc/*C07*.nc"))
    kincade, no_fire = harness.detect(tmp_path / "bundle", scenes, tmp_path / "out")
    main_fire = json.loads(kincade.geojson.read_text())["features"][0]
    about = main_fire["properties"]
    assert np.hypot(about["row"] - 171.6, about["column"] - 144.8) < 2.5
    assert main_fire["geometry"]["coordinates"] == pytest.approx([-122.72, 38.65], abs=0.07)
    assert about["time"] == "2019-10-27T20:00:27Z" and kincade.count + no_fire.count < 6


@pytest.mark.parametrize("room_bytes", [1000, 300_000, 1_040_000])
def test_a_full_disk_leaves_no_cut_file(cli, tmp_path, room_bytes):
    write_tif(tmp_path / "s.tif", ground((300, 300)))

    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room_bytes, room_bytes))

    done = cli("detect", BUNDLE, "s.tif", "--out", "out", preexec_fn=limit_files)
    assert_refused(done, "s.probability.tif", "free space")
    assert not list(tmp_path.glob("out/*"))
