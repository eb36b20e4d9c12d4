import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, quote, unquote, urlsplit

import numpy as np
import pytest
from scipy.io import netcdf_file

from harness import goes_dataset, open_dataset
from harness.data.rasters import open_image
from tests.samples import assert_refused, read_tif

STEP_RAD = 56e-6
PROJECTION = {
    "grid_mapping_name": "geostationary",
    "perspective_point_height": np.float64(35786023),
    "semi_major_axis": np.float64(6378137),
    "semi_minor_axis": np.float64(6356752.31414),
    "longitude_of_projection_origin": -137.0,
    "sweep_angle_axis": "x",
}


def write_product(path, name, values, top=0, left=0):
    """On the ABI's fixed grid, as its Product User Guide lays a file out."""
    with netcdf_file(path, "w") as file:
        for axis, start, step, length in (
            ("y", 0.1 - top * STEP_RAD, -STEP_RAD, len(values)),
            ("x", 0.03 + left * STEP_RAD, STEP_RAD, len(values[0])),
        ):
            file.createDimension(axis, length)
            variable = file.createVariable(axis, "d", [axis])
            variable[:] = start + step * np.arange(length)
            variable.units, variable.standard_name = "rad", f"projection_{axis}_coordinate"
        projection = file.createVariable("goes_imager_projection", "i", [])
        for key, value in PROJECTION.items():
            setattr(projection, key, value)
        for one in (name, "DQF"):
            variable = file.createVariable(one, "f", ["y", "x"])
            variable[:], variable.grid_mapping = values, "goes_imager_projection"


def write_scan(folder, day, clock="1201", fires=(), top=0, left=0):
    """The mask has cloud in its first row, and the image starts at `top` and `left` of it."""
    folder.mkdir(exist_ok=True)
    codes = np.full((60, 80), 100.0)
    codes[0] = 200
    for place in fires:
        codes[place] = 10 + 20 * (day % 2)
    radiance = np.random.default_rng(day).uniform(0.5, 0.6, (60, 80)) + 5 * (codes < 40)
    stamp = f"G18_s2024{day:03}{clock}170_e2024{day:03}{clock}590_c2024{day:03}{clock}599.nc"
    write_product(folder / f"OR_ABI-L2-FDCC-M6_{stamp}", "Mask", codes)
    moved = np.roll(radiance, (-top, -left), (0, 1))
    write_product(folder / f"OR_ABI-L1b-RadC-M6C07_{stamp}", "Rad", moved, top, left)


def test_the_real_pair_is_aligned_by_its_coordinates(shared, tmp_path):
    source = shared / "data/goes-abi-fdc"
    made = goes_dataset(tmp_path / "set", source)
    assert (made.scenes, made.fire_pixels, made.images_without_mask) == (1, 29, 1)
    with open_image(next(source.glob("*FDCC*")), ["Mask"]) as mask:
        codes = mask.whole()[0, 230:730, 1690:2190]
    expected = np.select([codes == 100, (codes >= 10) & (codes <= 35)], [0, 1], 255)
    assert np.array_equal(read_tif(next(made.folder.glob("masks/*"))), expected)
    with open_image(next(made.folder.glob("images/*"))) as image:
        assert np.ravel(image.grid.to_degrees(172, 143)) == pytest.approx(
            [-122.762, 38.631], abs=1e-3
        )
    assert open_dataset(made.folder).scenes[0].counts.fire_pixels == 29


def test_days_are_split_and_no_fire_is_on_both_sides(tmp_path):
    for day in range(1, 8):
        lasting = (50, slice(5, 5 + 3 * day))
        write_scan(tmp_path / "noaa", day, fires=[lasting, (20, 10 * day)], top=-3, left=4)
    made = goes_dataset(tmp_path / "set", tmp_path / "noaa")
    scenes = open_dataset(made.folder).scenes
    assert [one.split for one in scenes] == ["train"] * 5 + ["val", "test"]
    assert made.repeated_fire_pixels == 18 + 21
    for day, scene in enumerate(scenes, 1):
        labels = scene.labels()
        assert (labels[:4] == 255).all() and (labels[:, -4:] == 255).all()
        assert labels[23, 10 * day - 4] == 1 and (scene.pixels()[0][labels == 1] > 10).all()
        assert labels[53, 1] == (1 if scene.split == "train" else 255)


