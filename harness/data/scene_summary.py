"""What one pass over a scene and its mask shows, for splitting and scaling a data set."""

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from harness.data import masks, scene_checks
from harness.data.layout import SceneFiles
from harness.data.overview import WINDOW_ROWS, read_overview
from harness.data.preprocessing import Preprocessing, SceneKind
from harness.data.rasters import Image, refuse_huge
from harness.data.scaling import Statistics
from harness.data.times import scene_time
from harness.data.units import TEMPERATURE_UNITS


class SceneSummary(BaseModel, frozen=True):
    # A digest of the pixel values.
    id: str
    band_count: int
    kind: SceneKind
    is_temperature: bool
    is_constant: bool
    tags: dict[str, str]
    quantiles: list[list[float]]
    # The scene's own centre and spread, for a scaling that is not fixed.
    statistics: Statistics
    suspected_fills: list[float]
    # The distinct mask values of all pixels, of valid pixels, and of each suspected fill's.
    mask_values: list[int]
    valid_mask_values: list[int]
    fill_mask_values: list[list[int]]


def summarise_scene(
    scene: SceneFiles,
    image: Image,
    mask: NDArray[np.uint8] | None,
    preprocessing: Preprocessing,
    *,
    check_scene: bool,
) -> SceneSummary:
    refuse_huge(image.path, *image.shape[1:])
    overview = read_overview(image)
    if check_scene:
        scene_checks.check_border(image, overview, preprocessing)
        scene_checks.check_units(image, overview, preprocessing)
        if preprocessing.training_kinds and preprocessing.units == "file":
            scene_checks.check_bit_depth(image, overview, preprocessing)
        if scene.mask:
            masks.check_same_grid(image, scene.mask)
    fills = scene_checks.find_suspected_fills(image, overview, preprocessing)
    # A row for all pixels, one for the valid pixels, and one for each suspected fill value.
    is_present = np.zeros((2 + len(fills), 256), bool)
    for top in range(0, image.shape[1] * (mask is not None), WINDOW_ROWS):
        assert mask is not None
        if (strip := mask[top : top + WINDOW_ROWS]).any():
            values = image.read(slice(top, top + WINDOW_ROWS), slice(0, image.shape[2]))
            is_valid = ~np.isnan(preprocessing.convert(image, values)[0])
            selections = [True, is_valid, *(values[0] == fill for fill in fills)]
            for row, is_selected in zip(is_present, selections, strict=True):
                row[strip[(strip != 0) & is_selected]] = True
    all_values, valid_values, *fill_values = (np.flatnonzero(row).tolist() for row in is_present)
    method = "scene" if preprocessing.scaling.method == "scene" else "robust"
    per_scene = preprocessing.model_copy(
        update={"scaling": preprocessing.scaling.model_copy(update={"method": method})}
    )
    time = scene_time("", image.tags)
    return SceneSummary(
        id=overview.digest,
        band_count=image.shape[0],
        kind=preprocessing.classify_scene(image),
        is_temperature=preprocessing.get_conversion(image).unit in TEMPERATURE_UNITS,
        is_constant=len(overview.extremes) < 2,
        tags={key: text for key, text in image.tags.items() if time and "time" in key},
        quantiles=scene_checks.compute_quantiles(preprocessing.convert(image, overview.pixels)),
        statistics=per_scene.compute_statistics(image, overview),
        suspected_fills=fills,
        mask_values=all_values,
        valid_mask_values=valid_values,
        fill_mask_values=fill_values,
    )
