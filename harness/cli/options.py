"""Options that mean the same in every command."""

import re
from pathlib import Path
from typing import Annotated

import humanfriendly
from typer import Option

from harness.errors import InputError

Json = Annotated[bool, Option("--json", help="Print JSON alone on standard output.")]
Device = Annotated[
    str | None,
    Option(metavar="NAME|TAG", help="Where to measure.", show_default="the farm's one set-up"),
]
FarmFile = Annotated[
    Path | None,
    Option("--farm", envvar="FIREHARNESS_FARM", metavar="FILE", help="The farm file to use."),
]
Data = Annotated[
    Path | None,
    Option(metavar="DIR", help="A data set's folder or manifest.", show_default="simulated"),
]
Bands = Annotated[
    str,
    Option(metavar="LIST", help="Band numbers from 1, or a NetCDF variable.", show_default=False),
]
Nodata = Annotated[
    float | None,
    Option(
        metavar="VALUE",
        help="A value that means no data; nan if flat borders and extreme values are real.",
    ),
]
Saturation = Annotated[
    float | None,
    Option(metavar="VALUE", help="A value such as 65535 that is saturation, not a fill value."),
]
UNITS = Option(
    metavar="UNIT[:SCALE[:OFFSET]]",
    help="file, kelvin, celsius, radiance, wavenumber or linear, as in kelvin:0.01.",
)
Units = Annotated[str, UNITS]
Scaling = Annotated[
    str,
    Option(
        metavar="METHOD",
        help="auto, dataset, robust, scene, none, or OFFSET:SCALE for each band.",
    ),
]
MaskValues = Annotated[
    str,
    Option(metavar="LIST", help="Mask values that mark the target.", show_default="1 or 255"),
]
Task = Annotated[str, Option(metavar="fire|smoke", help="What is detected.")]
Tile = Annotated[
    int | None, Option(help="Side of a tile in pixels.", show_default="224; for smoke, 256")
]
Time = Annotated[
    str | None,
    Option(
        "--time",
        metavar="2019-10-27T20:00Z",
        help="When the scene was taken.",
        show_default="from the scene",
    ),
]
Batch = Annotated[int, Option(help="Tiles in the batch that is timed.")]
Steps = Annotated[
    int | None, Option(help="Steps of one full training.", show_default="suits the hardware")
]
PretrainSteps = Annotated[
    int | None, Option(help="Steps of one pretraining.", show_default="suits the hardware")
]
Seed = Annotated[int, Option(min=0, max=2**31 - 1, help="Seed of everything random but splits.")]
BUDGET_MS = Option(metavar="MS", help="Limit on a batch's p95 latency.")
MAX_MB = Option(metavar="MB", help="Limit on size; 1 MB is 10^6 bytes.")
MaxWatts = Annotated[float | None, Option(metavar="W", help="Limit on power under load.")]
MaxMemory = Annotated[
    float | None, Option(metavar="MB", help="Limit on peak memory on the device.")
]
Out = Annotated[
    Path | None,
    Option(metavar="DIR", help="Where to write; the same one resumes.", show_default="results/"),
]
Shape = Annotated[
    list[str] | None,
    Option(
        "--shape",
        "--shapes",
        metavar="[INPUT:]8x1x224x224",
        help="The sizes of a dynamic input; repeatable.",
    ),
]


def parse_shapes(texts: list[str] | None) -> dict[str, tuple[int, ...]]:
    shapes = {}
    for text in texts or ():
        found = re.fullmatch(r"(?:(.+)[:=])?(\d+(?:[x,]\d+)*)", text.strip(), re.IGNORECASE)
        if not found:
            raise InputError(f"--shape {text}: is not a shape. Write it as image:8x1x224x224.")
        shapes[found[1] or ""] = tuple(map(int, re.findall(r"\d+", found[2])))
    return shapes


def parse_seconds(option: str, text: str) -> float:
    parts = re.findall(r"[^a-z]+[a-z]*", text.lower()) or [text]
    try:
        return float(sum(map(humanfriendly.parse_timespan, parts)))
    except humanfriendly.InvalidTimespan:
        raise InputError(f"{option}: '{text}' is no time. Write 90s, 30m or 2h.") from None


def split_list(text: str) -> list[str]:
    return text.replace(",", " ").split()
