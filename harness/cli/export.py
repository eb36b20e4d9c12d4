"""`export`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from harness.cli import options
from harness.cli.output import print_json


def export(
    run: Annotated[Path, Argument(help="The folder that a search wrote.")],
    out: Annotated[Path, Option(metavar="BUNDLE", help="A new folder.")],
    trial: Annotated[
        int | None, Option(help="A fully trained trial.", show_default="the recommended one")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Write a model with all that is needed to use it.

    Example: fireharness export results/my-run --out bundle
    """
    from harness.detection import bundle

    written = bundle.export(run, out, trial=trial)
    if as_json:
        print_json(written.model_dump(mode="json") | {"folder": str(out)})
    else:
        print(f"Wrote trial {written.trial} to {out}. Read {out / bundle.CARD_FILE} first.")
        for warning in written.warnings:
            print(f"Warning: {warning}")
