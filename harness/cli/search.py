"""`search` and `front`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from harness.cli import options
from harness.cli.output import print_json, shown_progress

if TYPE_CHECKING:
    from harness.search.report import Front

INTERRUPTED = 130


def search(
    data: options.Data = None,
    demo: Annotated[bool, Option("--demo", help="Use simulated scenes with a device.")] = False,
    space: Annotated[
        str, Option(metavar="NAME|FILE", help="default, paper, sirst, wise (smoke), or TOML.")
    ] = "default",
    device: options.Device = None,
    budget_ms: Annotated[float, options.BUDGET_MS] = 150,
    max_mb: Annotated[float, options.MAX_MB] = 1,
    max_watts: options.MaxWatts = None,
    max_memory_mb: options.MaxMemory = None,
    metric: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="What to maximise: ap, fire-f1 or iou; for smoke, tile-f1, pixel-f1 and more.",
            show_default="ap; for smoke, tile-f1",
        ),
    ] = None,
    bands: options.Bands = "",
    nodata: options.Nodata = None,
    saturation: options.Saturation = None,
    units: options.Units = "file",
    scaling: options.Scaling = "auto",
    mask_values: options.MaskValues = "",
    tile: options.Tile = None,
    batch: options.Batch = 8,
    compare: Annotated[
        list[Path] | None, Option(metavar="MODEL.onnx", help="A model to show beside the front.")
    ] = None,
    trials: Annotated[
        int | None, Option(help="Candidates in the whole run.", show_default="100")
    ] = None,
    timeout: Annotated[
        str | None, Option(metavar="2h", help="Time for the whole run, less verifying its front.")
    ] = None,
    steps: options.Steps = None,
    pretrain_steps: options.PretrainSteps = None,
    sampler: Annotated[
        str | None,
        Option(metavar="guided|tpe|nsga2|gp|grid", help="Strategy.", show_default="the space's"),
    ] = None,
    warm_start: Annotated[
        list[Path] | None, Option(metavar="RUN", help="An earlier run to build on.")
    ] = None,
    workers: Annotated[
        int | None, Option(help="Trainings side by side.", show_default="one for each GPU")
    ] = None,
    ray_address: Annotated[
        str | None, Option(metavar="HOST:PORT", help="Train on this Ray cluster.")
    ] = None,
    parity_tolerance: Annotated[
        float, Option(metavar="AP", help="What a finalist may lose on the device.")
    ] = 0.01,
    seed: options.Seed = 0,
    out: options.Out = None,
    farm_file: options.FarmFile = None,
    as_json: options.Json = False,
) -> None:
    """Search for the most accurate models that fit a budget on a device.

    Example: fireharness search --data scenes --budget-ms 150 --max-mb 1
    """
    from harness.search.budget import Budget
    from harness.search.request import SearchRequest, plain_sampler
    from harness.tasks.options import TaskOptions

    request = SearchRequest(
        data=data,
        demo=demo,
        space=space,
        device=device,
        farm_file=farm_file,
        budget=Budget(
            budget_ms=budget_ms, max_mb=max_mb, max_watts=max_watts, max_memory_mb=max_memory_mb
        ),
        metric=metric,
        options=TaskOptions(
            bands=options.split_list(bands),
            nodata=nodata,
            saturation=saturation,
            units=units,
            scaling=scaling,
            mask_values=options.split_list(mask_values),
            tile=tile,
            batch=batch,
            steps=steps,
            pretrain_steps=pretrain_steps,
        ),
        compare=compare or (),
        trials=trials,
        timeout_s=None if timeout is None else options.parse_seconds("--timeout", timeout),
        seed=seed,
        out=out,
        sampler=plain_sampler(sampler) if sampler else None,
        warm_start=warm_start or (),
        workers=workers,
        ray_address=ray_address,
        parity_tolerance=parity_tolerance,
    )
    with shown_progress() as progress:
        from harness.searching import run_search

        result = run_search(request, progress)
    _report(result, as_json)


def front(
    run: Annotated[Path, Argument(help="The folder that a search wrote.")],
    budget_ms: Annotated[float | None, options.BUDGET_MS] = None,
    max_mb: Annotated[float | None, options.MAX_MB] = None,
    max_watts: options.MaxWatts = None,
    max_memory_mb: options.MaxMemory = None,
    as_json: options.Json = False,
) -> None:
    """Show a run's front, under its own budget or a new one.

    Example: fireharness front results/my-run --budget-ms 20
    """
    from harness.search import report

    _report(
        report.front(
            run,
            budget_ms=budget_ms,
            max_mb=max_mb,
            max_watts=max_watts,
            max_memory_mb=max_memory_mb,
        ),
        as_json,
    )


def _report(result: "Front", as_json: bool) -> None:
    from harness.cli.front_view import print_front, why_empty

    if as_json:
        print_json(result.records())
        if not result.trials:
            print(why_empty(result), file=sys.stderr)
    else:
        print_front(result)
    raise Exit(INTERRUPTED if result.interrupted else 0 if result.trials else 1)
