"""Opening a data set: checked, split by group, and cached on disk once."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

from harness.data.cache import load_or_compute
from harness.data.inventory import (
    CACHE_FORMAT,
    DataOptions,
    Entry,
    Inventory,
    open_scene,
    take_inventory,
)
from harness.data.layout import SPLITS, find_scenes
from harness.data.preprocessing import Preprocessing
from harness.data.provenance import read_provenance
from harness.data.scene_cache import Scene, TileCounts, store_scene
from harness.data.splits import assign_folds, shuffled
from harness.errors import InputError
from harness.locations import cache_dir
from harness.progress import SILENT, Progress
from harness.storage import value_digest


@dataclass(frozen=True)
class Dataset:
    source: Path
    # Its preprocessing is resolved.
    options: DataOptions
    scenes: tuple[Scene, ...]
    # Says how the fires were simulated; None for real data.
    simulator: str | None
    # Validation and test scenes that were left out because the model was trained on them.
    excluded_count: int = 0

    @property
    def preprocessing(self) -> Preprocessing:
        return self.options.preprocessing

    @property
    def fingerprint(self) -> str:
        return value_digest(sorted((s.digest, s.split, s.labelled) for s in self.scenes))

    def labelled(self, split: str) -> list[Scene]:
        return [scene for scene in self.scenes if scene.labelled and scene.split == split]

    def for_pretraining(self) -> list[Scene]:
        return [scene for scene in self.scenes if scene.split == "train"]

    def folds(self, count: int) -> list["Dataset"]:
        """In each, one fold of the training split is the validation split. Test stays as it is."""
        has_fire = self._fire_by_group()
        if not 2 <= count <= sum(has_fire.values()):
            raise InputError(
                f"{self.source}: its training split has {sum(has_fire.values())} scenes or groups "
                f"with fire, so it cannot make {count} folds. Give --folds from 2 to that number."
            )
        fold_of = assign_folds(has_fire, count)
        scenes = [scene for scene in self.scenes if scene.split != "val"]
        return [
            replace(
                self,
                scenes=tuple(
                    replace(scene, split="val") if fold_of.get(scene.group) == number else scene
                    for scene in scenes
                ),
            )
            for number in range(count)
        ]

    def with_label_share(self, share: float) -> "Dataset":
        """Keep the masks of that share of training scenes; the others serve pretraining only."""
        has_fire = {scene.name: scene.counts.fire_pixels > 0 for scene in self.labelled("train")}
        strata = [[name for name in shuffled(has_fire) if has_fire[name] == f] for f in (0, 1)]
        dropped = {name for names in strata for name in names[math.ceil(share * len(names)) :]}
        scenes = [
            replace(scene, labelled=False) if scene.name in dropped else scene
            for scene in self.scenes
        ]
        return replace(self, scenes=tuple(scenes))

    def _fire_by_group(self) -> dict[str, bool]:
        scenes = self.labelled("train")
        burning = {scene.group for scene in scenes if scene.counts.fire_pixels}
        return {scene.group: scene.group in burning for scene in scenes}

    def require_fire(self) -> None:
        if refusal := self.lack_of_fire():
            raise refusal

    def lack_of_fire(self) -> InputError | None:
        for split in SPLITS:
            scenes = self.labelled(split)
            if not any(scene.counts.fire_pixels for scene in scenes):
                if self.excluded_count and split != "train":
                    return InputError(
                        f"{self.source}: the model was trained on {self.excluded_count} of the "
                        f"held-out scenes, and without them the {split} split has no fire. Use "
                        "scenes that it was not trained on."
                    )
                return InputError(
                    f"{self.source}: the {split} split has no fire on a valid pixel "
                    f"({len(scenes)} scenes with masks). Each of train, val and test needs a "
                    "scene or group with fire."
                )
        return None


def open_dataset(
    source: Path | str, options: DataOptions | None = None, progress: Progress = SILENT
) -> Dataset:
    source, options = Path(source), options or DataOptions()
    inventory = take_inventory(find_scenes(source, progress), options, progress)
    options = replace(options, preprocessing=inventory.preprocessing)
    preprocessing, entries = inventory.preprocessing, inventory.entries
    digests = [_compute_scene_digest(entry, options) for entry in entries]
    key = [CACHE_FORMAT, digests, preprocessing.tile, inventory.target_values]
    directory = Path("tiles", value_digest(key))
    counts = load_or_compute(
        cache_dir() / directory,
        list[TileCounts],
        lambda: _store_scenes(cache_dir() / directory, inventory, progress),
    )
    scenes = tuple(
        Scene(
            name=entry.files.name,
            id=entry.summary.id,
            group=entry.group,
            split=entry.split,
            labelled=entry.files.mask is not None,
            digest=digests[index],
            counts=counts[index],
            stem=directory / str(index),
            preprocessing=preprocessing,
            is_calibrated=entry.summary.kind == "calibrated",
            statistics=inventory.get_statistics(entry),
        )
        for index, entry in enumerate(entries)
    )
    if unlabelled := sum(not scene.labelled for scene in scenes):
        progress.say(f"Images with no mask, which serve pretraining only: {unlabelled}.")
    return Dataset(source, options, scenes, read_provenance(source), inventory.excluded_count)


def _compute_scene_digest(entry: Entry, options: DataOptions) -> str:
    """Stored runs compare this digest, so settings that format 1 lacks are added only if used."""
    preprocessing = options.preprocessing
    settings: list[object] = [1, preprocessing.bands, str(preprocessing.nodata)]
    settings += ["kelvin"] * entry.summary.is_temperature
    if preprocessing.training_kinds or preprocessing.scaling.method != "scene":
        settings += [preprocessing.model_dump(include={"units", "scaling", "no_data_fill"})]
    settings += options.mask_values
    return value_digest([entry.file_digests, settings])


def _store_scenes(directory: Path, inventory: Inventory, progress: Progress) -> list[TileCounts]:
    counts = []
    for index, entry in enumerate(inventory.entries):
        progress.update(f"Tiling {entry.files.name}", index / len(inventory.entries))
        with open_scene(entry.files, inventory.preprocessing.bands) as (image, mask):
            counts.append(store_scene(directory / str(index), image, mask, entry, inventory))
    return counts
