"""A page as one piece of HTML, with its style, its scripts, Plotly and its content inside."""

import base64
import gzip
from collections.abc import Sequence
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import Path
from string import Template

from pydantic_core import to_json

from harness.errors import InputError

ASSETS = files("harness.dashboard") / "assets"
# Marks a file that a new page may replace.
GENERATOR = b'<meta name="generator" content="fireharness">'


def pack(content: object) -> str:
    """Base64 keeps users' text out of the markup."""
    as_json = to_json(content, inf_nan_mode="null")
    return base64.b64encode(gzip.compress(as_json, compresslevel=4, mtime=0)).decode()


def page(body: Traversable, scripts: Sequence[Traversable], packed: str) -> str:
    scripts = [ASSETS / "dom.js", ASSETS / "charts.js", *scripts]
    return Template((ASSETS / "frame.html").read_text("utf-8")).substitute(
        style=(ASSETS / "style.css").read_text("utf-8"),
        body=body.read_text("utf-8"),
        content=packed,
        plotly=(files("plotly") / "package_data" / "plotly.min.js").read_text("utf-8"),
        script="\n".join(script.read_text("utf-8") for script in scripts),
    )


def refuse_other_file(path: Path) -> None:
    if path.exists():
        with path.open("rb") as file:
            start = file.read(500)
        if start and GENERATOR not in start:
            raise InputError(f"{path}: exists and is no page of ours. Give --html a new name.")
