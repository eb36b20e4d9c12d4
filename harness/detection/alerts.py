"""A scene's findings as GeoJSON in WGS 84."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness.data.grid import Array, Grid
from harness.data.times import parse_time
from harness.errors import InputError
from harness.storage import read_json
from harness.tasks.kind import Finding

FORMAT = 1
NO_GEOREFERENCE = "The scene has no georeference, so positions are in pixels (row and column)."
# A tenth of a metre.
DEGREE_DIGITS = 6


def feature_collection(
    findings: Sequence[Finding], grid: Grid | None, time: str | None, about: dict[str, Any]
) -> dict[str, Any]:
    is_placed = grid is not None and grid.is_on_earth
    parts = [part for one in findings for part in (one.outline, one.pixels) if part is not None]
    places = np.concatenate([np.empty((0, 2)), *parts])
    degrees = np.full(places.shape, np.nan)
    if grid and is_placed:
        degrees = np.column_stack(grid.to_degrees(*places.T)).round(DEGREE_DIGITS)
    placed = iter(np.split(degrees, np.cumsum([len(part) for part in parts])))
    features = []
    for one in findings:
        row, column = ((one.outline.min(axis=0) + one.outline.max(axis=0)) / 2).round(2).tolist()
        properties = {"row": row, "column": column, **one.properties, "time": time}
        geometry = _geometry(next(placed))
        if one.pixels is not None and len(pixels := _on_earth(next(placed))):
            properties["pixel_positions"] = pixels.tolist()
        features.append({"type": "Feature", "geometry": geometry, "properties": properties})
    note = {} if is_placed else {"note": NO_GEOREFERENCE}
    head = {"type": "FeatureCollection", "format": FORMAT, **about, "time": time}
    return head | {"georeferenced": is_placed, **note, "features": features}


def read_alerts(path: Path) -> tuple[Array, NDArray[np.int64], datetime | None]:
    """Longitude and latitude of each fire pixel, its fire's number, and the scene's time."""
    collection = read_json(path, FORMAT, "Name a GeoJSON file that `detect` wrote.")
    if not collection.get("georeferenced", True):
        raise InputError(f"{path}: its scene has no georeference. Detect in one that has.")
    try:
        features = [feature for feature in collection["features"] if feature["geometry"]]
        fires = [
            np.array(
                one["properties"].get("pixel_positions") or [one["geometry"]["coordinates"]], float
            )
            for one in features
        ]
        degrees = np.concatenate([np.empty((0, 2)), *fires])
        times = (collection.get("time"), *(one["properties"].get("time") for one in features))
    except (LookupError, TypeError, ValueError, AttributeError):
        raise InputError(
            f"{path}: holds no fires as points. Name what `detect` wrote for fires."
        ) from None
    time = next((parse_time(str(text), str(path)) for text in times if text), None)
    return degrees, np.repeat(np.arange(len(fires)), [len(one) for one in fires]), time


def _on_earth(degrees: Any) -> Any:
    return degrees[~np.isnan(degrees[:, 0])]


def _geometry(degrees: Any) -> dict[str, Any] | None:
    if np.isnan(degrees).any():
        return None
    if len(degrees) == 1:
        return {"type": "Point", "coordinates": degrees[0].tolist()}
    # Or a tile on the antimeridian would be drawn round the Earth.
    degrees[:, 0] = np.unwrap(degrees[:, 0], period=360)
    return {"type": "Polygon", "coordinates": [degrees.tolist()]}
