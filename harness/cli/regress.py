"""`regress record` and `regress check`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option, Typer

from harness.cli import options
from harness.cli.output import print_json, print_table, shown_progress

if TYPE_CHECKING:
    from harness.regression.records import Baseline, Check

EXIT_CODES = {"regression": 1, "board differs": 3, "inconclusive": 3}
ADVICE = {
    "board differs": "The software is the same, so this is not a software regression. "
    "Check on the baseline's board, or record a baseline on this one.",
    "inconclusive": "Raise --max-builds or a tolerance, or stop other work on the device.",
}

app = Typer(
    help="Find out whether new software on a device makes models worse.",
    epilog="Example: fireharness regress check baseline --device nx1",
    no_args_is_help=True,
    rich_markup_mode=None,
)
Labels = Annotated[
    Path | None, Option(metavar="DIR", help="Labelled scenes, for AP.", show_default="the run's")
]
LatencyTolerance = Annotated[float, Option(metavar="PERCENT", help="Slowdown allowed.")]
EnergyTolerance = Annotated[float, Option(metavar="PERCENT", help="For a batch.")]
SizeTolerance = Annotated[float, Option(metavar="PERCENT", help="Of the engine.")]


@app.command()
def record(
    sources: Annotated[list[Path], Argument(metavar="RUN|MODEL.onnx...", help="What to record.")],
    out: Annotated[Path, Option(metavar="BASELINE", help="A new folder; the same one resumes.")],
    device: options.Device = None,
    builds: Annotated[int, Option(help="Minimum of stable builds for each model.")] = 8,
    max_builds: Annotated[
        int | None, Option(help="Limit for a model whose builds vary.", show_default="64")
    ] = None,
    latency_tolerance: LatencyTolerance = 5,
    energy_tolerance: EnergyTolerance = 10,
    size_tolerance: SizeTolerance = 10,
    budget_ms: Annotated[float | None, options.BUDGET_MS] = None,
    max_mb: Annotated[float | None, options.MAX_MB] = None,
    max_watts: options.MaxWatts = None,
    max_memory_mb: options.MaxMemory = None,
    data: Labels = None,
    task: options.Task = "fire",
    bands: options.Bands = "",
    nodata: options.Nodata = None,
    units: options.Units = "file",
    include_imagery: Annotated[
        bool, Option("--include-imagery", help="Copy the labelled tiles into the baseline.")
    ] = False,
    shape: options.Shape = None,
    farm_file: options.FarmFile = None,
    as_json: options.Json = False,
) -> None:
    """Build models until their spread resolves the tolerances, and write a baseline.

    Example: fireharness regress record results/my-run --device nx1 --out baseline
    """
    with shown_progress() as progress:
        from harness.regression.record import record_baseline
        from harness.regression.records import Tolerances

        tolerances = Tolerances(
            latency_pct=latency_tolerance, energy_pct=energy_tolerance, size_pct=size_tolerance
        )
        baseline = record_baseline(
            sources,
            out,
            device=device,
            builds=builds,
            max_builds=max_builds,
            tolerances=tolerances,
            budget_ms=budget_ms,
            max_mb=max_mb,
            max_watts=max_watts,
            max_memory_mb=max_memory_mb,
            task=task,
            bands=options.split_list(bands),
            nodata=nodata,
            units=units,
            data=data,
            include_imagery=include_imagery,
            shapes=options.parse_shapes(shape),
            farm_file=farm_file,
            progress=progress,
        )
    if as_json:
        print_json(baseline.model_dump(mode="json") | {"folder": str(out)})
        return
    _print_baseline(baseline)
    command = [
        "fireharness",
        "regress",
        "check",
        str(out),
        *(["--device", device] if device else []),
    ]
    for name, value in tolerances.model_dump(exclude_defaults=True).items():
        command += [f"--{name.removesuffix('_pct')}-tolerance", f"{value:g}"]
    print(f"Next, on the new software: {shlex.join(command)}")


def _print_baseline(baseline: "Baseline") -> None:
    from harness.regression.stability import get_values, select_stable_builds

    print(f"{baseline.setup.label}; budget {baseline.budget}")
    rows = []
    for model in baseline.models:
        times_ms = get_values(
            select_stable_builds(model.builds, baseline.setup.runtime), "latency_ms"
        )
        rows.append(
            [
                model.name,
                str(len(model.builds)),
                str(len(model.builds) - len(times_ms)),
                f"{min(times_ms):.4g} to {max(times_ms):.4g}",
                f"{max(get_values(model.builds, 'size_mb')):.3f}",
                f"{model.detectable_slowdown_pct:.1f}%",
            ]
        )
    headers = ["model", "builds", "disturbed", "ms", "MB", "detectable slowdown"]
    print_table(headers, rows, text="model")
    for model in baseline.models:
        if model.unresolved_aspects:
            print(
                f"{model.name}: {len(model.builds)} builds do not resolve the tolerance for "
                f"{' and '.join(model.unresolved_aspects)}, so checks may be inconclusive. Stop "
                "other work on the device and record again, or raise --max-builds or a tolerance."
            )


@app.command()
def check(
    baseline: Annotated[Path, Argument(help="The folder that `regress record` wrote.")],
    device: options.Device = None,
    latency_tolerance: LatencyTolerance = 5,
    energy_tolerance: EnergyTolerance = 10,
    size_tolerance: SizeTolerance = 10,
    output_tolerance: Annotated[
        float, Option(metavar="PERCENT", help="Of the outputs' deviation.")
    ] = 2,
    ap_tolerance: Annotated[float, Option(metavar="AP", help="Loss allowed.")] = 0.01,
    max_builds: Annotated[int, Option(help="Of a model, before it is inconclusive.")] = 64,
    data: Labels = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Keeps the history.", show_default="in results/")
    ] = None,
    junit: Annotated[Path | None, Option(metavar="FILE", help="Also write JUnit XML.")] = None,
    html: Annotated[
        Path | None, Option(metavar="FILE", help="The page.", show_default="in --out")
    ] = None,
    farm_file: options.FarmFile = None,
    as_json: options.Json = False,
) -> None:
    """Rebuild a baseline's models and compare. The same command resumes.

    Exits 1 on a regression, and 3 if inconclusive or if only the board differs.

    Example: fireharness regress check baseline --device nx1 --junit report.xml
    """
    with shown_progress() as progress:
        from harness.regression.check import check_baseline
        from harness.regression.records import Tolerances

        result, page = check_baseline(
            baseline,
            device=device,
            tolerances=Tolerances(
                latency_pct=latency_tolerance,
                energy_pct=energy_tolerance,
                size_pct=size_tolerance,
                output_pct=output_tolerance,
                ap=ap_tolerance,
            ),
            max_builds=max_builds,
            data=data,
            out=out,
            junit=junit,
            html=html,
            farm_file=farm_file,
            progress=progress,
        )
    if as_json:
        print_json(result.model_dump(mode="json") | {"html": str(page)})
    else:
        _print_check(result)
        print(f"Page and history: {page}")
    raise Exit(EXIT_CODES.get(result.verdict, 0))


def _print_check(result: "Check") -> None:
    from harness.regression.reports import COLUMNS, cells, describe_changes, layer_text

    print(f"Baseline: {result.baseline_setup.label}")
    print(f"Changed: {describe_changes(result)}")
    for model in result.models:
        print(f"\n{model.name}: {model.verdict}, after {len(model.builds)} builds")
        rows = list(map(cells, model.findings))
        print_table(COLUMNS[:-1], [row[:-1] for row in rows], text="check,verdict")
        for finding in model.findings:
            if finding.reason and (finding.verdict in EXIT_CODES or finding.aspect == "latency"):
                print(f"  {finding.aspect}: {finding.reason}")
        for change in model.slower_layers:
            print(f"  slower: {layer_text(change)}")
    print(f"\nVerdict: {result.verdict}. {ADVICE.get(result.verdict, '')}".rstrip())
