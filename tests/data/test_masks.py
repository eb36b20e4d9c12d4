import json

import numpy as np
import pytest
from pyproj import Transformer
from rasterio.transform import from_origin

from tests.samples import assert_refused, scene, write_scenes, write_tif

GRID = {"crs": "EPSG:32635", "transform": from_origin(400_000, 6_000_000, 500, 500)}


def count_fire_pixels(command, *options):
    report = json.loads(command("data", "check", "data", *options, "--json").stdout)
    return sum(split["positive_pixels"] for split in report["splits"])


def test_mixed_mask_conventions_need_a_decision(command, tmp_path):
    write_scenes(tmp_path / "data", 10)
    for index in range(5):
        np.save(tmp_path / f"data/masks/s{index}.npy", scene(index)[1] * 255)
    assert_refused(command("data", "check", "data"), "s0.npy", "s5.npy", "--mask-values 1,255")
    counts = [scene(index)[1].sum() for index in range(10)]
    assert count_fire_pixels(command, "--mask-values", "1,255") == sum(counts)
    assert_refused(command("data", "check", "data", "--mask-values", "fire"), "--mask-values")


def test_class_masks_are_read_with_mask_values(command, tmp_path):
    write_scenes(tmp_path / "data", 6)
    for index in range(6):
        np.save(tmp_path / f"data/masks/s{index}.npy", np.where(scene(index)[1], 7 + index % 3, 5))
    assert_refused(command("data", "check", "data"), "holds the value", "--mask-values")
    expected = sum(scene(index)[1].sum() for index in range(6))
    assert count_fire_pixels(command, "--mask-values", "7,8,9") == expected


LONGITUDE, LATITUDE = Transformer.from_crs(32635, 4326, always_xy=True).transform(4e5, 6e6)


@pytest.mark.parametrize(
    ("mask_grid", "is_accepted"),
    [
        (GRID, True),
        ({}, True),
        (GRID | {"crs": None}, True),
        (GRID | {"transform": from_origin(400_010, 6_000_000, 500, 500)}, True),
        (GRID | {"transform": from_origin(400_500, 6_000_000, 500, 500)}, False),
        (GRID | {"transform": from_origin(400_000, 5_997_000, 500, 500)}, False),
        (GRID | {"transform": from_origin(400_000, 6_000_000, 375, 375)}, False),
        (GRID | {"crs": "EPSG:32636"}, False),
        ({"crs": "EPSG:4326", "transform": from_origin(LONGITUDE, LATITUDE, 0.02, 0.02)}, False),
    ],
)
def test_mask_must_cover_the_ground_of_its_image(command, tmp_path, mask_grid, is_accepted):
    for index in range(3):
        write_tif(tmp_path / f"data/images/{index}.tif", scene(index)[0], **GRID)
        write_tif(tmp_path / f"data/masks/{index}.tif", scene(index)[1], **mask_grid)
    result = command("data", "check", "data")
    if is_accepted:
        assert result.returncode == 0
    else:
        assert_refused(result, "masks/0.tif", "different grids")


def test_unsupported_files_are_named(command, tmp_path):
    write_scenes(tmp_path / "data", 4)
    (tmp_path / "data/images/extra.hdf").write_bytes(b"\x0e\x03\x13\x01")
    (tmp_path / "data/images/s0.npy.aux.xml").touch()
    stderr = command("data", "check", "data").stderr
    assert "extra.hdf" in stderr and "aux.xml" not in stderr
