"""The clusters on the scene's own grid, which no pole or antimeridian tears."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

from harness.data.overview import read_overview
from harness.data.rasters import Image
from harness.storage import atomic_path

# The paper's colours, with shapes for those who cannot tell them apart.
STYLES = {
    "joint": ("joint", "o", "#1a9850"),
    "model_only": ("model only", "s", "#2166ac"),
    "viirs_only": ("VIIRS only", "^", "#e66101"),
}
GRATICULE_POINTS, FOOTPRINT_PIXELS = 60, 600**2


def write_map(
    path: Path, footprint: Image, clusters: Sequence[tuple[str, float, float]], title: str
) -> None:
    assert footprint.grid is not None
    size, has_data = (
        footprint.shape[1:],
        ~np.isnan(read_overview(footprint, FOOTPRINT_PIXELS).pixels[0]),
    )
    figure = Figure(figsize=(8, 8), layout="constrained")
    axes = figure.subplots()
    shades = ListedColormap(["white", "0.88"])
    axes.imshow(
        has_data, shades, vmin=0, vmax=1, extent=(0, size[1], size[0], 0), interpolation="nearest"
    )
    rows, columns = np.meshgrid(*(np.linspace(0, side - 1, GRATICULE_POINTS) for side in size))
    longitudes, latitudes = (
        part.reshape(rows.shape) for part in footprint.grid.to_degrees(rows, columns)
    )
    if np.nanmax(longitudes) - np.nanmin(longitudes) > 180:
        longitudes %= 360
    for degrees in (longitudes, latitudes):
        lines = axes.contour(
            columns, rows, degrees, 4, colors="0.5", linewidths=0.5, linestyles="-"
        )
        axes.clabel(lines, fmt=lambda value: f"{(value + 180) % 360 - 180:g}°", fontsize=8)
    for agreement, (label, marker, colour) in STYLES.items():
        places = np.reshape([place for side, *place in clusters if side == agreement], (-1, 2))
        down, across = footprint.grid.to_pixels(places, size)
        axes.plot(
            across, down, marker, color=colour, fillstyle="none", label=f"{label}: {len(places)}"
        )
    axes.set(xlabel="column (grey is the scene's valid footprint)", ylabel="row")
    axes.set_title(title, fontsize=9, parse_math=False)
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    with atomic_path(path) as draft:
        figure.savefig(draft, dpi=110)
