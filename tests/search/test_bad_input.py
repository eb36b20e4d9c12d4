"""Each mistake gets one line and exit 2, before a run is even made."""

import shutil

import numpy as np
import pytest
from PIL import Image

from tests.samples import SIDE, TINY_SPACE, assert_refused, scene


@pytest.fixture
def refused(search, command, tmp_path):
    def check(options, *words):
        result = command(*search, *options)
        assert_refused(result, *words)
        assert len(result.stderr.splitlines()) == 1
        assert not (tmp_path / "run").exists()

    return check


@pytest.fixture
def data(scenes, tmp_path):
    return shutil.copytree(scenes, tmp_path / "data")


@pytest.mark.parametrize(
    ("options", "word"),
    [
        (["--budget-ms", 0], "--budget-ms is 0"),
        (["--budget-ms", "nan"], "--budget-ms is nan"),
        (["--max-mb", -1], "--max-mb is -1"),
        (["--max-watts", 10], "cannot measure power"),
        (["--device", "nx9"], "nx9"),
        (["--data", "nowhere"], "nowhere: no such folder"),
        (["--space", "papr"], "Did you mean 'paper'"),
        (["--metric", "f1"], "fire-f1"),
        (["--sampler", "tep"], "tpe"),
        (["--timeout", "soon"], "--timeout"),
        (["--trials", 0], "--trials"),
        (["--tile", 100], "tile = 100"),
        (["--steps", 0], "steps = 0"),
        (["--compare", "none.onnx"], "none.onnx"),
        (["--warm-start", "."], "is not a run"),
        (["--out", "."], "holds other files"),
    ],
)
def test_options(refused, options, word):
    refused(options, word)


@pytest.mark.parametrize(
    ("old", "new", "word"),
    [
        ("channels", "chanels", "Did you mean 'channels'"),
        ("[parameters]", "[paramters]", "Did you mean 'parameters'"),
        ('"unet"', '"unte"', "Did you mean 'unet'"),
        ("[1, 2, 4]", "[1, 3]", "stride = 3"),
        ("[1, 2, 4]", "[]", "stride"),
        ("0.02", "{ low = 0.1, hihg = 1 }", "hihg"),
        ("0.02", "{ low = 0.1, high = 0.01 }", "low <= high"),
        ("0.02", "[" * 5000 + "]" * 5000, "nested too deeply"),
        ("0.02", "0,02", "not valid TOML"),
        ("[parameters]", "format = 9\n[parameters]", "Upgrade"),
        ("[4, 8, 16]", str(list(range(3000))), "limit"),
    ],
    ids=lambda text: text[:20],
)
def test_spaces(refused, tmp_path, old, new, word):
    (tmp_path / "tiny.toml").write_text(TINY_SPACE.replace(old, new))
    refused([], "tiny.toml", word)


@pytest.mark.parametrize(
    ("file", "content", "word"),
    [
        ("masks/s3.npy", np.zeros((SIDE, 70)), "is 70 x 80 pixels"),
        ("masks/s3.npy", np.full((SIDE, SIDE), 7), "holds the value 7"),
        ("masks/lost.npy", np.zeros((SIDE, SIDE)), "no image"),
        ("images/s3.npy", np.ones((3, SIDE, SIDE)), "--bands"),
        ("images/s3.npy", np.pad(scene(3, SIDE - 20)[0], 10), "--nodata=0"),
        ("images/s3.npy", b"", "is empty"),
        ("images/new.tif", b"", "is empty"),
        ("images/new.tif", b"II*\0 and no more", "corrupt"),
        ("images/new.nc", b"<html>", "corrupt"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_files(refused, data, file, content, word):
    if isinstance(content, bytes):
        (data / file).write_bytes(content)
    else:
        np.save(data / file, content)
    refused(["--data", "data"], file, word)


def test_a_picture_that_is_cut_off(refused, data):
    path = data / "images/new.png"
    Image.fromarray(scene(99)[0].astype(np.uint8)).save(path)
    path.write_bytes(path.read_bytes()[:2000])
    refused(["--data", "data"], "new.png", "corrupt")


def test_a_scene_over_the_limit(refused, data):
    np.lib.format.open_memmap(data / "masks/s0.npy", "w+", np.uint8, (16_000, 16_000))
    refused(["--data", "data"], "s0.npy", "over the limit")


def manifest(data, splits):
    rows = [f"images/s{n}.npy,masks/s{n}.npy,{split}\n" for n, split in enumerate(splits)]
    (data / "manifest.csv").write_text("image,mask,split\n" + "".join(rows))


def test_a_split_with_no_fire(refused, data):
    manifest(data, ["train", "val", "test"])
    np.save(data / "masks/s1.npy", np.zeros((SIDE, SIDE)))
    refused(["--data", "data"], "the val split has no fire")


def test_a_test_scene_that_is_also_trained_on(refused, data):
    manifest(data, ["train", "val", "test"])
    shutil.copy(data / "images/s0.npy", data / "images/s2.npy")
    refused(["--data", "data"], "is a copy of")
