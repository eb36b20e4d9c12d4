"""Opening a data set of tiles with a label each: checked, split, scaled and cached once."""

import difflib
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness.data.cache import load_or_compute
from harness.data.inventory import DataOptions, Entry, Inventory, open_scene, take_inventory
from harness.data.layout import SPLITS, SceneFiles, find_classified
from harness.data.masks import IGNORED, convert_to_labels
from harness.data.preprocessing import Preprocessing
from harness.data.provenance import read_provenance
from harness.data.rasters import Image, Values
from harness.data.stacks import stacked_file
from harness.data.tiling import fill_no_data
from harness.errors import InputError
from harness.locations import cache_dir
from harness.progress import SILENT, Progress
from harness.storage import value_digest

BAND_COUNTS = (3, 6)
SMOKE_LABELS = {"smoke", "smoky", "1", "true", "yes", "positive"}
NEGATION = re.compile(r"^(no|non|not|without)[-_ ]?smoke|^smoke[-_ ]?(free|less)$")


@dataclass(frozen=True)
class TileSplit:
    """All that training gets. It has no way to the masks."""

    names: tuple[str, ...]
    # Digests of the pixel values.
    ids: tuple[str, ...]
    labels: NDArray[np.bool_]
    # Of the images and the labels.
    digest: str
    # Relative to the cache.
    file: Path

    def pixels(self) -> NDArray[np.float16]:
        """(N, bands, tile, tile), scaled, with no-data filled."""
        return _mapped(self.file)


@dataclass(frozen=True)
class Masks:
    """For scoring. `numbers` are the tiles of the split that have one."""

    numbers: tuple[int, ...]
    file: Path

    def by_number(self) -> dict[int, NDArray[np.uint8]]:
        """0, 1 or IGNORED for each pixel."""
        return dict(zip(self.numbers, _mapped(self.file), strict=True))


@dataclass(frozen=True)
class TileSet:
    source: Path
    # Its preprocessing is resolved.
    options: DataOptions
    splits: dict[str, TileSplit]
    # The training split's are never read.
    masks: dict[str, Masks]
    fingerprint: str
    simulator: str | None
    # Validation and test tiles that were left out because the model was trained on them.
    excluded_count: int

    @property
    def preprocessing(self) -> Preprocessing:
        return self.options.preprocessing

    @property
    def bands(self) -> int:
        return len(self.preprocessing.scaling.fixed)


def open_tile_set(
    source: Path | str, options: DataOptions, progress: Progress = SILENT
) -> TileSet:
    source, options = Path(source), _request_fixed_scaling(options)
    files = find_classified(source, progress)
    labels = dict(zip((tile.name for tile in files), _smoke_labels(source, files), strict=True))
    band_counts: Sequence[int] = BAND_COUNTS
    if options.preprocessing.is_resolved:
        band_counts = (len(options.preprocessing.scaling.fixed),)
    inventory = take_inventory(files, options, progress, band_counts=band_counts, labels=labels)
    options = replace(options, preprocessing=inventory.preprocessing)
    entries = inventory.entries
    if options.split_method == "content":
        entries = sorted(entries, key=lambda entry: entry.summary.id)
    members = {split: [entry for entry in entries if entry.split == split] for split in SPLITS}
    for split, tiles in members.items():
        if len({labels[tile.files.name] for tile in tiles}) < 2:
            raise InputError(
                f"{source}: the {split} split has {len(tiles)} tiles, and needs some with smoke "
                "and some without. Add tiles, or check that the class is called 'smoke'."
            )
    digests, fingerprint = _compute_digests(entries, labels, options)
    key = [fingerprint, inventory.preprocessing.model_dump(), inventory.target_values]
    directory = Path("labelled-tiles", value_digest(key))

    def store_splits() -> None:
        for split, tiles in members.items():
            _store_tiles(cache_dir() / directory / f"{split}.npy", tiles, inventory, progress)
            if split != "train":
                _store_masks(cache_dir() / directory / f"{split}-masks.npy", tiles, inventory)

    load_or_compute(cache_dir() / directory, type(None), store_splits)
    splits = {
        split: TileSplit(
            tuple(tile.files.name for tile in tiles),
            tuple(tile.summary.id for tile in tiles),
            np.array([labels[tile.files.name] for tile in tiles]),
            digests[split],
            directory / f"{split}.npy",
        )
        for split, tiles in members.items()
    }
    masks = {
        split: Masks(
            tuple(index for index, tile in enumerate(members[split]) if tile.files.mask),
            directory / f"{split}-masks.npy",
        )
        for split in SPLITS[1:]
    }
    simulator = read_provenance(source)
    return TileSet(
        source, options, splits, masks, fingerprint, simulator, inventory.excluded_count
    )


