"""Dividing scenes by group, so that no ground is on both sides of a split."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from pathlib import Path
from typing import Literal, NamedTuple

from harness.data.layout import SPLITS, SceneFiles
from harness.errors import InputError
from harness.storage import value_digest

HELD_OUT_SHARE = 0.15
MAX_OVERPASS_GAP = timedelta(minutes=15)
# Scans of a geostationary satellite never leave that gap, so longer sequences end at midnight.
MAX_OVERPASS_DURATION = timedelta(hours=1)
# Satellite, WRS path and acquisition date of a Landsat product.
LANDSAT_NAME = re.compile(r"(L[COTEM]0\d)_L\w{3}_(\d{3})\d{3}_(\d{8})", re.IGNORECASE)

# "name" is how the splits of format 1 runs, results and baselines were drawn.
SplitMethod = Literal["content", "name"]


class SplitItem(NamedTuple):
    files: SceneFiles
    # A digest of the pixel values.
    id: str
    time: datetime | None
    # Whether the scene contains the target; None if it is unlabelled.
    label: bool | None


def shuffled(names: Sequence[str] | Mapping[str, object]) -> list[str]:
    """A fixed order that no library version or search seed changes, so runs stay comparable."""
    return sorted(names, key=value_digest)


def split_groups(
    strata: Mapping[str, Hashable], held_out: Sequence[str] = ("val", "test")
) -> dict[str, str]:
    """15% of each stratum's groups, and at least one, for each held-out split; the rest train."""
    members = defaultdict(list)
    for group in shuffled(strata):
        members[strata[group]].append(group)
    splits = dict.fromkeys(strata, "train")
    for groups in members.values():
        count = max(round(HELD_OUT_SHARE * len(groups)), len(groups) > len(held_out))
        for number, split in enumerate(held_out):
            splits |= dict.fromkeys(groups[number * count : (number + 1) * count], split)
    return splits


def assign_splits(
    items: Sequence[SplitItem],
    method: SplitMethod,
    known_splits: Mapping[str, str],
    required_labels: Sequence[bool],
) -> tuple[list[str], list[str]]:
    """Return each item's group and split. Given splits are kept, and missing ones are drawn.

    Args:
        known_splits: Scene id or name -> split. It overrides the draw for that scene's group.
        required_labels: Every split gets a group with each of these labels, where possible.
    """
    missing = [name for name in SPLITS[1:] if all(item.files.split != name for item in items)]
    groups = [item.files.group for item in items]
    if method == "content":
        groups = _group_items(items, by_overpass=bool(missing))
        if len({group for group, item in zip(groups, items, strict=True) if item.label}) < 3:
            groups = _group_items(items, by_overpass=False)
    given: dict[str, str] = {}
    for group, (files, *_) in zip(groups, items, strict=True):
        if files.split and given.setdefault(group, files.split) != files.split:
            raise InputError(
                f"{files.image}: its group '{files.group}' is in both {given[group]} and "
                f"{files.split}. Give a group one split."
            )
    free: dict[str, bool] = {}
    pinned: dict[str, str] = {}
    for group, item in zip(groups, items, strict=True):
        if item.label is not None and given.get(group, "train") == "train":
            free[group] = free.get(group, False) or item.label
            if (known := known_splits.get(item.id) or known_splits.get(item.files.name)) in (
                "train",
                *missing,
            ):
                pinned[group] = min(pinned.get(group, known), known, key=SPLITS.index)
    if method == "name":
        splits = given | split_groups(free, missing) | pinned
    else:
        splits = given | _draw_splits(free, missing, pinned, required_labels)
    return groups, [splits.get(group, "train") for group in groups]


def group_by_overpass(times: Iterable[datetime]) -> dict[datetime, datetime]:
    """Map each time to the first time of its overpass."""
    starts: dict[datetime, datetime] = {}
    start = previous = None
    for time in sorted(set(times)):
        if (
            not (start and previous)
            or time - previous > MAX_OVERPASS_GAP
            or (time.date() != previous.date() and time - start > MAX_OVERPASS_DURATION)
        ):
            start = time
        starts[time], previous = start, time
    return starts


def _group_items(items: Sequence[SplitItem], *, by_overpass: bool) -> list[str]:
    """Return group names that do not depend on file names, other than the overpass in them."""
    starts = group_by_overpass(item.time for item in items if item.time)
    groups = []
    for files, scene_id, time, _ in items:
        if files.group != files.name:
            groups.append(files.group)
            continue
        group = scene_id
        if by_overpass and (landsat := LANDSAT_NAME.search(files.name)):
            group = "_".join(landsat.groups()).upper()
        elif by_overpass and time:
            # The hour, so that adding an earlier granule seldom renames the group.
            group = f"{starts[time]:%Y-%m-%dT%H}"
        # A split that the user gave holds even if it divides an overpass.
        groups.append(group if files.split in (None, "train") else f"{files.split} {group}")
    return groups


def _draw_splits(
    labels: Mapping[str, bool],
    held_out: Sequence[str],
    pinned: Mapping[str, str],
    required_labels: Sequence[bool],
) -> dict[str, str]:
    """Draw each group's split from its own digest, so that other groups cannot move it."""
    splits = {}
    for group in labels:
        index = int(int(value_digest(group)[:8], 16) / 16**8 / HELD_OUT_SHARE)
        splits[group] = pinned.get(group) or (*held_out, "train")[min(index, len(held_out))]
    # In a small data set the draw may leave a split without a label. The largest split gives one.
    for label in required_labels:
        groups = [group for group in shuffled(labels) if labels[group] == label]
        for split in ("train", *held_out):
            members = defaultdict(list)
            for group in groups:
                members[splits[group]].append(group)
            donors = max(members.values(), key=len, default=[])
            movable = [group for group in donors if group not in pinned]
            if split not in members and movable and (len(donors) > 1 or split == "train"):
                splits[movable[0]] = split
    return splits


def assign_folds(has_fire: Mapping[str, bool], folds: int) -> dict[str, int]:
    """Deal groups to folds, those with fire first so that every fold gets its share."""
    order = sorted(shuffled(has_fire), key=lambda group: not has_fire[group])
    return {group: number % folds for number, group in enumerate(order)}


def check_no_leaked_copies(images: Iterable[tuple[Path, str, Sequence[str]]]) -> None:
    """Reject identical images in different splits. Each item is a path, its split and digests."""
    first_seen: dict[str, tuple[Path, str]] = {}
    for path, split, digests in images:
        for digest in digests:
            other_path, other_split = first_seen.setdefault(digest, (path, split))
            if other_split != split:
                raise InputError(
                    f"{path} ({split}) is a copy of {other_path} ({other_split}), which leaks "
                    "held-out data into training or model selection. Remove one of them."
                )
