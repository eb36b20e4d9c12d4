"""`fireharness bench`: measure any ONNX file."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from harness import farm
from harness.cli.options import Device, FarmFile, Json, Shape, parse_shapes
from harness.cli.output import figure, print_json, print_table, shown_progress

if TYPE_CHECKING:
    from harness.farm import BenchResult

SLOWEST_LAYERS = 10


def bench(
    models: Annotated[list[Path], Argument(metavar="MODEL.onnx...", help="The files to measure.")],
    device: Device = None,
    shape: Shape = None,
    inputs: Annotated[
        list[str] | None,
        Option(
            "--input",
            metavar="[INPUT=]VALUES",
            help="A number, a comma-separated list or a .npy file for an input; repeatable.",
            show_default="random",
        ),
    ] = None,
    fresh: Annotated[bool, Option("--fresh", help="Build again even if cached.")] = False,
    layers: Annotated[bool, Option("--layers", help="Show TensorRT's slowest layers.")] = False,
    preflight: Annotated[
        bool, Option("--preflight", help="Only check that TensorRT builds them, with no board.")
    ] = False,
    farm_file: FarmFile = None,
    as_json: Json = False,
) -> None:
    """Measure the latency, size and power of ONNX files. Exits 1 if one does not build or run."""
    from harness.farm.input_values import parse_input_options

    shapes, values = parse_shapes(shape), parse_input_options(inputs or ())
    if preflight:
        results = farm.preflight_all(models, shapes=shapes)
    else:
        with shown_progress() as progress:
            results = farm.bench(
                models,
                device,
                shapes=shapes,
                values=values,
                fresh=fresh,
                farm_file=farm_file,
                progress=progress,
            )
    if as_json:
        print_json([result.as_record() for result in results])
    elif preflight:
        for result in results:
            print(f"{result.model}: {'does not build' if result.failure else 'builds'}")
    else:
        _print_results(results, layers)
    failed = [result for result in results if result.failure]
    for result in failed:
        typer.echo(f"Failed: {result.failure}", err=True)
        if len(result.generated_inputs) > 1:
            typer.echo(_describe_generated_inputs(result), err=True)
    if failed:
        raise typer.Exit(1)


def _describe_generated_inputs(result: "BenchResult") -> str:
    return (
        f"{result.model}: random values were generated for {', '.join(result.generated_inputs)}. "
        "If values change the work done, as a scale does, give them with --input NAME=VALUES."
    )


def _print_results(results: list["BenchResult"], layers: bool) -> None:
    measured = [(one, one.measurement) for one in results if one.measurement]
    if not measured:
        return
    print(measured[0][1].setup.label)
    rows = [
        [
            str(result.model),
            found.device,
            "x".join(map(str, found.input_shape)),
            figure(found.latency_ms, 2),
            figure(found.latency_p95_ms, 2),
            figure(found.size_mb, 3),
            figure(found.weight_mb, 3),
            figure(found.power_w, 2),
            figure(found.energy_mj, 1),
        ]
        for result, found in measured
    ]
    headers = ["model", "device", "input", "ms", "p95 ms", "MB", "weights MB", "W", "mJ"]
    print_table(headers, rows, text="model,device,input")
    for result, found in measured:
        if result.generated_inputs:
            print(_describe_generated_inputs(result))
        if result.cached:
            print(f"{result.model}: measured on {found.measured_at:%Y-%m-%d}; --fresh repeats it.")
        if not found.steady:
            print(f"{result.model}: the timing was unsteady; something else was using the CPU.")
        for note in found.notes:
            print(f"{result.model}: {note}")
        if layers and found.layers:
            slowest = sorted(found.layers, key=lambda layer: -layer.mean_ms)[:SLOWEST_LAYERS]
            title = f"slowest layers of {result.model.name}"
            print()
            print_table(
                ["ms", title], [[figure(x.mean_ms, 3), x.name] for x in slowest], text=title
            )
