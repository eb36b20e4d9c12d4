"""`fireharness explain`: what a log says."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from harness import farm
from harness.cli.options import Json
from harness.cli.output import print_json


def explain(
    log: Annotated[Path, Argument(metavar="LOG", help="The whole output of a tool, or its tail.")],
    as_json: Json = False,
) -> None:
    """Give the figures in a trtexec or tegrastats log, or why it failed and what to do."""
    explanation = farm.explain(log)
    if as_json:
        print_json({"kind": explanation.kind, **explanation.figures})
    else:
        print("\n".join(explanation.lines))
