import shutil
from collections import Counter, defaultdict

import numpy as np
import pytest

from harness import open_dataset
from tests.samples import assert_refused, scene, write_scenes, write_tif


def get_splits(directory):
    """Keyed by the labels, which identify a scene independently of the code under test."""
    return {item.labels().tobytes(): item.split for item in open_dataset(directory).scenes}


def write_named_scenes(directory, names, **profile):
    for index, name in enumerate(names):
        image, mask = scene(index, 32)
        write_tif(directory / "images" / f"{name}.tif", image, **profile)
        write_tif(directory / "masks" / f"{name}.tif", mask)
    return directory


def test_splits_survive_renaming_converting_and_adding_scenes(tmp_path):
    before = get_splits(write_scenes(tmp_path / "a", 60))
    for index in range(90):
        image, mask = scene(index)
        write_tif(tmp_path / f"b/images/{(7 * index) % 90}.TIF", image.astype(np.uint16))
        write_tif(tmp_path / f"b/masks/{(7 * index) % 90}.tif", mask)
    after = get_splits(tmp_path / "b")
    assert before.items() <= after.items()
    counts = Counter(after.values())
    # Three standard deviations of a binomial draw of 15% from 90.
    assert abs(counts["val"] - 13.5) < 10.2 and abs(counts["test"] - 13.5) < 10.2


@pytest.mark.parametrize("count", [3, 4, 6])
def test_every_split_of_a_small_data_set_has_a_scene(tmp_path, count):
    assert set(get_splits(write_scenes(tmp_path, count)).values()) == {"train", "val", "test"}


@pytest.mark.parametrize(
    "pattern",
    [
        "VNP02IMG.A2023{day:03}.09{minute}",
        "scan_2023-01-{day:02}T09{minute}",
        "LC08_L1TP_2240{minute}_202301{day:02}_20230201_01_RT_p00482",
    ],
)
def test_one_overpass_stays_in_one_split(tmp_path, pattern):
    days = {pattern.format(day=day, minute=m): day for day in range(1, 16) for m in (30, 36, 42)}
    splits_by_day = defaultdict(set)
    for item in open_dataset(write_named_scenes(tmp_path, days)).scenes:
        splits_by_day[days[item.name[7:-4]]].add(item.split)
    assert all(len(splits) == 1 for splits in splits_by_day.values())
    assert set.union(*splits_by_day.values()) == {"train", "val", "test"}


def test_files_written_in_one_minute_are_still_split(tmp_path):
    tags = {"TIFFTAG_DATETIME": "2026:01:01 10:00:00"}
    splits = get_splits(write_named_scenes(tmp_path, range(12), tags=tags))
    assert set(splits.values()) == {"train", "val", "test"}


@pytest.mark.parametrize("is_converted", [False, True])
def test_unlabelled_copy_of_a_test_image_is_rejected(command, tmp_path, is_converted):
    for index, split in enumerate(("train", "val", "test")):
        write_scenes(tmp_path / "data" / split, 2, first=10 * index)
    original, copy = tmp_path / "data/test/images/s0.npy", tmp_path / "data/train/images/extra"
    if is_converted:
        write_tif(copy.with_suffix(".tif"), np.load(original))
    else:
        shutil.copy(original, copy.with_suffix(".npy"))
    assert_refused(command("data", "check", "data"), "extra", "test/images/s0.npy", "leaks")
