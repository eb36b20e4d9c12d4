import json
import shutil
from collections import Counter

import numpy as np
import pytest
from PIL import Image

from harness import open_dataset
from tests.samples import SIDE, scene, write_scenes

SPLITS = ["train"] * 4 + ["val", "test"]


def test_masks_pair_by_whole_stem(tmp_path):
    write_scenes(tmp_path, 11)
    (tmp_path / "masks/s1.npy").rename(tmp_path / "masks/S1_pixels0.npy")
    for litter in ("images/.DS_Store", "images/._s1.npy", "masks/s2.npy.aux.xml"):
        (tmp_path / litter).write_text("x")
    for found in open_dataset(tmp_path).scenes:
        number = int(found.name.removeprefix("images/s").removesuffix(".npy"))
        assert np.array_equal(found.labels(), scene(number)[1])


def test_fingerprint_does_not_depend_on_the_directory(tmp_path):
    first = open_dataset(write_scenes(tmp_path / "here", 20))
    moved = shutil.move(tmp_path / "here", tmp_path / "there")
    assert open_dataset(moved).fingerprint == first.fingerprint


def test_given_splits_stay_and_validation_comes_from_training(tmp_path):
    write_scenes(tmp_path / "Train", 7)
    write_scenes(tmp_path / "test", 2, first=50)
    found = Counter((one.name.split("/")[0], one.split) for one in open_dataset(tmp_path).scenes)
    assert found.keys() == {("Train", "train"), ("Train", "val"), ("test", "test")}
    assert found["test", "test"] == 2


def test_an_image_with_no_mask_only_pretrains(tmp_path, command):
    write_scenes(tmp_path / "d", 8)
    (tmp_path / "d/masks/s0.npy").unlink()
    dataset = open_dataset(tmp_path / "d")
    assert dataset.scenes[0] in dataset.for_pretraining()
    assert not any(dataset.scenes[0] in dataset.labelled(split) for split in SPLITS)
    assert "serve pretraining only: 1" in command("data", "check", "d").stderr


def test_groups_never_straddle_splits_or_folds(tmp_path):
    write_scenes(tmp_path, 30)
    rows = [f"images/s{n}.npy,masks/s{n}.npy,,g{n // 3}" for n in range(30)]
    (tmp_path / "manifest.csv").write_text("\n".join(["image,mask,split,group", *rows]))
    dataset = open_dataset(tmp_path)
    held_out = Counter()
    for part in (dataset, *dataset.folds(5)):
        assert len({(one.group, one.split) for one in part.scenes}) == len(
            {one.group for one in part.scenes}
        )
        assert part.labelled("test") == dataset.labelled("test")
        held_out.update(one.name for one in part.labelled("val") if part is not dataset)
    assert held_out == Counter(one.name for one in dataset.labelled("train"))


@pytest.mark.parametrize(
    ("change", "encoding"),
    [
        (lambda text: text, "utf-8-sig"),
        (lambda text: text.replace(",", "\t"), "utf-16"),
        (lambda text: text.replace(",", ";").replace("\n", "\r\n"), "cp1252"),
        (lambda text: "Scènes, 2026\n\n" + text.replace("\n", "\n,,\n\n"), "cp1252"),
        (lambda text: text.replace("split", " Split ").replace("val", "Validation"), "utf-8"),
        (lambda text: text.replace("/", "\\"), "utf-8"),
    ],
)
def test_manifests_as_people_save_them(tmp_path, change, encoding):
    write_scenes(tmp_path, 6)
    rows = [f"images/s{n}.npy,masks/s{n}.npy,{split}\n" for n, split in enumerate(SPLITS)]
    (tmp_path / "list.csv").write_bytes(
        change("image,mask,split\n" + "".join(rows)).encode(encoding)
    )
    assert [one.split for one in open_dataset(tmp_path / "list.csv").scenes] == SPLITS


def test_a_changed_file_is_not_served_from_the_cache(tmp_path):
    before = open_dataset(write_scenes(tmp_path, 4))
    np.save(tmp_path / "masks/s0.npy", scene(9)[1])
    after = open_dataset(tmp_path)
    assert np.array_equal(after.scenes[0].labels(), scene(9)[1])
    assert after.fingerprint != before.fingerprint


def test_check_prints_table_1_and_draws_tiles(scenes, command, tmp_path):
    report = json.loads(command("data", "check", scenes, "--tile", 64, "--json").stdout)
    rows = report["splits"]
    assert [row["patches"] for row in rows] == [4 * row["scenes"] for row in rows]
    assert sum(row["positive_pixels"] for row in rows) == sum(scene(n)[1].sum() for n in range(14))
    share = rows[0]["positive_pixels"] / (rows[0]["scenes"] * SIDE**2)
    assert rows[0]["positive_pixels_pct"] == pytest.approx(100 * share)
    assert (np.asarray(Image.open(tmp_path / report["sheet"])) == (255, 110, 0)).all(2).any()


def test_sirst_reads_as_its_readme_counts(shared):
    found = open_dataset(shared / "data/sirst-v1").scenes
    assert (len(found), sum(one.counts.fire_pixels for one in found)) == (213, 9133)
