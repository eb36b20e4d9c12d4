"""Learning curves, and the paper's Figure 3, as files that a report can take."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from harness.scores import CurvePoint
from harness.search.pareto import front_indices
from harness.storage import atomic_path, write_text

MARKERS = "osD^vP<>X"


class Model(NamedTuple):
    name: str
    latency_ms: float
    ap: float
    interval: tuple[float, float] | None = None


def write_curves(folder: Path, curves: Mapping[str, Sequence[CurvePoint]], data: str) -> None:
    table = pd.DataFrame(
        {"curve": name} | point.model_dump() for name, curve in curves.items() for point in curve
    )
    write_text(folder / "curves.csv", table.to_csv(index=False, float_format="%.5g"))
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    figure.suptitle(data, fontsize=10, parse_math=False)
    columns = {"loss": "training loss", "pool_ap": "AP on a fixed validation pool"}
    for axes, (column, label) in zip(figure.subplots(1, 2), columns.items(), strict=True):
        for name, curve in table.groupby("curve", sort=False):
            axes.plot(curve["pixels"] / 1e6, curve[column], ".-", label=name)
        axes.set(xlabel="million pixels trained on", ylabel=label)
        axes.grid(alpha=0.3)
    figure.axes[0].set_yscale("log")
    figure.axes[1].legend(fontsize=8)
    _save(figure, folder / "curves.png")


def write_trade_off(path: Path, panels: Mapping[str, Sequence[Model]]) -> None:
    """Each panel has its own axes, because their data and hardware differ."""
    figure = Figure(figsize=(12, 5.2), layout="constrained")
    for axes, (title, models) in zip(figure.subplots(1, 2), panels.items(), strict=True):
        _plot_models(axes, models)
        axes.set_title(title, fontsize=9, parse_math=False)
    legend = figure.axes[-1].get_legend_handles_labels()
    figure.legend(*legend, loc="outside lower center", ncols=3, fontsize=9, frameon=False)
    _save(figure, path)


def _plot_models(axes: Axes, models: Sequence[Model]) -> None:
    for number, model in enumerate(models):
        colour = f"C{number // 3}"
        axes.plot(model.latency_ms, model.ap, MARKERS[number], color=colour, label=model.name)
        if model.interval:
            axes.vlines(model.latency_ms, *model.interval, color=colour, alpha=0.4)
    points = [(model.latency_ms, model.ap) for model in models]
    front = [points[index] for index in front_indices(points)]
    axes.step(*zip(*front, strict=True), "k--", where="post", linewidth=0.8, zorder=0)
    axes.set(xlabel="latency (ms per batch)", ylabel="test AP")
    axes.grid(alpha=0.3)


def _save(figure: Figure, path: Path) -> None:
    with atomic_path(path) as draft:
        figure.savefig(draft, dpi=100)
