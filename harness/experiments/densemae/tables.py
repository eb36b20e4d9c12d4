"""Writing a reproduction: its tables as Markdown and CSV, its figure, and its JSON."""

from pathlib import Path

from harness import markdown
from harness.experiments.densemae import paper
from harness.experiments.densemae.claims import Verdict
from harness.experiments.figures import Model, write_trade_off
from harness.experiments.records import CrossValidation, Result, TrainResult
from harness.experiments.report import Table, write_report
from harness.farm.records import Measurement
from harness.scores import Scores
from harness.training.config import Effort

FIGURE_FILE = "figure-3.png"
PUBLISHED = "published {} (other data and hardware)"


class Reproduction(Result, frozen=True):
    size: str
    effort: Effort
    trained_on: str
    baseline_test: Scores
    # By row name.
    models: dict[str, TrainResult]
    arms: dict[str, CrossValidation]
    measurements: dict[str, Measurement]
    verdicts: list[Verdict]

    def headline(self) -> Table:
        return claims_table(self)

    @property
    def setup(self) -> str:
        one = next(iter(self.measurements.values()))
        return f"{one.setup.label}, batch {' x '.join(map(str, one.input_shape))}"


def write_reproduction(folder: Path, result: Reproduction) -> None:
    tables = {
        "claims": ("Claims, paired by fold (95% intervals)", claims_table(result)),
        "table-3": ("Table 3: pretraining, frozen encoder and linear head", _table_3(result)),
        "table-4": ("Table 4: transfer, mean ± deviation over folds", _table_4(result)),
        "table-5": ("Table 5: latency and accuracy", _table_5(result)),
    }
    effort, baseline = result.effort, result.baseline_test.values
    lines = [
        "# The DenseMAE paper's experiments\n",
        f"- Data: {markdown.escaped(result.data)}",
        f"- Size: {result.size}",
        f"- Every arm: {effort.steps} steps of {effort.batch_pixels:,} pixels, after "
        f"{effort.pretrain_steps} of pretraining where it has any",
        f"- Trained on {result.trained_on}; timed with {markdown.escaped(result.setup)}",
        f"- No-learning baseline: test AP {baseline['ap']:.3f}, Fire-F1 {baseline['fire_f1']:.3f}",
        "- Brackets are 95% intervals from resampling test scenes. Published figures are from "
        "OroraTech's data and a Jetson Xavier NX, and cannot be compared with these.",
    ]
    _figure_3(folder / FIGURE_FILE, result)
    figure = f"\n## Figure 3\n\n![Latency against test AP]({FIGURE_FILE})"
    write_report(folder, result, lines, tables, [figure])


def claims_table(result: Reproduction) -> Table:
    return [
        {
            "claim": one.claim,
            "metric": one.metric,
            "difference": f"{one.difference:+.3f} ± {one.margin:.3f}",
            "verdict": one.verdict,
        }
        for one in result.verdicts
    ]


def _table_3(result: Reproduction) -> Table:
    return [
        {
            "method": row.name,
            "test AP": result.models[row.name].test.with_interval("ap"),
            PUBLISHED.format("AP"): str(row.published["ap"]),
        }
        for row in paper.TABLE_3
    ]


def _table_4(result: Reproduction) -> Table:
    published = {row.name: "{ap:.3f} ± {sd}".format(**row.published) for row in paper.TABLE_4}
    spread = "{mean:.3f} ± {deviation:.3f}"
    return [
        {
            "model": name,
            "test AP": spread.format(**arm.summary["test_ap"]),
            "test Fire-F1": spread.format(**arm.summary["test_fire_f1"]),
            PUBLISHED.format("AP"): published.get(name, "not in the paper"),
        }
        for name, arm in result.arms.items()
    ]


def _table_5(result: Reproduction) -> Table:
    names = {"ms": "ms", "ap": "AP", "fire_f1": "Fire-F1", "mb": "MB"}
    return [
        {
            "model": row.name,
            "ms": f"{result.measurements[row.name].latency_ms:.1f}",
            "test AP": result.models[row.name].test.with_interval("ap"),
            "test Fire-F1": result.models[row.name].test.with_interval("fire_f1"),
            "MB": f"{result.measurements[row.name].size_mb:.3f}",
            **{PUBLISHED.format(names[key]): str(value) for key, value in row.published.items()},
        }
        for row in paper.TABLE_5
    ]


def _figure_3(path: Path, result: Reproduction) -> None:
    ours, published = [], []
    for row in paper.TABLE_5:
        test, latency_ms = result.models[row.name].test, result.measurements[row.name].latency_ms
        ours.append(Model(row.name, latency_ms, test.values["ap"], test.intervals.get("ap")))
        published.append(Model(row.name, row.published["ms"], row.published["ap"]))
    theirs = "Published: other data and other hardware\nTensorRT FP16 on a Jetson Xavier NX"
    write_trade_off(path, {f"Here: {result.data}\n{result.setup}": ours, theirs: published})
