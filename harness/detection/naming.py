"""Finding the scenes to detect in, and naming their results."""

import json
from collections import Counter
from contextlib import suppress
from pathlib import Path

from harness.data.layout import find_unsupported_files, rasters_under, report_unsupported_files
from harness.data.rasters import FORMAT_NAMES
from harness.errors import InputError
from harness.progress import Progress

ALERTS, PROBABILITY = ".geojson", ".probability.tif"
QUICKLOOK, MAP = ".quicklook.png", ".validation.png"
DIGEST_KEY = "scene_sha256"


def find_scene_files(sources: list[Path], progress: Progress) -> list[Path]:
    scenes: list[Path] = []
    for source in sources:
        if not source.is_dir():
            scenes.append(source)
            continue
        unsupported = [path for path in find_unsupported_files(source) if path.suffix != ALERTS]
        report_unsupported_files(unsupported, progress)
        rasters = [
            path
            for path in rasters_under(source)
            if not path.name.endswith((PROBABILITY, QUICKLOOK, MAP))
        ]
        if not rasters:
            raise InputError(f"{source}: holds no {FORMAT_NAMES} file. Name scenes.")
        scenes += rasters
    return list({scene.resolve(): scene for scene in scenes}.values())


def name_results(scenes: list[Path]) -> dict[Path, str]:
    """Return each scene's stem, with as many directory names in front as make it unique."""
    parts = {scene: (*scene.absolute().parent.parts[1:], scene.stem) for scene in scenes}
    stems = {scene: scene.stem for scene in scenes}
    for depth in range(2, max(map(len, parts.values()), default=0) + 1):
        counts = Counter(stem.lower() for stem in stems.values())
        ambiguous = [scene for scene in scenes if counts[stems[scene].lower()] > 1]
        stems |= {scene: "_".join(parts[scene][-depth:]) for scene in ambiguous}
    # What remains differs in its extension only.
    counts = Counter(stem.lower() for stem in stems.values())
    return {
        scene: f"{scene.absolute().parent.name}_{scene.name}" if counts[stem.lower()] > 1 else stem
        for scene, stem in stems.items()
    }


def check_replaceable(alerts: Path, scene: Path, scene_digest: str) -> None:
    """Only the results of a file with the same content may be replaced."""
    if not alerts.exists():
        return
    with suppress(ValueError, LookupError, TypeError):
        if json.loads(alerts.read_bytes())[DIGEST_KEY] == scene_digest:
            return
    raise InputError(
        f"{scene}: its results would replace {alerts}, which is not known to be from this scene. "
        "Give another --out, or delete that file."
    )


def scene_label(scene: Path) -> str:
    """With its folder, which often holds the time, and without the rest of the user's path."""
    return f"{scene.absolute().parent.name}/{scene.name}"
