"""The first pass over a data set: check each scene, assign the splits and resolve the scaling."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime

import numpy as np
from numpy.typing import NDArray

from harness.data import masks, scene_checks
from harness.data.cache import load_or_compute
from harness.data.layout import SceneFiles, content_digests
from harness.data.overview import limit_block_cache
from harness.data.preprocessing import Preprocessing
from harness.data.rasters import Image, open_image
from harness.data.scaling import Statistics
from harness.data.scaling_fit import fit_scaling
from harness.data.scene_summary import SceneSummary, summarise_scene
from harness.data.splits import SplitItem, SplitMethod, assign_splits, check_no_leaked_copies
from harness.data.times import scene_time
from harness.locations import cache_dir
from harness.progress import Progress
from harness.storage import value_digest

# Part of every cache key. Raise it when the cached content changes.
CACHE_FORMAT = 2


@dataclass(frozen=True)
class DataOptions:
    """How to open a data set. The defaults suit one that has not been used before."""

    preprocessing: Preprocessing = field(default_factory=Preprocessing)
    # The mask values that mark the target. Empty decides between 1 and 255 from the masks.
    mask_values: tuple[int, ...] = ()
    split_method: SplitMethod = "content"
    # Scene id or name -> split, from an earlier run. It overrides their automatic split.
    known_splits: Mapping[str, str] = field(default_factory=dict)
    # Open only these scenes, by id or name, so that a data set may have gained others.
    only_scenes: frozenset[str] = frozenset()
    # Ids of scenes that a model was trained on. They are left out of validation and test.
    trained_scenes: frozenset[str] = frozenset()
    # False for a stored run's data, which was accepted under the checks of its own release.
    check_scenes: bool = True


@dataclass(frozen=True)
class Entry:
    files: SceneFiles
    summary: SceneSummary
    # Of the image file and the mask file.
    file_digests: tuple[str, str | None]
    group: str
    split: str


@dataclass(frozen=True)
class Inventory:
    entries: list[Entry]
    preprocessing: Preprocessing
    target_values: tuple[int, ...]
    # Validation and test scenes that were left out because the model was trained on them.
    excluded_count: int

    def get_statistics(self, entry: Entry) -> Statistics:
        scaling = self.preprocessing.scaling
        is_fixed = scaling.is_fixed_for(entry.summary.kind == "calibrated")
        return scaling.fixed if is_fixed else entry.summary.statistics


def take_inventory(
    files: Sequence[SceneFiles],
    options: DataOptions,
    progress: Progress,
    *,
    band_counts: Sequence[int] = (1,),
    labels: Mapping[str, bool] | None = None,
) -> Inventory:
    """`labels` gives each scene's class by name; without it, masks say which have a target."""
    progress.update(f"Reading {len(files)} scenes")
    digests = content_digests(files)
    summaries = _load_summaries(files, digests, options, band_counts, progress)
    scenes = list(zip(files, summaries, digests, strict=True))
    if options.only_scenes:
        scenes = [s for s in scenes if options.only_scenes & {s[0].name, s[1].id}] or scenes
    target_values = options.mask_values or masks.choose_target_values(
        {scene.mask: summary.mask_values for scene, summary, _ in scenes if scene.mask},
        is_strict=options.check_scenes,
    )
    items = [
        SplitItem(
            scene,
            summary.id,
            _get_time(scene, summary),
            labels[scene.name] if labels else _has_target(scene, summary, target_values),
        )
        for scene, summary, _ in scenes
    ]
    groups, splits = assign_splits(
        items, options.split_method, options.known_splits, (True, False) if labels else (True,)
    )
    entries = [Entry(*scene, *rest) for scene, *rest in zip(scenes, groups, splits, strict=True)]
    # The masks of labelled tiles serve scoring only.
    fire_values = () if labels else target_values
    preprocessing = _resolve_preprocessing(options.preprocessing, entries, fire_values)
    if options.check_scenes:
        _check_entries(entries, preprocessing)
    kept = [e for e in entries if e.split == "train" or e.summary.id not in options.trained_scenes]
    return Inventory(kept, preprocessing, target_values, len(entries) - len(kept))


@contextmanager
def open_scene(
    scene: SceneFiles, bands: Sequence[str], band_counts: Sequence[int] = (1,)
) -> Iterator[tuple[Image, NDArray[np.uint8] | None]]:
    """Yield a scene's image, and the stored values of its mask if it has one."""
    if scene.mask:
        pair = masks.open_pair(scene.image, scene.mask, bands, band_counts)
        with pair as (image, mask), limit_block_cache(image):
            yield image, mask
    else:
        with open_image(scene.image, bands, band_counts) as image, limit_block_cache(image):
            yield image, None


def _load_summaries(
    files: Sequence[SceneFiles],
    digests: object,
    options: DataOptions,
    band_counts: Sequence[int],
    progress: Progress,
) -> list[SceneSummary]:
    def summarise_scenes() -> list[SceneSummary]:
        summaries: list[SceneSummary] = []
        for index, scene in enumerate(files):
            progress.update(f"Checking {scene.name}", index / len(files))
            counts = (summaries[0].band_count,) if summaries else band_counts
            with open_scene(scene, options.preprocessing.bands, counts) as (image, mask):
                summaries.append(
                    summarise_scene(
                        scene, image, mask, options.preprocessing, check_scene=options.check_scenes
                    )
                )
        return summaries

    settings = options.preprocessing.model_dump(exclude={"tile"}), options.check_scenes
    key = value_digest([CACHE_FORMAT, digests, settings, band_counts])
    return load_or_compute(cache_dir() / "inventories" / key, list[SceneSummary], summarise_scenes)


def _get_time(scene: SceneFiles, summary: SceneSummary) -> datetime | None:
    return scene_time(scene.name, summary.tags)


def _has_target(scene: SceneFiles, summary: SceneSummary, targets: Sequence[int]) -> bool | None:
    return bool(set(targets) & set(summary.valid_mask_values)) if scene.mask else None


def _resolve_preprocessing(
    preprocessing: Preprocessing, entries: Sequence[Entry], target_values: Sequence[int]
) -> Preprocessing:
    if preprocessing.is_resolved:
        return preprocessing
    summaries = [entry.summary for entry in entries if entry.summary.quantiles]
    training = [e.summary for e in entries if e.split == "train" and e.summary.quantiles]
    training = training or summaries
    saturation_values = {
        fill
        for summary in summaries
        for fill, values in zip(summary.suspected_fills, summary.fill_mask_values, strict=True)
        if set(values) & set(target_values)
    }
    return preprocessing.model_copy(
        update={
            "scaling": fit_scaling(preprocessing.scaling, training, summaries),
            "training_kinds": tuple(sorted({s.kind for s in summaries} or {"uncalibrated"})),
            "saturation_values": tuple(
                sorted({*preprocessing.saturation_values, *saturation_values})
            ),
        }
    )


def _check_entries(entries: Sequence[Entry], preprocessing: Preprocessing) -> None:
    for entry in entries:
        path, summary = entry.files.image, entry.summary
        scene_checks.check_fills(path, summary.suspected_fills, preprocessing.saturation_values)
        scene_checks.check_range(path, summary.quantiles, summary.kind, preprocessing)
    check_no_leaked_copies(
        (entry.files.image, entry.split, (entry.summary.id, entry.file_digests[0]))
        for entry in entries
        if not entry.summary.is_constant
    )
