"""`data synth`, `data check` and `data goes`."""

import shlex
from dataclasses import asdict
from datetime import timedelta
from pathlib import Path
from typing import Annotated

from humanfriendly.text import pluralize
from typer import Argument, Option, Typer

from harness.cli import options
from harness.cli.output import print_json, print_table, shown_progress
from harness.locations import RESULTS_DIR

app = Typer(
    help="Make and check data sets.",
    epilog="Example: fireharness data check scenes",
    no_args_is_help=True,
    rich_markup_mode=None,
)
NewFolder = Annotated[Path, Argument(help="A new folder.")]


@app.command()
def synth(
    out: NewFolder,
    task: options.Task = "fire",
    backgrounds: Annotated[
        Path | None, Option(metavar="DIR", help="Put the fires in these real scenes, in kelvin.")
    ] = None,
    scenes: Annotated[
        int | None, Option(help="How many to simulate.", show_default="80; for smoke, 600")
    ] = None,
    size: Annotated[
        int | None, Option(help="Their side in pixels.", show_default="640; for smoke, 256")
    ] = None,
    seed: options.Seed = 0,
    as_json: options.Json = False,
) -> None:
    """Simulate infrared scenes with sub-pixel fires, or tiles with smoke.

    Example: fireharness data synth scenes --backgrounds viirs
    """
    from harness.data.provenance import read_provenance
    from harness.tasks.registry import task_kind

    with shown_progress() as progress:
        task_kind(task).synthesise(
            out, scenes=scenes, size=size, seed=seed, backgrounds=backgrounds, progress=progress
        )
    if as_json:
        print_json({"data": str(out), "simulator": read_provenance(out)})
    else:
        print(f"Wrote {read_provenance(out)} to {out}.")
        print(f"Next: fireharness data check {shlex.quote(str(out))} --task {task}")


@app.command()
def check(
    data: Annotated[Path, Argument(metavar="DIR", help="A data set's folder or manifest.")],
    task: options.Task = "fire",
    bands: options.Bands = "",
    nodata: options.Nodata = None,
    saturation: options.Saturation = None,
    units: options.Units = "file",
    scaling: options.Scaling = "auto",
    mask_values: options.MaskValues = "",
    tile: options.Tile = None,
    sheet: Annotated[
        Path | None,
        Option(metavar="FILE", help="Where to draw sample tiles.", show_default="results/"),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Check a data set, count its tiles and labels, and draw some tiles.

    Example: fireharness data check scenes --nodata 0
    """
    from harness.tasks.options import TaskOptions
    from harness.tasks.registry import task_kind

    reading = TaskOptions(
        bands=options.split_list(bands),
        nodata=nodata,
        saturation=saturation,
        units=units,
        scaling=scaling,
        mask_values=options.split_list(mask_values),
        tile=tile,
    )
    sheet = sheet or RESULTS_DIR / f"{data.resolve().stem}-tiles.png"
    with shown_progress() as progress:
        found = task_kind(task).survey(data, reading, sheet, progress)
    if as_json:
        about: dict[str, object] = {
            "simulator": found.simulator,
            "unlabelled": found.unlabelled,
            "sheet": str(sheet),
        }
        about["preprocessing"] = found.preprocessing.model_dump(mode="json")
        print_json({"splits": found.splits, **about})
    else:
        print(f"Data: {found.simulator or data}")
        rows = [
            [
                "-" if split[key] is None else format(split[key], form)
                for key, (_, form) in found.columns.items()
            ]
            for split in found.splits
        ]
        print_table([heading for heading, _ in found.columns.values()], rows, text="Split")
        print(f"Scaling: {found.preprocessing.scaling.describe()}")
        print(f"Sample tiles, {found.sheet_legend}: {sheet}")
    if found.refusal:
        raise found.refusal


@app.command()
def goes(
    out: NewFolder,
    files: Annotated[
        Path | None,
        Option(
            "--from",
            metavar="DIR",
            help="Holds NOAA's files, or gets those that are fetched.",
            show_default="OUT-downloads",
        ),
    ] = None,
    satellite: Annotated[int | None, Option(metavar="16|17|18|19", help="To fetch from.")] = None,
    start: Annotated[
        str | None, Option(metavar="2019-10-27", help="The first day, in UTC.")
    ] = None,
    end: Annotated[
        str | None, Option(metavar="2019-10-31", help="The last day.", show_default="the first")
    ] = None,
    every: Annotated[
        str, Option(metavar="TIME", help="Between the scans that are fetched.")
    ] = "3h",
    endpoint: Annotated[
        str | None,
        Option(metavar="URL", help="An S3 server with the buckets.", show_default="Amazon's"),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Make a data set of real fires from GOES band 7 and NOAA's fire mask.

    Example: fireharness data goes scenes --satellite 18 --start 2024-07-24 --end 2024-08-06
    """
    from harness.data.goes.convert import goes_dataset
    from harness.data.times import parse_time

    with shown_progress() as progress:
        made = goes_dataset(
            out,
            files,
            satellite=satellite,
            start=parse_time(start, "--start").date() if start else None,
            end=parse_time(end, "--end").date() if end else None,
            every=timedelta(seconds=options.parse_seconds("--every", every)),
            endpoint=endpoint,
            progress=progress,
        )
    if as_json:
        print_json(asdict(made) | {"folder": str(out)})
        return
    scenes, days = pluralize(made.scenes, "scene"), pluralize(made.days, "day")
    print(f"Wrote {scenes} of {days} to {out}, with {made.fire_pixels:,} fire pixels.")
    if made.repeated_fire_pixels:
        print(f"Fire pixels ignored, as an earlier split has them: {made.repeated_fire_pixels:,}.")
    if made.images_without_mask:
        print(f"Images left out for lack of a mask: {made.images_without_mask}.")
    if made.days < 3:
        print("Training needs three days or more, to split by day.")
    else:
        print(f"Next: fireharness data check {shlex.quote(str(out))}")
