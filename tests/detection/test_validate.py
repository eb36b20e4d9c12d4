import csv
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyproj import Geod
from rasterio.transform import from_origin
from scipy.sparse.csgraph import connected_components

import harness
from harness.data.firms import read_firms
from harness.detection.clusters import cluster_ids
from harness.detection.glint import glint_deg
from harness.errors import InputError
from tests.samples import BUNDLE, assert_refused, ground, write_tif

EARTH = Geod(ellps="WGS84")
HEADER = "latitude,longitude,acq_date,acq_time,frp\n"
GRIDS = {
    "70 north": {"crs": 32635, "transform": from_origin(480_000, 7_780_000, 200, 200)},
    "antimeridian, projected": {
        "crs": 32660,
        "transform": from_origin(605_000, 7_780_000, 200, 200),
    },
    "antimeridian, degrees": {"crs": 4326, "transform": from_origin(179.7, 70.1, 0.006, 0.002)},
}


@given(st.sampled_from([(0, 0), (20, 70), (180, 70), (180, -20), (0, 89.99)]), st.integers(0, 999))
def test_clusters_follow_geodesic_distances(centre, seed):
    rng, count = np.random.default_rng(seed), 25
    origin = np.full((count, 2), centre).T
    degrees = np.array(
        EARTH.fwd(*origin, rng.uniform(0, 360, count), rng.uniform(0, 6000, count))[:2]
    )
    metres = EARTH.inv(*np.repeat(degrees, count, 1), *np.tile(degrees, count))[2]
    _, expected = connected_components(metres.reshape(count, count) <= 1600)
    assert np.array_equal(cluster_ids(degrees.T, np.arange(count), 800), expected)


def scene_with_three_fires(folder, grid):
    image = ground((100, 100), [(20, 48), (50, 20), (80, 80)])
    image[:, :8] = np.nan
    scene = write_tif(folder / "s_20240701_235800.tif", image, **grid)
    (found,) = harness.detect(BUNDLE, [scene], folder / "alerts")
    features = sorted(
        json.loads(found.geojson.read_text())["features"], key=lambda f: f["properties"]["row"]
    )
    return [feature["properties"]["pixel_positions"] for feature in features]


def row(start, azimuth, metres, when="2024-07-01,2358"):
    longitude, latitude, _ = EARTH.fwd(*start, azimuth, metres)
    return f"{latitude:.6f},{longitude:.6f},{when},1\n"


@pytest.mark.parametrize("grid", GRIDS)
def test_joint_model_only_and_viirs_only(command, tmp_path, grid):
    first, second, third = scene_with_three_fires(tmp_path, GRIDS[grid])
    rows = [
        row(first[1], 90, 1590, "2024-07-02,0008"),
        row(first[1], 90, 3100),  # joined through the one before
        row(second[1], 90, 1610),
        row(third[0], 0, 10, "2024-07-01,2347"),  # too early
        row(second[0], 270, 3800),  # on no-data
        row(third[0], 180, 30_000),  # outside
        "0,0,2024-07-01,2358,1\n",
    ]
    (tmp_path / "firms.csv").write_text(HEADER + "".join(rows))
    done = command(
        "validate", "alerts", "--firms", "firms.csv", "--angles", "30,100,35,280", "--json"
    )
    result = json.loads(done.stdout)
    assert [result[key] for key in ("joint", "model_only", "viirs_only")] == [1, 2, 1]
    assert result["by_glint"] == {"0-10": {"joint": 1, "model_only": 2}}
    assert (tmp_path / result["scenes"][0]["map"]).read_bytes().startswith(b"\x89PNG")


def test_angles_from_a_coarser_raster_and_no_overpass(command, tmp_path):
    scene_with_three_fires(tmp_path, GRIDS["70 north"])
    angles = np.float32([[30, 30, 100], [0, 0, 0], [15, 30, 0], [180, 0, 0]])[..., None]
    write_tif(
        tmp_path / "angles.tif",
        angles,
        crs=32635,
        transform=from_origin(480_000, 7_780_000, 20_000, 7000),
    )
    (tmp_path / "firms.csv").write_text(HEADER + "70,26.6,2024-06-01,1200,1\n")
    result = harness.validate(
        [tmp_path / "alerts"], [tmp_path / "firms.csv"], angles=[tmp_path / "angles.tif"]
    )
    assert result.by_glint == {
        name: {"joint": 0, "model_only": 1} for name in ("10-20", "40+", "night")
    }
    assert (
        "may not have been overhead"
        in command("validate", "alerts", "--firms", "firms.csv").stdout
    )


