"""The WISE paper's tables, from a reproduction."""

import statistics
from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel

from harness import markdown
from harness.experiments.records import Result
from harness.experiments.report import Table, write_report
from harness.experiments.wise import paper
from harness.farm.records import Measurement
from harness.scores import Scores
from harness.tasks.smoke.config import SmokeEffort

TILE_METRICS = {
    "accuracy": "tile_accuracy",
    "F1": "tile_f1",
    "precision": "tile_precision",
    "recall": "tile_recall",
    "miss rate": "tile_miss_rate",
}
PIXEL_METRICS = {"F1": "pixel_f1", "IoU": "pixel_iou"}


class Cost(BaseModel, frozen=True):
    parameters: int
    # For one tile. The paper's FLOPs fit this count, and not twice it.
    multiply_adds: int


class WiseReproduction(Result, frozen=True):
    size: str
    effort: SmokeEffort
    trained_on: str
    # Scores on the test split; a list has one for each seed.
    baseline_test: Scores
    teacher: Scores
    taught: dict[str, list[Scores]]
    untaught: dict[str, list[Scores]]
    mobilenet: list[Scores]
    costs: dict[str, Cost]
    measurements: dict[str, Measurement]

    def headline(self) -> Table:
        rows = [
            {
                "model": name,
                "pixel F1 with maps": _spread(self.taught[name], "pixel_f1"),
                "without": _spread(self.untaught[name], "pixel_f1"),
            }
            for name in self.taught
        ]
        own = _spread([self.teacher], "pixel_f1")
        return [*rows, {"model": "the teacher's maps", "pixel F1 with maps": own, "without": "-"}]


def write_reproduction(folder: Path, result: WiseReproduction) -> None:
    effort, setup = result.effort, next(iter(result.measurements.values())).setup
    head = [
        "# The WISE paper's experiments\n",
        f"- Data: {markdown.escaped(result.data)}",
        f"- Size: {result.size}",
        f"- Students: {effort.steps} steps. Teacher and MobileNetV2: {effort.pretrain_steps} "
        f"steps from ImageNet weights, on tiles shrunk {effort.teacher_shrink} times.",
        f"- Trained on {result.trained_on}; timed with {markdown.escaped(setup.label)}",
        f"- Scores are on the test split: mean ± deviation over {len(result.mobilenet)} seeds. "
        "One teacher serves all.",
        "- Published figures are from other data and hardware, and cannot be compared with these.",
    ]
    tables = {
        "table-1": ("Table 1: size of the published architectures", _table_1(result)),
        "table-2": ("Table 2: tiles", _scores(result, TILE_METRICS, "tile_f1")),
        "table-3": ("Table 3: against a light classifier", _table_3(result)),
        "table-4": ("Table 4: pixels", _scores(result, PIXEL_METRICS, "pixel_f1")),
        "table-6": ("Table 6: with and without the teacher's maps", _table_6(result)),
        "table-7": ("Table 7: the published architectures on the device", _table_7(result)),
    }
    write_report(folder, result, head, tables)


def _spread(runs: Sequence[Scores], metric: str) -> str:
    if metric not in runs[0].values:
        return "no masks"
    values = [run.values[metric] for run in runs]
    deviation = f" ± {statistics.stdev(values):.3f}" if len(values) > 1 else ""
    return f"{statistics.fmean(values):.3f}{deviation}"


def _published(figure: float | None) -> str:
    return "-" if figure is None else f"{figure:.3f}"


def _size(cost: Cost) -> dict[str, str]:
    return {
        "M weights": f"{cost.parameters / 1e6:.4f}",
        "G multiply-adds": f"{cost.multiply_adds / 1e9:.3f}",
    }


def _table_1(result: WiseReproduction) -> Table:
    return [
        {
            "model": name,
            **_size(result.costs[name]),
            "published M": _published(one.parameters_m),
            "published G": _published(one.gflops),
        }
        for name, one in (paper.STUDENTS | {"resnet50": paper.TEACHER}).items()
    ]


def _scores(result: WiseReproduction, metrics: dict[str, str], published: str) -> Table:
    rows = [(name, runs, paper.STUDENTS[name]) for name, runs in result.taught.items()]
    references = [
        (f"teacher ({result.effort.teacher})", [result.teacher], paper.TEACHER),
        ("no learning", [result.baseline_test], None),
    ]
    return [
        {"model": name}
        | {heading: _spread(runs, metric) for heading, metric in metrics.items()}
        | {"published F1": _published(getattr(theirs, published, None))}
        for name, runs, theirs in [*rows, *references]
    ]


def _table_3(result: WiseReproduction) -> Table:
    rows = [
        ("mobilenetv2", result.mobilenet, paper.MOBILENET),
        ("WISE-M", result.taught["WISE-M"], paper.STUDENTS["WISE-M"]),
    ]
    return [
        {"model": name, **_size(result.costs[name])}
        | {key: _spread(runs, TILE_METRICS[key]) for key in ("accuracy", "F1", "miss rate")}
        | {"published F1": _published(theirs.tile_f1)}
        for name, runs, theirs in rows
    ]


def _table_6(result: WiseReproduction) -> Table:
    return [
        {
            "model": name,
            "maps": maps,
            "tile F1": _spread(runs, "tile_f1"),
            "miss rate": _spread(runs, "tile_miss_rate"),
            "pixel F1": _spread(runs, "pixel_f1"),
            "published pixel F1": _published(published),
        }
        for name, theirs in paper.STUDENTS.items()
        for maps, runs, published in (
            ("with", result.taught[name], theirs.pixel_f1),
            ("without", result.untaught[name], theirs.untaught_pixel_f1),
        )
    ]


def _table_7(result: WiseReproduction) -> Table:
    return [
        {
            "model": name,
            "batch": str(theirs.batch),
            "s a tile": f"{timed.latency_ms / theirs.batch / 1000:.4f}",
            "peak memory MB": f"{timed.peak_memory_mb:.0f}" if timed.peak_memory_mb else "unknown",
            "size MB": f"{timed.size_mb:.2f}",
            "published, in orbit": "{1:.2f} s, {2} MB, {3} MB".format(*theirs),
        }
        for name, theirs in paper.TABLE_7.items()
        for timed in [result.measurements[name]]
    ]