def _request_fixed_scaling(options: DataOptions) -> DataOptions:
    """Scaling each tile by its own statistics would take the colour out of its smoke."""
    preprocessing = options.preprocessing
    if preprocessing.scaling.method in ("scene", "robust", "mixed"):
        raise InputError(
            f"--scaling {preprocessing.scaling.method} does not suit labelled tiles, which share "
            "one scaling. Give dataset, none or OFFSET:SCALE for each band."
        )
    if preprocessing.scaling.method == "auto":
        scaling = preprocessing.scaling.model_copy(update={"method": "dataset"})
        preprocessing = preprocessing.model_copy(update={"scaling": scaling})
    return replace(options, preprocessing=preprocessing)


def _compute_digests(
    entries: Sequence[Entry], labels: dict[str, bool], options: DataOptions
) -> tuple[dict[str, str], str]:
    """Return each split's digest and the fingerprint. Stored runs compare the fingerprint."""
    preprocessing = options.preprocessing
    reading = {"bands": ",".join(preprocessing.bands), "nodata": str(preprocessing.nodata)}
    settings: list[object] = [reading | {"units": preprocessing.units}, preprocessing.tile, []]
    if options.split_method == "content":
        settings += [preprocessing.model_dump(include={"scaling", "no_data_fill"})]
    digests, masks = {}, []
    for split in SPLITS:
        tiles = [(index, entry) for index, entry in enumerate(entries) if entry.split == split]
        images = [(tile.file_digests[0], labels[tile.files.name]) for _, tile in tiles]
        digests[split] = value_digest([images, settings])
        masks.append([(index, tile.file_digests[1]) for index, tile in tiles if tile.files.mask])
    return digests, value_digest([digests, masks[1:], *options.mask_values])


def _smoke_labels(source: Path, files: Sequence[SceneFiles]) -> list[bool]:
    """Any other class is not smoke, unless it may be a slip."""
    meanings = {}
    for label, one in {one.label: one for one in files}.items():
        plain = re.sub(r"[.,]0+$", "", unicodedata.normalize("NFKC", label).lower())
        meanings[label] = plain in SMOKE_LABELS
        is_close = "smok" in plain or difflib.get_close_matches(plain, ["smoke"], cutoff=0.75)
        is_number = re.fullmatch(r"[-\d.,]+", plain) and plain != "0"
        if (
            not meanings[label]
            and (not plain or is_number or is_close)
            and not NEGATION.search(plain)
        ):
            raise InputError(
                f"{source}: {one.name} has the label '{label}', which may or may not mean smoke. "
                "Use 'smoke' or 1 for smoke, and 0 or another class's name for the rest."
            )
    return [meanings[one.label] for one in files]


def _read_tile(image: Image, preprocessing: Preprocessing) -> Values:
    (_, rows, columns), tile = image.shape, preprocessing.tile
    if (rows, columns) != (tile, tile):
        raise InputError(
            f"{image.path}: is {columns} x {rows} pixels, and a label holds for a tile of "
            f"{tile} x {tile}. Set --tile, or cut all tiles to one size."
        )
    return preprocessing.convert(image, image.whole())


def _store_tiles(
    path: Path, entries: Sequence[Entry], inventory: Inventory, progress: Progress
) -> None:
    preprocessing = inventory.preprocessing
    scaling, tile = preprocessing.scaling, preprocessing.tile
    with stacked_file(path, np.float16, (len(entries), len(scaling.fixed), tile, tile)) as append:
        for index, entry in enumerate(entries):
            progress.update(f"Scaling {path.stem} tiles", index / len(entries))
            files = replace(entry.files, mask=None)
            with open_scene(files, preprocessing.bands, (len(scaling.fixed),)) as (image, _):
                scaled = scaling.apply(_read_tile(image, preprocessing), scaling.fixed)
            append(fill_no_data(scaled, preprocessing.no_data_fill))


def _store_masks(path: Path, entries: Sequence[Entry], inventory: Inventory) -> None:
    preprocessing = inventory.preprocessing
    masked, tile = [entry for entry in entries if entry.files.mask], preprocessing.tile
    with stacked_file(path, np.uint8, (len(masked), tile, tile)) as append:
        for entry in masked:
            with open_scene(entry.files, preprocessing.bands, BAND_COUNTS) as (image, mask):
                has_data = ~np.isnan(_read_tile(image, preprocessing)[0])
            assert mask is not None
            append(np.where(has_data, convert_to_labels(mask, inventory.target_values), IGNORED))


def _mapped(file: Path) -> NDArray[Any]:
    return np.asarray(np.load(cache_dir() / file, mmap_mode="r"))
