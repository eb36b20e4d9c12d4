"""`reproduce`."""

from typing import Annotated

from typer import Option

import harness
from harness.cli import options
from harness.cli.output import print_json, print_table, shown_progress
from harness.errors import InputError
from harness.tasks.options import TaskOptions
from harness.user_files import suggest


def reproduce(
    data: options.Data = None,
    paper: Annotated[
        str, Option(metavar="densemae|wise", help="densemae is on fire, and wise on smoke.")
    ] = "densemae",
    size: Annotated[
        str, Option(metavar="small|full", help="small: reduced models for a CPU. full: for a GPU.")
    ] = "small",
    folds: Annotated[int, Option(help="Folds of DenseMAE's Table 4.")] = 5,
    seeds: Annotated[int, Option(min=2, max=100, help="Runs of each WISE model.")] = 3,
    device: options.Device = None,
    bands: options.Bands = "",
    nodata: options.Nodata = None,
    saturation: options.Saturation = None,
    units: options.Units = "file",
    scaling: options.Scaling = "auto",
    mask_values: options.MaskValues = "",
    tile: options.Tile = None,
    batch: options.Batch = 8,
    steps: options.Steps = None,
    pretrain_steps: options.PretrainSteps = None,
    seed: options.Seed = 0,
    out: options.Out = None,
    farm_file: options.FarmFile = None,
    as_json: options.Json = False,
) -> None:
    """Run a paper's experiments, and write its tables beside the published ones.

    Example: fireharness reproduce --data scenes --size small
    """
    papers = {
        "densemae": ("reproduce", {"folds": folds}),
        "wise": ("reproduce_wise", {"seeds": seeds}),
    }
    if paper.lower() not in papers:
        raise InputError(f"--paper: '{paper}' is unknown. {suggest(paper, papers)}")
    reading = TaskOptions(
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
    )
    with shown_progress() as progress:
        from harness.experiments.report import REPORT_FILE

        function, own_options = papers[paper.lower()]
        result, folder = getattr(harness, function)(
            data,
            size=size,
            device=device,
            farm_file=farm_file,
            out=out,
            options=reading,
            seed=seed,
            progress=progress,
            **own_options,
        )
    if as_json:
        print_json(result.model_dump(mode="json") | {"folder": str(folder)})
        return
    print(f"Data: {result.data}")
    table = result.headline()
    print_table(
        list(table[0]), [list(row.values()) for row in table], text="claim,metric,verdict,model"
    )
    print(f"All tables: {folder / REPORT_FILE}")
