"""From NOAA's files to images, masks and splits."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.spatial import KDTree

from harness.data.goes.download import Period, download
from harness.data.goes.names import Product, masks_for, products
from harness.data.grid import earth_centred_m
from harness.data.masks import BACKGROUND, FIRE, IGNORED
from harness.data.rasters import Image, open_image, write_geotiff
from harness.data.splits import HELD_OUT_SHARE
from harness.data.writing import draft_folder, write_manifest
from harness.errors import InputError
from harness.progress import SILENT, Progress
from harness.storage import require_new_folder

FIRE_CODES = [*range(10, 16), *range(30, 36)]
# Cloud, water, glint and bad input all have other codes: the product did not judge those.
FIRE_FREE_CODE = 100
# A fire this near to one of an earlier split may be the same one, still burning.
SAME_FIRE_M = 10_000
GRID_TOLERANCE_PIXELS = 0.05


@dataclass(frozen=True)
class GoesSet:
    folder: Path
    scenes: int
    days: int
    fire_pixels: int
    # Left out of validation and test, since they burnt in an earlier split too.
    repeated_fire_pixels: int
    images_without_mask: int


def goes_dataset(
    out: Path | str,
    files: Path | str | None = None,
    *,
    satellite: int | None = None,
    start: date | None = None,
    end: date | None = None,
    every: timedelta = timedelta(hours=3),
    endpoint: str | None = None,
    progress: Progress = SILENT,
) -> GoesSet:
    """From the folder `files`, or with a `satellite` and `start` from what is fetched to it."""
    out = Path(out)
    require_new_folder(out)
    if satellite is not None and start is not None:
        files = Path(files or f"{out.resolve()}-downloads")
        paths = download(Period(satellite, start, end or start, every), files, endpoint, progress)
    elif files is None or (satellite, start, end) != (None, None, None):
        raise InputError(
            "Give --from with NOAA's files, or --satellite and --start to fetch them."
        )
    else:
        paths = list(Path(files).rglob("[!.]*.nc"))
    found = products(map(str, paths))
    masks = [product for product in found if product.is_mask]
    images = [product for product in found if not product.is_mask]
    pairs = {image: near for image in images if (near := masks_for(image, masks))}
    if not pairs:
        raise InputError(
            f"{files}: holds no band 7 file with a fire mask of the same minutes. It needs "
            "OR_ABI-L1b-Rad*C07*.nc and OR_ABI-L2-FDC*.nc, under NOAA's names."
        )
    with draft_folder(out) as draft:
        writer = _Writer(draft, _splits_by_day(sorted({image.start.date() for image in pairs})))
        for number, (image, near) in enumerate(pairs.items()):
            progress.update("Converting scans", number / len(pairs))
            writer.add(image, near)
        if not writer.fire_pixels:
            raise InputError(f"{files}: its masks show no fire in these images. Add other days.")
        write_manifest(draft, writer.rows)
    days, scenes = len({row["group"] for row in writer.rows}), len(writer.rows)
    return GoesSet(out, scenes, days, writer.fire_pixels, writer.repeated, len(images) - scenes)


def _splits_by_day(days: list[date]) -> dict[date, str]:
    """In runs of days, since a fire burns for several. Under three days there is no split."""
    held_out = max(1, round(HELD_OUT_SHARE * len(days))) * (len(days) >= 3)
    names = ["train"] * (len(days) - 2 * held_out) + ["val"] * held_out + ["test"] * held_out
    return dict(zip(days, names, strict=True))


class _Writer:
    """Takes scans in order of time."""

    def __init__(self, folder: Path, splits: dict[date, str]) -> None:
        self._folder, self._splits = folder, splits
        self._burnt: dict[str, set[tuple[float, ...]]] = defaultdict(set)
        self._burnt_earlier: dict[str, KDTree] = {}
        self.rows: list[dict[str, str]] = []
        self.fire_pixels = self.repeated = 0

    def add(self, scan: Product, masks: Sequence[Product]) -> None:
        split = self._splits[scan.start.date()]
        with open_image(Path(scan.name), ["Rad"]) as image:
            aligned = (_aligned_labels(image, Path(mask.name)) for mask in masks)
            if (labels := next((one for one in aligned if one is not None), None)) is None:
                return
            radiance = image.whole()
        self._ignore_repeats(labels, image, split)
        self.fire_pixels += int(np.count_nonzero(labels == FIRE))
        name = f"G{scan.satellite}_{scan.sector}_{scan.start:%Y%m%dT%H%M%S}.tif"
        row = {"image": f"images/{name}", "mask": f"masks/{name}", "split": split}
        write_geotiff(
            self._folder / row["image"], radiance, image.grid, image.units, nodata=np.nan
        )
        write_geotiff(self._folder / row["mask"], labels, image.grid)
        self.rows.append(row | {"group": str(scan.start.date())})

    def _ignore_repeats(self, labels: NDArray[np.uint8], image: Image, split: str) -> None:
        assert image.grid is not None
        if split not in self._burnt_earlier:
            earlier = np.reshape([*set().union(*self._burnt.values())], (-1, 3))
            self._burnt_earlier[split] = KDTree(earlier)
        rows, columns = np.nonzero(labels == FIRE)
        metres = earth_centred_m(np.column_stack(image.grid.to_degrees(rows, columns)))
        self._burnt[split].update(map(tuple, metres.tolist()))
        is_repeat = self._burnt_earlier[split].query(metres)[0] <= SAME_FIRE_M
        # The whole of such a fire goes, however far it has spread.
        ids, _ = ndimage.label(labels == FIRE, np.ones((3, 3)))
        repeats = np.isin(ids, ids[rows[is_repeat], columns[is_repeat]])
        labels[repeats] = IGNORED
        self.repeated += int(repeats.sum())


def _aligned_labels(image: Image, mask_path: Path) -> NDArray[np.uint8] | None:
    """On the image's grid, by the two grids' coordinates. None where they do not overlap."""
    with open_image(mask_path, ["Mask"]) as mask:
        if not (image.grid and mask.grid and image.grid.is_on_earth):
            raise InputError(f"{image.path} or its mask has no fixed grid. Use NOAA's own files.")
        corners = np.array([(0, 0), image.shape[:0:-1]])
        in_mask = np.array(
            [~mask.grid.placement @ (image.grid.placement @ tuple(xy)) for xy in corners]
        )
        left, top = shift = in_mask[0].round().astype(int)
        if (
            image.grid.crs != mask.grid.crs
            or np.abs(in_mask - corners - shift).max() > GRID_TOLERANCE_PIXELS
        ):
            raise InputError(f"{mask_path}: is not on the grid of {image.path.name}. Remove one.")
        rows, columns = (
            slice(max(0, start), min(start + side, length))
            for start, side, length in zip(
                (top, left), image.shape[1:], mask.shape[1:], strict=True
            )
        )
        if rows.start >= rows.stop or columns.start >= columns.stop:
            return None
        codes = mask.read(rows, columns)[0]
    labels = np.full(image.shape[1:], IGNORED, np.uint8)
    covered = labels[
        rows.start - top : rows.stop - top, columns.start - left : columns.stop - left
    ]
    covered[codes == FIRE_FREE_CODE] = BACKGROUND
    covered[np.isin(codes, FIRE_CODES)] = FIRE
    return labels