class Bucket(BaseHTTPRequestHandler):
    """ListObjectsV2 and GetObject as Amazon documents them, three keys to a page."""

    def do_GET(self):
        url, server = urlsplit(self.path), self.server
        server.requests.append((url.path, self.headers.get("Authorization")))
        _, bucket, *key = unquote(url.path).split("/", 2)
        if bucket != "noaa-goes18":
            return self.reply(
                404, b"<Error><Code>NoSuchBucket</Code><Message>none</Message></Error>"
            )
        if not any(key):
            return self.reply(200, self.listing(dict(parse_qsl(url.query))).encode())
        content = server.objects[key[0]]
        return self.reply(200, content, cut=server.cut is not None and server.cut in key[0])

    def listing(self, query):
        assert query["list-type"] == "2"
        keys = sorted(key for key in self.server.objects if key.startswith(query["prefix"]))
        start = int(query.get("continuation-token", "=+0")[2:])
        more = f"<NextContinuationToken>=+{start + 3}</NextContinuationToken>" * (
            start + 3 < len(keys)
        )
        entries = "".join(
            f"<Contents><Key>{quote(key)}</Key><Size>{len(self.server.objects[key])}</Size></Contents>"
            for key in keys[start : start + 3]
        )
        return (
            '<ListBucketResult xmlns="http://s3.amazonaws.com/doc/2006-03-01/">'
            f"<EncodingType>url</EncodingType><IsTruncated>{str(bool(more)).lower()}</IsTruncated>"
            f"{more}{entries}</ListBucketResult>"
        )

    def reply(self, status, content, cut=False):
        self.send_response(status)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content[:100] if cut else content)

    def log_message(self, *_):
        pass


@pytest.fixture
def bucket(tmp_path):
    for day in (1, 2, 3):
        for clock in ("0001", "0006", "0011", "1201", "1206"):
            write_scan(tmp_path / "noaa", day, clock, [(20, 20 * day)])
    with ThreadingHTTPServer(("127.0.0.1", 0), Bucket) as server:
        server.objects, server.requests, server.cut = {}, [], None
        for path in (tmp_path / "noaa").iterdir():
            product, stamp = path.name[3:].partition("-M6")[0], path.name.partition("_s")[2]
            key = f"{product}/2024/{stamp[4:7]}/{stamp[7:9]}/{path.name}"
            server.objects |= {
                key: path.read_bytes(),
                key.replace("C07", "C01"): path.read_bytes(),
            }
        threading.Thread(target=server.serve_forever, daemon=True).start()
        server.options = [
            "--endpoint",
            f"http://127.0.0.1:{server.server_port}",
            "--start",
            "2024-01-01",
        ]
        yield server
        server.shutdown()


def test_a_download_is_anonymous_paged_and_resumes(bucket, command, tmp_path, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "mine")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "secret")
    fetch = [
        "data",
        "goes",
        "set",
        "--satellite=18",
        "--end=2024-01-03",
        "--every=12h",
        *bucket.options,
    ]
    bucket.cut = "FDCC-M6_G18_s20240031201"
    assert_refused(command(*fetch), "noaa-goes18", "resumes")
    assert not (tmp_path / "set").exists() and len(list(tmp_path.glob("set-downloads/*"))) == 11

    bucket.cut, earlier = None, len(bucket.requests)
    made = json.loads(command(*fetch, "--json").stdout)
    assert (made["scenes"], made["days"], made["fire_pixels"]) == (6, 3, 6)
    assert sum(path.endswith(".nc") for path, _ in bucket.requests[earlier:]) == 1
    assert not any(signature for _, signature in bucket.requests)
    for path in tmp_path.glob("set-downloads/*"):
        assert path.read_bytes() == (tmp_path / "noaa" / path.name).read_bytes()
    assert command("data", "check", "set").returncode == 0


def test_what_gives_no_data_set(bucket, command, tmp_path):
    write_scan(tmp_path / "quiet", 1)
    for arguments, cause in [
        (["--satellite=17", *bucket.options], "NoSuchBucket"),
        (["--satellite=18", *bucket.options, "--start=2023-01-01"], "has no band 7"),
        (["--satellite=18", *bucket.options, "--end=2023-01-01"], "--end"),
        (["--satellite=12", *bucket.options], "--satellite"),
        (["--from", "quiet"], "no fire"),
        (["--from", "nowhere"], "holds no band 7"),
        ([], "--from"),
    ]:
        assert_refused(command("data", "goes", "set", *arguments), cause)
    assert not list(tmp_path.glob("*set"))
