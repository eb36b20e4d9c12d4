"""A picture of a scene with its findings marked."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from harness.data.pictures import OUTLINE_COLOUR, colour_picture, write_png
from harness.data.rasters import Values
from harness.tasks.kind import Finding

SHORTEST_LONG_SIDE = 700
RING_PIXELS = 7


def write_quicklook(path: Path, overview: Values, step: int, findings: Sequence[Finding]) -> None:
    """`overview` has every `step`-th pixel of the scene."""
    picture = Image.fromarray(colour_picture(overview))
    zoom = -(-SHORTEST_LONG_SIDE // max(picture.size))
    picture = picture.resize(
        (picture.width * zoom, picture.height * zoom), Image.Resampling.NEAREST
    )
    draw = ImageDraw.Draw(picture)
    for finding in findings:
        points = [tuple(xy) for xy in ((finding.outline[:, ::-1] + 0.5) * zoom / step).tolist()]
        if len(points) > 1:
            draw.line(points, OUTLINE_COLOUR, 4)
        else:
            reach = np.sqrt(finding.properties["pixel_count"]) * zoom / step
            draw.circle(points[0], RING_PIXELS + reach, outline=OUTLINE_COLOUR, width=2)
    write_png(path, picture)
