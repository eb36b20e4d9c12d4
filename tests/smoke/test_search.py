import json
import shutil

import numpy as np
import pytest

import harness
from harness.data.rasters import open_image
from harness.locations import cache_dir
from tests.samples import STORED, assert_refused, read_tif, write_tif

pytestmark = pytest.mark.usefixtures("_weights")
OPTIONS = harness.TaskOptions(tile=64, batch=4, steps=5, pretrain_steps=2)


def test_masks_never_reach_training(tiles, tmp_path, monkeypatch):
    """With other masks or none, and no cache in common, the model is the same to the byte."""
    shutil.copytree(tiles, tmp_path / "other")
    for mask in (tmp_path / "other/masks").iterdir():
        write_tif(mask, 1 - read_tif(mask))
    shutil.copytree(tiles, tmp_path / "none", ignore=shutil.ignore_patterns("masks"))
    manifest = tmp_path / "none/manifest.csv"
    manifest.write_text(
        "\n".join(",".join(line.split(",")[::2]) for line in manifest.read_text().split())
    )
    models, scores = set(), []
    for data in (tiles, tmp_path / "other", tmp_path / "none"):
        monkeypatch.setenv("FIREHARNESS_CACHE", str(tmp_path / f"{data.name}-cache"))
        params, out = {"width": 0.25, "shrink": 4}, tmp_path / f"{data.name}-model"
        result, _ = harness.train(data, params, task="smoke", options=OPTIONS, out=out)
        models.add(((out / "model.onnx").read_bytes(), result.test.thresholds["tile_f1"]))
        scores.append(result.test.values.get("pixel_f1"))
    assert len(models) == 1 and len(set(scores)) == 3 and scores[2] is None


def test_the_winner_goes_through_dashboard_export_detect_and_regress(
    tiles, shared, lab, command, visit, tmp_path
):
    lab.jetson("nx", tensorrt="7.1")
    (tmp_path / "s.toml").write_text(
        'task = "Smoke"\n[parameters]\nwidth = [0.25, 0.5]\nshrink = 4'
    )
    search = ["--data", tiles, "--tile=64", "--batch=16", "--steps=120", "--pretrain-steps=10"]
    done = command("search", "--space=s.toml", *search, "--out=run", "--json")
    best = json.loads(done.stdout)[-1]
    assert (
        best["simulated"] and best["val_tile_f1"] > 0.7 and best["parity"]["max_logit_error"] < 0.5
    )
    assert len(list(cache_dir().glob("teacher-maps/*.npy"))) == 1

    assert command("dashboard", "run", "--html=page.html", "--include-imagery").returncode == 0
    page = visit((tmp_path / "page.html").as_uri())
    assert "tile F1" in page.inner_text("body") and page.locator(".tiles img").count() > 0
    assert page.locator("#published").is_hidden()

    bundle = harness.export(tmp_path / "run", tmp_path / "bundle")
    splits = harness.front(tmp_path / "run").run.info.data.splits
    held_back = [tiles / name for name, split in splits.items() if split == "test"]
    found = harness.detect(tmp_path / "bundle", held_back, tmp_path / "out")
    assert (
        sum(one.count for one in found)
        == bundle.test.counts["found"] + bundle.test.counts["false"]
    )
    maps = np.array([read_tif(one.probability) >= 0.5 for one in found])
    masks = np.array([read_tif(tiles / "masks" / path.name) == 1 for path in held_back])
    assert (maps & masks).sum() / (maps | masks).sum() == pytest.approx(
        bundle.test.values["pixel_iou"], abs=1e-3
    )

    # Of other tiles too, which would scale otherwise by themselves.
    others = harness.synthesise_smoke(tmp_path / "others", scenes=40, size=64, seed=1)
    scored = harness.evaluate(
        tmp_path / "bundle", others, task="smoke", device="local", options=OPTIONS
    )
    assert scored.band_scaling == bundle.preprocessing.scaling.fixed
    assert bundle.robustness["fp16_range"].passed
    with open_image(held_back[0], counts=[6]) as image:
        write_tif(tmp_path / "reflectance.tif", image.whole() * 2e-5 - 0.1)
    assert_refused(command("detect", "bundle", "reflectance.tif", "--out=r"), "training range")
    assert_refused(
        command("dashboard", "run", STORED / "run", "--html=both.html"), "no score in common"
    )

    (landsat,) = shared.glob("data/landsat8-fire-patch/*.tif")
    assert_refused(command("detect", "bundle", landsat, "--out=real"), "10 bands", "takes 6")
    (real,) = harness.detect(tmp_path / "bundle", [landsat], tmp_path / "real", bands=range(2, 8))
    with open_image(real.probability) as image, open_image(landsat, ["1"]) as scene:
        assert image.grid == scene.grid
    for feature in json.loads(real.geojson.read_text())["features"]:
        assert np.shape(feature["geometry"]["coordinates"]) == (1, 5, 2)

    assert command("regress", "record", "run", "--builds=3", "--out=baseline").returncode == 0
    check = json.loads(command("regress", "check", "baseline", "--json").stdout)
    verdicts = {one["aspect"]: one["verdict"] for one in check["models"][0]["findings"]}
    assert check["verdict"] == verdicts["AP"] == verdicts["outputs"] == "pass"


def test_reproduce_writes_every_table(tiles, command, tmp_path):
    brief = ["--data", tiles, "--tile=64", "--steps=2", "--pretrain-steps=1", "--seeds=2"]
    done = command("reproduce", "--paper=wise", *brief, "--out=out", "--json")
    result, report = json.loads(done.stdout), (tmp_path / "out/report.md").read_text()
    assert sorted(path.stem[-1] for path in tmp_path.glob("out/table-*.csv")) == list("123467")
    f1 = [run["values"]["tile_f1"] for run in result["taught"]["WISE-T"]]
    assert f"WISE-T | with | {np.mean(f1):.3f} ± {np.std(f1, ddof=1):.3f}" in report
    assert "simulated smoke" in report and "mobilenetv2" in report
