"""A smoke bundle's map of a real Landsat 8 tile, beside the tile.

python benchmarks/smoke_picture.py BUNDLE TILE.tif --out FILE.png
"""

import argparse
import json
import tempfile
from pathlib import Path

from matplotlib.figure import Figure

from harness import detect
from harness.data.pictures import colour_picture
from harness.data.rasters import open_image

BANDS = ["2", "3", "4", "5", "6", "7"]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("bundle")
parser.add_argument("tile", type=Path)
parser.add_argument("--out", required=True)
options = parser.parse_args()
with tempfile.TemporaryDirectory() as folder:
    (found,) = detect(options.bundle, [options.tile], folder, bands=BANDS)
    alerts = json.loads(found.geojson.read_text())
    with open_image(options.tile, BANDS, [6]) as tile, open_image(found.probability) as smoke:
        colours, chances = colour_picture(tile.whole(), (0.5, 99.5)), smoke.whole()[0]
figure = Figure(figsize=(8.6, 4.2), layout="constrained")
left, right = figure.subplots(1, 2, subplot_kw={"xticks": [], "yticks": []})
left.imshow(colours)
left.contour(chances, [0.5], colors="darkorange", linewidths=1)
left.set_title("Landsat 8 (USGS), with the model's smoke outlined", fontsize=9)
figure.colorbar(right.imshow(chances, "magma", vmin=0, vmax=1))
right.set_title(f"Tile: {'smoke' if found.count else 'no smoke'}. Its map:", fontsize=9)
figure.suptitle(f"Trained only on {alerts['trained_on']}", fontsize=9)
figure.savefig(options.out, dpi=90)
