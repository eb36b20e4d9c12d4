"""The recommended model of a run on simulated fires, and no learning, on real satellite scenes.

python benchmarks/real_scenes.py RUN "$FIREHARNESS_TEST_DATA/data"
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import ndimage, special

import harness
from harness.data.masks import read_mask
from harness.data.overview import read_overview
from harness.data.planck import radiance
from harness.data.preprocessing import Preprocessing
from harness.data.rasters import open_image, write_geotiff
from harness.data.units import RADIANCE_UNITS, WAVENUMBER_FACTOR
from harness.metrics.events import match_events
from harness.metrics.maps import ScoreMap
from harness.tasks.fire.baseline import Detector, choose_detector

# HotLINK's authors examined only these rows and columns of each chip.
EXAMINED = np.s_[23:47, 23:47]


def labelled_scenes(data: Path, work: Path) -> dict[str, list[tuple[Path, np.ndarray]]]:
    goes, volcano = data / "goes-abi-fdc", data / "viirs-i4-shishaldin"
    kincade, no_fire = sorted(goes.glob("*C07*.nc"))
    (fire_mask,) = (harness.goes_dataset(work / "goes", goes).folder / "masks").iterdir()
    chips = []
    for row in pd.read_csv(volcano / "labels.csv").query("mask in ('recovered', 'empty')").file:
        labels = np.full((70, 70), 255, np.uint8)
        labels[EXAMINED] = read_mask(next((volcano / "masks").glob(f"*{row[4:-4]}*")))[EXAMINED]
        chips.append((volcano / "I04" / row, labels))
    clipped = np.minimum(whole(kincade) * WAVENUMBER_FACTOR, radiance(335.0))
    write_geotiff(work / "clipped.tif", clipped.astype(np.float32), units=RADIANCE_UNITS)
    # An alarm over cloud or water is false too, though NOAA does not judge those pixels.
    kincade_labels = (read_mask(fire_mask) == 1).astype(np.uint8)
    return {
        "Kincade": [(kincade, kincade_labels)],
        "Kincade clipped at 335 K": [(work / "clipped.tif", kincade_labels)],
        "no fire": [(no_fire, np.zeros((500, 500), np.uint8))],
        **{f"night, +{rise} K": [plant_faint_fires(no_fire, rise, work)] for rise in (8, 12, 20)},
        "Shishaldin": chips,
    }


def plant_faint_fires(night: Path, rise_k: float, work: Path) -> tuple[Path, np.ndarray]:
    """Warm every 20th pixel of every 20th row, where 7 x 7 pixels are clear of cold cloud."""
    (values,) = whole(night) * WAVENUMBER_FACTOR
    table_k = np.arange(180, 340, 0.1)
    kelvin = np.interp(values, radiance(table_k), table_k)
    labels = np.zeros(values.shape, np.uint8)
    labels[10::20, 10::20] = (ndimage.minimum_filter(kelvin, 7) > 268)[10::20, 10::20]
    path = work / f"faint-{rise_k}.tif"
    write_geotiff(path, (kelvin + rise_k * labels).astype(np.float32), units="K")
    return path, labels


def apply_baseline(detector: Detector, preprocessing: Preprocessing, path: Path) -> np.ndarray:
    with open_image(path) as image:
        statistics = preprocessing.compute_statistics(image, read_overview(image))
        values = preprocessing.convert(image, image.whole())
    (plane,) = preprocessing.scaling.apply(values, statistics)
    return np.where(
        np.isnan(plane), np.nan, detector.convert(detector.apply(plane), statistics[0])
    )


def counts(maps: list[np.ndarray], labels: list[np.ndarray], threshold: float) -> str:
    events = [
        match_events(ScoreMap(scores, mask == 1, (mask != 255) & ~np.isnan(scores)), threshold)
        for scores, mask in zip(maps, labels, strict=True)
    ]
    found, fires, _, false = np.sum([one.counts for one in events], axis=0)
    return f"{found} of {fires} found, {false} false alarms"


def whole(path: Path) -> np.ndarray:
    with open_image(path) as image:
        return image.whole()


def main(run: Path, data: Path, work: Path) -> None:
    bundle = harness.export(run, work / "bundle")
    trained_on = harness.open_dataset(harness.front(run).run.info.data.location)
    detector, plain = choose_detector(trained_on.labelled("val"), "ap")
    print(f"Trial {bundle.trial}, trained on {bundle.data}. No learning: {detector.name}")
    for name, scenes in labelled_scenes(data, work).items():
        paths, labels = zip(*scenes, strict=True)
        found = harness.detect(work / "bundle", paths, work / "alerts")
        chances = [whole(one.probability)[0] for one in found]
        print(f"{name}, model: {counts(chances, labels, special.expit(bundle.threshold_logit))}")
        maps = [apply_baseline(detector, bundle.preprocessing, path) for path in paths]
        print(f"{name}, no learning: {counts(maps, labels, plain.thresholds['fire_f1'])}")
        if name == "Kincade":
            main_fire = json.loads(found[0].geojson.read_text())["features"][0]
            place = [main_fire["properties"][key] for key in ("row", "column")]
            truth = np.argwhere(labels[0][160:185, 130:160]).mean(axis=0) + np.array([160, 130])
            print(
                f"Its first alert: {main_fire['properties']['pixel_count']} pixels at "
                f"{main_fire['geometry']['coordinates']}, {np.hypot(*(place - truth)):.1f} pixels "
                "from the middle of NOAA's 27"
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("data", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        main(options.run, options.data, Path(folder))
