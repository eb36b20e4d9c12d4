"""Detections against NASA FIRMS, cluster by cluster (the DenseMAE paper's section 5.4)."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from harness.data.firms import Firms, read_firms
from harness.data.grid import Array
from harness.data.overview import limit_block_cache
from harness.data.rasters import open_image, sample_pixels
from harness.data.times import parse_time, time_text
from harness.detection.alerts import read_alerts
from harness.detection.clusters import cluster_ids
from harness.detection.glint import angles_at, glint_bins
from harness.detection.naming import ALERTS, MAP, PROBABILITY
from harness.detection.validation_map import write_map
from harness.errors import InputError
from harness.progress import SILENT, Progress

WINDOW_MINUTES, BUFFER_M = 10, 800
MAX_WINDOW_MINUTES, MAX_BUFFER_M = 1440, 10_000

Agreement = Literal["joint", "model_only", "viirs_only"]


class Cluster(BaseModel, frozen=True):
    agreement: Agreement
    # Of its first point.
    longitude: float
    latitude: float
    # The range of glint angles in degrees, or "night"; None where no angles were given.
    glint: str | None = None


class SceneValidation(BaseModel, frozen=True):
    detections: Path
    time: str
    # Rows of the tables in the time window, anywhere. With none, VIIRS may not have been looking.
    firms_rows_in_time: int
    clusters: list[Cluster]
    map: Path

    def count(self, agreement: Agreement) -> int:
        return sum(cluster.agreement == agreement for cluster in self.clusters)


class Validation(BaseModel, frozen=True):
    joint: int
    model_only: int
    viirs_only: int
    # Glint range -> joint and model-only clusters. The latter are the likely false alarms.
    by_glint: dict[str, dict[str, int]]
    firms_rows: int
    scenes: list[SceneValidation]


def validate(
    detections: Sequence[Path | str],
    firms: Sequence[Path | str],
    *,
    minutes: float = WINDOW_MINUTES,
    buffer_m: float = BUFFER_M,
    taken_at: str | None = None,
    angles: Sequence[Path | str] = (),
    out: Path | str | None = None,
    progress: Progress = SILENT,
) -> Validation:
    """`detections` are GeoJSON files of `detect` or their folders, where maps go by default."""
    if not (0 < minutes <= MAX_WINDOW_MINUTES and 0 < buffer_m <= MAX_BUFFER_M):
        raise InputError(
            f"Give --minutes above 0 up to {MAX_WINDOW_MINUTES}, and --buffer-m above 0 up to "
            f"{MAX_BUFFER_M}."
        )
    files = [file for source in map(Path, detections) for file in _alert_files(source)]
    if len(angles) not in (0, 1, len(files)):
        raise InputError(f"--angles: give one for all, or one for each of {len(files)} scenes.")
    stated = parse_time(taken_at, "--time") if taken_at else None
    progress.update("Reading the FIRMS tables")
    table, scenes = read_firms(list(map(Path, firms))), []
    for number, file in enumerate(files):
        progress.update(f"Comparing {file.name}", number / len(files))
        scene_angles = str(angles[number % len(angles)]) if angles else None
        picture = Path(out or file.parent) / f"{file.stem}{MAP}"
        scenes.append(_compare(file, table, minutes, buffer_m, stated, scene_angles, picture))
    clusters = [cluster for scene in scenes for cluster in scene.clusters]
    counts = Counter(cluster.agreement for cluster in clusters)
    glints = Counter((cluster.glint, cluster.agreement) for cluster in clusters)
    return Validation(
        joint=counts["joint"],
        model_only=counts["model_only"],
        viirs_only=counts["viirs_only"],
        by_glint={
            name: {side: glints[name, side] for side in ("joint", "model_only")}
            for name in sorted({glint for glint, _ in glints if glint})
        },
        firms_rows=len(table.unix_s),
        scenes=scenes,
    )


def _alert_files(source: Path) -> list[Path]:
    files = sorted(source.glob(f"[!.]*{ALERTS}")) if source.is_dir() else [source]
    if not files:
        raise InputError(f"{source}: holds no {ALERTS} file. Name what `detect` wrote.")
    return files


def _compare(
    file: Path,
    firms: Firms,
    minutes: float,
    buffer_m: float,
    stated: datetime | None,
    angles: str | None,
    picture: Path,
) -> SceneValidation:
    ours, fire_ids, own_time = read_alerts(file)
    if not (time := stated or own_time):
        raise InputError(f"{file}: its scene's time is unknown. Give it with --time.")
    footprint = file.with_name(f"{file.stem}{PROBABILITY}")
    if not footprint.is_file():
        raise InputError(f"{footprint}: is missing, and holds the scene's footprint. Restore it.")
    in_time = firms.degrees[np.abs(firms.unix_s - time.timestamp()) <= 60 * minutes]
    with open_image(footprint) as image, limit_block_cache(image):
        theirs = in_time[~np.isnan(sample_pixels(image, in_time)[0])]
        points = np.vstack([ours, theirs])
        ids = cluster_ids(points, np.r_[fire_ids, -1 - np.arange(len(theirs))], buffer_m)
        clusters = _described(points, ids, len(ours), angles)
        places = [(one.agreement, one.longitude, one.latitude) for one in clusters]
        write_map(picture, image, places, f"{file.stem}\n{time_text(time)}")
    return SceneValidation(
        detections=file,
        time=time_text(time),
        firms_rows_in_time=len(in_time),
        clusters=clusters,
        map=picture,
    )


def _described(
    points: Array, ids: NDArray[np.int64], ours: int, angles: str | None
) -> list[Cluster]:
    """The first `ours` points are the model's."""
    numbers, firsts = np.unique(ids, return_index=True)
    has_viirs = np.isin(numbers, ids[ours:])
    glints = glint_bins(angles_at(angles, points[firsts])) if angles else None
    return [
        Cluster(
            agreement="viirs_only" if first >= ours else "joint" if has_viirs[n] else "model_only",
            longitude=points[first, 0],
            latitude=points[first, 1],
            glint=glints[n] if glints and first < ours else None,
        )
        for n, first in enumerate(firsts)
    ]
