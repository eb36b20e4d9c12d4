import json
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from harness import TaskOptions
from harness.data.simulator.smoke import make_tile
from harness.data.tile_set import open_tile_set
from tests.samples import assert_refused, write_tif

OPTIONS = TaskOptions().get_data_options(64)
CHECK = ["data", "check", "--task", "smoke", "--tile", 64]


def labels_by_stem(source):
    splits = open_tile_set(source, OPTIONS).splits.values()
    return {
        name[-14:-4]: label
        for one in splits
        for name, label in zip(one.names, one.labels, strict=True)
    }


def test_smoke_is_bright_in_blue_and_clear_in_infrared_unlike_dust():
    for seed in range(5):
        clear, smoke, dust = (
            make_tile(np.random.default_rng(seed), label, (64, 64))
            for label in ("clear", "smoke", "dust")
        )
        plume = smoke[1] == 1
        assert plume.any() and not dust[1].any()

        def contrast(tile, band, plume=plume):
            return np.median(tile[0][band][plume]) - np.median(tile[0][band][~plume])

        assert contrast(smoke, 0) - contrast(clear, 0) > abs(
            contrast(smoke, 5) - contrast(clear, 5)
        )


def test_class_folders_and_tables_as_people_save_them(tiles, tmp_path):
    table = pd.read_csv(tiles / "manifest.csv")
    for row in table.itertuples():
        for source, folder in ((row.image, row.label.title()), (row.mask, f"masks/{row.label}")):
            (tmp_path / "classes" / folder).mkdir(parents=True, exist_ok=True)
            shutil.copy(tiles / source, tmp_path / "classes" / folder)
    (tmp_path / "classes/.DS_Store").touch()
    (tmp_path / "classes/Smoke/tile_00000.tif.aux.xml").write_text("<PAMDataset/>")
    expected = {row.image[-14:-4]: row.label == "smoke" for row in table.itertuples()}
    assert labels_by_stem(tmp_path / "classes") == labels_by_stem(tiles) == expected
    assert len(open_tile_set(tmp_path / "classes", OPTIONS).masks["val"].numbers) > 8

    wide = "".join(chr(ord(letter) + 0xFEE0) for letter in "smoke")
    for yes, no in (("1,0", "0,0"), ("TRUE", "FALSE"), ("Smoke", "No smoke"), (wide, "cloud")):
        saved = pd.DataFrame(
            {
                "Image": f"{tiles}/" + table.image,
                "LABEL": np.where(table.label == "smoke", yes, no),
            }
        )
        (tmp_path / "labels.csv").write_text(
            "Tiles\n\n" + saved.to_csv(sep=";", index=False), "utf-16"
        )
        assert labels_by_stem(tmp_path) == expected


def test_rgb_pictures_keep_their_colours(command, tmp_path):
    rng = np.random.default_rng(0)
    for number in range(12):
        folder = tmp_path / "set" / ("Smoke", "Cloud")[number % 2]
        folder.mkdir(parents=True, exist_ok=True)
        picture = Image.fromarray(
            np.uint8(rng.integers(40, size=(64, 64, 3)) + np.array([0, 100, 200]))
        )
        picture.convert(("RGB", "RGBA")[number % 3 == 0]).save(folder / f"{number}.png")
    centres = [
        centre
        for centre, _ in open_tile_set(tmp_path / "set", OPTIONS).preprocessing.scaling.fixed
    ]
    assert centres == pytest.approx([20, 120, 220], abs=1)
    splits = json.loads(command(*CHECK, "set", "--json").stdout)["splits"]
    assert all(0 < split["smoke_tiles"] < split["tiles"] for split in splits)
    assert [sum(split[key] for split in splits) for key in ("tiles", "smoke_tiles")] == [12, 6]


def test_what_is_refused(tiles, command, tmp_path):
    text = (
        (tiles / "manifest.csv")
        .read_text()
        .replace("images/", f"{tiles}/images/")
        .replace("masks/", f"{tiles}/masks/")
    )
    write_tif(tmp_path / "ten.tif", np.random.default_rng(0).random((10, 64, 64)))
    for changed, words in [
        (text.replace(",smoke\n", ",smoek\n", 1), ["tile_00000", "smoek"]),
        (text.replace(",smoke\n", ",\n", 1), ["tile_00000", "label ''"]),
        (text.replace(",smoke\n", ",2\n", 1), ["label '2'"]),
        (text.replace(",smoke\n", ",cloud\n"), ["some with smoke"]),
        (text + "ten.tif,,smoke\n", ["ten.tif", "10 bands", "--bands"]),
    ]:
        (tmp_path / "labels.csv").write_text(changed)
        assert_refused(command(*CHECK, "labels.csv"), *words)
    assert_refused(command(*CHECK, tiles, "--tile", 128), "64 x 64", "--tile")
    assert_refused(command(*CHECK, tiles, "--task", "smok"), "Did you mean 'smoke'")
