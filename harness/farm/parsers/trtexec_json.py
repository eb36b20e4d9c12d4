"""The files that trtexec exports. A damaged one raises ValueError."""

import json
import math
import re
from typing import Any

from harness.farm.records import LayerTime


def parse_times(text: str, warm_up_ms: float) -> tuple[list[float], list[float]]:
    """The latency and the GPU time of each batch. Up to 8.4 the file holds the warm-up too."""
    rows = [row for row in _rows(text, "latencyMs") if row["startComputeMs"] >= warm_up_ms]
    return [row["latencyMs"] for row in rows], [row["computeMs"] for row in rows]


def parse_profile(text: str) -> tuple[int, list[LayerTime]]:
    """The number of runs, and the layers."""
    layers = [
        LayerTime(name=row["name"], mean_ms=row["averageMs"], median_ms=row.get("medianMs"))
        for row in _rows(text, "averageMs")
    ]
    return sum(row["count"] for row in _rows(text, "count")), layers


def parse_layer_info(text: str) -> tuple[list[str], list[str]]:
    """The names of the layers and of the bindings."""
    engine = json.loads(text)
    layers, bindings = (
        [item if isinstance(item, str) else item["Name"] for item in engine.get(key, ())]
        for key in ("Layers", "Bindings")
    )
    return layers, bindings


def parse_output(text: str, name: str) -> tuple[tuple[int, ...], list[float]]:
    """One output's shape and values. The file is not JSON once it holds nan or inf."""
    found = re.search(
        rf'"name" : "{re.escape(name)}"\s*, "dimensions" : "([\dx]*)"\s*, "values" : \[([^]]*)]',
        text,
    )
    if not found:
        raise ValueError(f"output '{name}' is missing")
    shape, values = tuple(map(int, re.findall(r"\d+", found[1]))), found[2].split(",")
    if len(values) != math.prod(shape):
        raise ValueError(f"output '{name}' has {len(values)} values for the shape {shape}")
    return shape, list(map(float, values))


def _rows(text: str, key: str) -> list[dict[str, Any]]:
    # A profile of no time at all has nan for its percentages.
    rows = json.loads(re.sub(r": -?nan\b", ": null", text))
    return [row for row in rows if key in row]
