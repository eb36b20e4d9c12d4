"""Finding a data set's images and masks, in folders or through a manifest."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from humanfriendly.text import pluralize

from harness.data.rasters import FORMAT_NAMES, is_raster
from harness.data.tables import read_table
from harness.errors import InputError
from harness.progress import SILENT, Progress
from harness.storage import file_digest
from harness.user_files import suggest

SPLITS = ("train", "val", "test")
SPLIT_SPELLINGS = {name: name for name in SPLITS} | {
    "training": "train",
    "valid": "val",
    "validation": "val",
    "testing": "test",
}
MANIFEST, LABELS = "manifest.csv", "labels.csv"
MAX_SCENES = 200_000
# Metadata that accompanies rasters. Any other unsupported file may be a scene, and is reported.
SIDECAR_SUFFIXES = {
    *(".xml", ".aux", ".ovr", ".msk", ".prj", ".tfw", ".pgw", ".j2w", ".wld", ".hdr"),
    *(".txt", ".md", ".csv", ".json", ".toml", ".yaml", ".yml", ".html", ".log", ".ini", ".db"),
}
MAX_NAMED_FILES = 5


@dataclass(frozen=True)
class SceneFiles:
    name: str
    image: Path
    mask: Path | None
    split: str | None
    # From a manifest; otherwise the scene's name.
    group: str
    # Of the whole image, in a data set of classes.
    label: str = ""


def find_scenes(source: Path, progress: Progress = SILENT) -> list[SceneFiles]:
    """Images with their masks."""
    manifest = _manifest(source, [MANIFEST])
    scenes = _read_manifest(manifest, "mask") if manifest else _read_folders(source, progress)
    return _checked(source, scenes, "images/ and masks/")


def find_classified(source: Path, progress: Progress = SILENT) -> list[SceneFiles]:
    """Images with a label each, and perhaps a mask."""
    manifest = _manifest(source, [MANIFEST, LABELS])
    scenes = (
        _read_manifest(manifest, "label") if manifest else _read_class_folders(source, progress)
    )
    return _checked(source, scenes, "a folder for each class")


def _manifest(source: Path, names: list[str]) -> Path | None:
    if not source.exists():
        raise InputError(f"{source}: no such folder or manifest. Check the path.")
    return (
        source if source.is_file() else next(filter(None, map(_children(source).get, names)), None)
    )


def _checked(source: Path, scenes: list[SceneFiles], folders: str) -> list[SceneFiles]:
    if not scenes:
        raise InputError(
            f"{source}: holds no images. Use {folders}, the same under train/, val/ and test/, or "
            f"a {MANIFEST}; files may be {FORMAT_NAMES}."
        )
    if len(scenes) > MAX_SCENES:
        raise InputError(f"{source}: is over the limit of {MAX_SCENES:,} scenes. Use a part.")
    return sorted(scenes, key=lambda scene: scene.name)


def content_digests(scenes: Sequence[SceneFiles]) -> list[tuple[str, str | None]]:
    """Of each image and its mask."""

    def digests(scene: SceneFiles) -> tuple[str, str | None]:
        return file_digest(scene.image), file_digest(scene.mask) if scene.mask else None

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(digests, scenes))


def rasters_under(folder: Path | None) -> list[Path]:
    return [path for path in _list_visible_files(folder) if is_raster(path)]


def find_unsupported_files(directory: Path | None) -> list[Path]:
    """Return the files that may be scenes or masks but have a format that is not read."""
    return [
        path
        for path in _list_visible_files(directory)
        if not is_raster(path) and path.suffix.lower() not in SIDECAR_SUFFIXES
    ]


def report_unsupported_files(paths: Sequence[Path], progress: Progress) -> None:
    if paths:
        names = ", ".join(map(str, paths[:MAX_NAMED_FILES]))
        progress.say(
            f"Not read, because the format is not {FORMAT_NAMES}: {pluralize(len(paths), 'file')} "
            f"({names}{', ...' * (len(paths) > MAX_NAMED_FILES)}). Convert them to use them."
        )


def _list_visible_files(directory: Path | None) -> list[Path]:
    if directory is None:
        return []
    return sorted(
        path
        for path in directory.rglob("*")
        if path.is_file() and not any(p.startswith(".") for p in path.relative_to(directory).parts)
    )


def _children(folder: Path) -> dict[str, Path]:
    return {child.name.lower(): child for child in folder.iterdir()}


def _split_folders(root: Path) -> list[tuple[str | None, Path]]:
    parts: list[tuple[str | None, Path]] = [(None, root)]
    for name, child in _children(root).items():
        if name in SPLIT_SPELLINGS and child.is_dir():
            parts.append((SPLIT_SPELLINGS[name], child))
    return parts


def _read_class_folders(root: Path, progress: Progress) -> list[SceneFiles]:
    """A class's masks are in masks/ under the class's name."""
    scenes = []
    for split, folder in _split_folders(root):
        classes = _children(folder)
        masks = _children(classes["masks"]) if "masks" in classes else {}
        for stray in (path for name, path in masks.items() if name not in classes):
            if stray.is_dir() or is_raster(stray):
                raise InputError(f"{stray}: is of no class. Put masks in masks/CLASS/.")
        for label, child in classes.items():
            if (
                child.is_dir()
                and label not in ("masks", *SPLIT_SPELLINGS)
                and label[0] not in "._"
            ):
                for image, mask in _pair(child, masks.get(label), progress).items():
                    name = image.relative_to(root).as_posix()
                    scenes.append(SceneFiles(name, image, mask, split, name, label))
    return scenes


def _read_folders(root: Path, progress: Progress) -> list[SceneFiles]:
    scenes = []
    for split, folder in _split_folders(root):
        children = _children(folder)
        for image, mask in _pair(children.get("images"), children.get("masks"), progress).items():
            name = image.relative_to(root).as_posix()
            scenes.append(SceneFiles(name, image, mask, split, group=name))
    return scenes


def _pair(
    image_dir: Path | None, mask_dir: Path | None, progress: Progress
) -> dict[Path, Path | None]:
    """A mask belongs to the image with the longest stem that it starts with, up to a separator."""
    for directory in (image_dir, mask_dir):
        report_unsupported_files(find_unsupported_files(directory), progress)
    images: dict[str, list[Path]] = defaultdict(list)
    for image in rasters_under(image_dir):
        images[_stem(image, image_dir)].append(image)
    for first, *others in images.values():
        if others:
            raise InputError(f"{first} and {others[0].name} share a stem. Rename or remove one.")
    pairs: dict[Path, Path | None] = {found[0]: None for found in images.values()}
    for mask in rasters_under(mask_dir):
        stem = _stem(mask, mask_dir)
        ends = [len(stem), *reversed([match.start() for match in re.finditer(r"[_\-. ]", stem)])]
        owner = next((images[stem[:end]][0] for end in ends if stem[:end] in images), None)
        if owner is None:
            raise InputError(f"{mask}: no image has this mask's stem. Rename or remove it.")
        if pairs[owner]:
            raise InputError(f"{owner}: has two masks, {pairs[owner]} and {mask}. Remove one.")
        pairs[owner] = mask
    return pairs


def _stem(path: Path, folder: Path | None) -> str:
    relative = path.relative_to(folder or path.parent).with_suffix("")
    return unicodedata.normalize("NFC", relative.as_posix()).lower()


def _read_manifest(path: Path, truth_column: str) -> list[SceneFiles]:
    scenes: dict[Path, SceneFiles] = {}
    optional = [name for name in ("mask", "split", "group") if name != truth_column]
    for line, row in read_table(path, ["image", truth_column], optional):
        where = f"{path}, line {line}"
        name = row["image"].replace("\\", "/")
        image = _listed_file(path, name, where)
        if image.resolve() in scenes:
            raise InputError(f"{where}: lists {name} a second time. Remove that line.")
        spelling = row["split"].lower()
        if spelling and spelling not in SPLIT_SPELLINGS:
            raise InputError(f"{where}: unknown split '{spelling}'. {suggest(spelling, SPLITS)}")
        mask = _listed_file(path, row["mask"].replace("\\", "/"), where) if row["mask"] else None
        split, group = SPLIT_SPELLINGS.get(spelling), row["group"].lower() or name
        scenes[image.resolve()] = SceneFiles(name, image, mask, split, group, row.get("label", ""))
    return list(scenes.values())


def _listed_file(manifest: Path, name: str, where: str) -> Path:
    path = manifest.parent / name
    if not path.is_file():
        raise InputError(f"{where}: no file '{name}'. Paths are relative to the manifest.")
    return path
