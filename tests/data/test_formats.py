"""Every way to save a scene gives the same pixels and labels."""

import numpy as np
import pytest
import rasterio
from PIL import Image
from scipy.io import netcdf_file

from harness import TaskOptions, open_dataset
from harness.data.masks import IGNORED
from harness.data.rasters import open_image
from tests.samples import SIDE, scene

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
IMAGE, MASK = scene(0)


def tiff(path, values, **profile):
    planes = values.reshape(-1, SIDE, SIDE)
    shape = SIDE, SIDE, len(planes)
    with rasterio.open(path, "w", "GTiff", *shape, dtype=values.dtype, **profile) as file:
        file.write(planes)


def netcdf(path, values, northwards=None):
    with netcdf_file(path, "w") as file:
        for axis, unit, step in (("lat", "north", northwards), ("lon", "east", 1)):
            file.createDimension(axis, SIDE)
            if northwards:
                coordinate = file.createVariable(axis, "d", (axis,))
                coordinate[:], coordinate.units = np.arange(SIDE)[::step] / 8, f"degrees_{unit}"
        file.createVariable("Rad", "f", ("lat", "lon"))[:] = values


def picture(mode):
    return lambda path, values: Image.fromarray(values.astype(np.uint8)).convert(mode).save(path)


def read(folder, save_image, save_mask, image_name="a.tif", mask_name="a.tif", **options):
    for kind, save, name in (("images", save_image, image_name), ("masks", save_mask, mask_name)):
        (folder / kind).mkdir(parents=True)
        save(folder / kind / name)
    (found,) = open_dataset(
        folder, TaskOptions(scaling="scene", **options).get_data_options(224)
    ).scenes
    return found


def expected_pixels(valid=...):
    low, median, high = np.percentile(IMAGE[valid], [25, 50, 75])
    return ((IMAGE - median) / (high - low))[valid]


WRITERS = {
    "plain.npy": np.save,
    "bands last.npy": lambda path, values: np.save(path, values[..., None]),
    "float.TIF": tiff,
    "big-endian.tiff": lambda path, values: tiff(path, values.astype("u2"), endianness="big"),
    "tiled.tif": lambda path, values: tiff(path, values, tiled=True, compress="deflate"),
    "forêt.nc": netcdf,
    "south-up.nc": lambda path, values: netcdf(path, values, northwards=1),
    "north-up.nc": lambda path, values: netcdf(path, values, northwards=-1),
    **{f"{mode}.png": picture(mode) for mode in ("L", "P", "RGB", "RGBA", "LA")},
}


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("fire", [1, 255])
def test_format_of_image(tmp_path, name, fire):
    stem = name.split(".")[0]
    save_image, save_mask = (lambda p: WRITERS[name](p, IMAGE)), (lambda p: tiff(p, MASK * fire))
    found = read(tmp_path, save_image, save_mask, name, f"{stem}_pixels0.tif")
    np.testing.assert_allclose(found.pixels()[0], expected_pixels(), rtol=1e-3)
    assert np.array_equal(found.labels(), MASK)


@pytest.mark.parametrize("name", [*WRITERS, "1.png"])
def test_format_of_mask(tmp_path, name):
    def save_mask(path):
        WRITERS.get(name, picture("1"))(path, MASK * np.uint8(255))

    found = read(tmp_path, lambda path: tiff(path, IMAGE), save_mask, mask_name=f"a_{name}")
    assert np.array_equal(found.labels(), MASK)


@pytest.mark.parametrize(
    ("fill", "profile", "options"),
    [(np.nan, {}, {}), (-9999, {"nodata": -9999}, {}), (0, {}, {"nodata": 0})],
)
def test_no_data_stays_out_of_scaling_and_labels(tmp_path, fill, profile, options):
    image, valid = IMAGE.copy(), np.s_[:, 30:]
    image[:, :30] = fill
    found = read(tmp_path, lambda p: tiff(p, image, **profile), lambda p: tiff(p, MASK), **options)
    np.testing.assert_allclose(found.pixels()[0][valid], expected_pixels(valid), rtol=1e-3)
    assert (found.labels()[:, :30] == IGNORED).all()
    assert found.counts.fire_pixels == MASK[valid].sum()


@pytest.mark.parametrize("image_step", [1, -1])
@pytest.mark.parametrize("mask_step", [1, -1])
def test_grids_that_run_opposite_ways_are_matched(tmp_path, image_step, mask_step):
    grid = rasterio.Affine(1 / 8, 0, 0, 0, mask_step / 8, 0 if mask_step == 1 else SIDE / 8)
    found = read(
        tmp_path,
        lambda path: netcdf(path, IMAGE[::image_step], northwards=image_step),
        lambda path: tiff(path, MASK[::mask_step], transform=grid, crs="EPSG:4326"),
        image_name="a.nc",
    )
    assert found.pixels()[0][found.labels() == 1].min() > 1.5


def test_goes_radiance_reads_with_no_option(shared):
    (path,) = shared.glob("data/goes-abi-fdc/*RadM1-M6C07*s2019300*")
    with open_image(path) as image:
        (values,) = image.whole()
    assert np.unravel_index(values.argmax(), values.shape) == pytest.approx((172, 143), abs=3)


def test_a_masks_zero_is_background_whatever_its_tag(tmp_path):
    found = read(tmp_path, lambda p: tiff(p, IMAGE), lambda p: tiff(p, MASK, nodata=0))
    assert np.array_equal(found.labels(), MASK)


def test_255_is_ignored_where_1_is_fire(tmp_path):
    mask = MASK.copy()
    mask[:3] = 255
    found = read(tmp_path, lambda p: tiff(p, IMAGE), lambda p: tiff(p, mask))
    assert found.counts.valid_pixels == SIDE * (SIDE - 3)
    assert found.counts.fire_pixels == MASK.sum()


def test_bands_picks_one(tmp_path):
    stack = np.stack([IMAGE.T, IMAGE])
    found = read(tmp_path, lambda p: tiff(p, stack), lambda p: tiff(p, MASK), bands=["2"])
    np.testing.assert_allclose(found.pixels()[0], expected_pixels(), rtol=1e-3)