@given(st.integers(0, 999))
def test_glint_is_the_angle_to_the_mirrored_ray(seed):
    angles = np.random.default_rng(seed).uniform(0, [90, 360, 90, 360])
    sun, view = (
        np.array(
            [np.sin(zenith) * np.sin(azimuth), np.sin(zenith) * np.cos(azimuth), np.cos(zenith)]
        )
        for zenith, azimuth in np.radians(angles).reshape(2, 2)
    )
    assert glint_deg(angles) == pytest.approx(np.degrees(np.arccos(sun * [-1, -1, 1] @ view)))


def test_what_cannot_be_validated(command, tmp_path):
    (tmp_path / "firms.csv").write_text(HEADER)
    write_tif(tmp_path / "plain.tif", ground((70, 70)))
    write_tif(tmp_path / "timeless.tif", ground((70, 70)), **GRIDS["70 north"])
    command("detect", BUNDLE, "plain.tif", "timeless.tif", "--out", ".")
    firms, noon = ["--firms", "firms.csv"], ["--time", "2024-07-01 12:00"]
    assert_refused(
        command("validate", "plain.geojson", *firms), "plain.geojson", "no georeference"
    )
    assert_refused(command("validate", "timeless.geojson", *firms), "timeless.geojson", "--time")
    assert_refused(command("validate", "firms.csv", *firms), "firms.csv", "GeoJSON")
    assert_refused(
        command("validate", "timeless.geojson", *firms, *noon, "--angles", "1,2"), "--angles"
    )
    assert "0 joint" in command("validate", "timeless.geojson", *firms, *noon).stdout
    (tmp_path / "timeless.probability.tif").unlink()
    assert_refused(command("validate", "timeless.geojson", *firms, *noon), "footprint")


def test_all_four_firms_files_load_as_pandas_reads_them(shared):
    paths = sorted(shared.glob("data/firms-viirs/*.csv"))
    table = pd.concat(pd.read_csv(path, dtype={"acq_time": str}) for path in paths)
    times = pd.to_datetime(table.acq_date + table.acq_time, format="%Y-%m-%d%H%M", utc=True)
    firms = read_firms(paths)
    assert len(firms.unix_s) == 7880 + 34 + 2300 + 2940
    np.testing.assert_allclose(firms.degrees, table[["longitude", "latitude"]], atol=1e-12)
    assert firms.unix_s.tolist() == [time.timestamp() for time in times]


@pytest.mark.parametrize(
    ("dates", "clock", "encoding", "separator"),
    [
        (("2021-01-07", "2021-01-13"), "0035", "utf-8-sig", ","),
        (("07.01.2021", "13.01.2021"), "35", "cp1252", ";"),
        (("1/7/2021", "1/13/21"), "0:35", "utf-16", "\t"),
        (("07/01/2021", "13/01/2021"), "00:35:00", "utf-8", ","),
        (("7 Jan 2021", "January 13, 2021"), "35.0", "utf-8", ","),
        (("20210107", "2021/01/13 00:00:00"), "035", "utf-8", "|"),
    ],
)
def test_firms_as_people_save_it(tmp_path, dates, clock, encoding, separator):
    point = "," if separator == ";" else "."
    with (tmp_path / "f.csv").open("w", encoding=encoding, newline="") as file:
        rows = [[f"41{point}5", f"-28{point}25", date, clock] for date in dates]
        header = ["Latitude", "LONGITUDE", "Acq Date", "ACQ_TIME"]
        csv.writer(file, delimiter=separator).writerows(
            [["Fires"], header, rows[0], [""] * 4, rows[1]]
        )
    firms = read_firms([tmp_path / "f.csv"])
    assert firms.degrees.tolist() == [[-28.25, 41.5]] * 2
    assert firms.unix_s.tolist() == [
        pd.Timestamp(f"2021-01-{day} 00:35Z").timestamp() for day in ("07", "13")
    ]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("1,2,01/07/2021,0035", "day and month"),
        ("1,2,44203,0035", "not a date"),
        ("1,2,2021-01,0035", "not a date"),
        ("1,2,2021-01-07,0075", "line 2.*time of day"),
        ("91,2,2021-01-07,0035", "line 2.*latitude"),
        ("1,nan,2021-01-07,0035", "line 2.*longitude"),
    ],
)
def test_unclear_firms_rows_are_named(tmp_path, line, cause):
    (tmp_path / "f.csv").write_text(f"{HEADER}{line}\n")
    with pytest.raises(InputError, match=f"f.csv.*{cause}"):
        read_firms([tmp_path / "f.csv"])
