"""A bundle's model card. Its steps are generated from the bundle's `Preprocessing`."""

import math
from collections.abc import Iterator

from harness.data import planck, units
from harness.data.overview import OVERVIEW_PIXELS
from harness.data.preprocessing import Preprocessing
from harness.data.scaling import TEXTURE_BLOCK_PIXELS, TEXTURE_FACTOR
from harness.detection.records import Bundle
from harness.markdown import escaped, table
from harness.tasks.registry import task_kind
from harness.tasks.task import ENGINE_FILE


def model_card(bundle: Bundle) -> str:
    measured, shape = bundle.measurement, " x ".join(map(str, bundle.input_shape))
    choices = ", ".join(f"{key}={value}" for key, value in bundle.params.items())
    scores = [
        {
            "metric": name,
            "validation": bundle.val.with_interval(metric),
            "test": bundle.test.with_interval(metric) if bundle.test else "not scored",
        }
        for metric, name in bundle.metric_names.items()
    ]
    power = "" if measured.power_w is None else f", {measured.power_w:.2f} W"
    lines = [
        f"# {bundle.task.capitalize()} detector, trial {bundle.trial}\n",
        *(f"**{escaped(warning)}**\n" for warning in bundle.warnings),
        f"{bundle.parameters:,} parameters: {escaped(choices)}.\n",
        "## Scores\n",
        f"On {escaped(bundle.data)}. Brackets are 95% intervals from resampling.\n",
        *table(scores),
        "\n## Robustness\n",
        *_describe_robustness(bundle),
        "\n## Measurement\n",
        f"{measured.latency_ms:.2f} ms (p95 {measured.latency_p95_ms:.2f}) for a batch of "
        f"{shape}, {measured.size_mb:.3f} MB{power}, with {escaped(measured.setup.label)}.\n",
        "## Use\n",
        "`fireharness detect` does all of this.\n",
        *(f"{index}. {step}" for index, step in enumerate(_describe_steps(bundle, shape), 1)),
        "\n`bundle.json` contains these values and the model's SHA-256.\n",
        "## Limits\n",
        *(f"- {limit}" for limit in _describe_limits(bundle)),
    ]
    return "\n".join(lines) + "\n"


def _describe_robustness(bundle: Bundle) -> list[str]:
    rows = [
        {"check": name, "result": "pass" if result.passed else "FAIL", "detail": result.detail}
        for name, result in bundle.robustness.items()
    ]
    return list(table(rows)) if rows else ["No robustness check was run on this model."]


def _describe_steps(bundle: Bundle, shape: str) -> Iterator[str]:
    preprocessing = bundle.preprocessing
    tile, overlap = preprocessing.tile, preprocessing.overlap
    bands = (
        f"band {escaped(', '.join(preprocessing.bands))}" if preprocessing.bands else "all bands"
    )
    has_nodata = preprocessing.nodata is not None and math.isfinite(preprocessing.nodata)
    yield (
        f"Read {bands} as float32, and apply the file's scale and offset. A pixel is no-data if "
        f"any band is NaN, infinite, {f'{preprocessing.nodata:.9g}, ' if has_nodata else ''}or "
        "the file's no-data value."
    )
    yield " ".join(_describe_conversion(preprocessing))
    yield " ".join(_describe_scaling(preprocessing))
    yield f"Clip to ±{preprocessing.scaling.limit:g}, and round to float16."
    yield (
        f"Cut tiles of {tile} pixels that overlap by {overlap}. Move the last tile of each row "
        "and column inwards to end at the edge. Where a scene is smaller than a tile, the rest of "
        "the tile is no-data. Skip tiles without data."
    )
    if preprocessing.no_data_fill == "zero":
        yield "Set no-data pixels to 0."
    else:
        yield (
            "In each tile, replace every no-data pixel by the nearest valid pixel, in Euclidean "
            "distance. Of equally near ones, take the leftmost, then the topmost."
        )
    yield f"Run `model.onnx` on float32 batches of {shape}. {_describe_threshold(bundle)}"
    yield "Cut each overlap in the middle, rounding down, to stitch the scene. Ignore no-data."


def _describe_conversion(preprocessing: Preprocessing) -> Iterator[str]:
    conversion = units.parse_units_option(preprocessing.units)
    if conversion and conversion[1:] != (1, 0):
        yield f"Multiply the values by {conversion.scale:.9g} and add {conversion.offset:.9g}."
    if conversion and conversion.unit == "linear":
        yield "Do not convert units."
        return
    if conversion:
        yield f"The training scenes were in the unit '{conversion.unit}'."
    first = planck.FIRST_CONSTANT / planck.WAVELENGTH_UM**5
    yield (
        f"Convert a brightness temperature T in kelvin (Celsius + {units.ZERO_CELSIUS_K}) to "
        f"radiance at {planck.WAVELENGTH_UM} µm, in {units.RADIANCE_UNITS}: {first:.8g} / "
        f"(exp({planck.SECOND_CONSTANT / planck.WAVELENGTH_UM:.8g} / T) - 1). "
        f"{units.MIN_TEMPERATURE_K} K or less is no-data."
    )
    if "calibrated" in preprocessing.training_kinds:
        yield (
            f"Multiply radiance in mW m-2 sr-1 (cm-1)-1 by {units.WAVENUMBER_FACTOR}. A scene in "
            "any of these units is calibrated."
        )
    yield "Leave other values as they are."


def _describe_scaling(preprocessing: Preprocessing) -> Iterator[str]:
    scaling, side = preprocessing.scaling, TEXTURE_BLOCK_PIXELS
    yield "Scale each band as (value - centre) / spread."
    if scaling.fixed:
        pairs = ", ".join(f"({centre:.9g}, {spread:.9g})" for centre, spread in scaling.fixed)
        scenes = "a calibrated scene" if scaling.method == "mixed" else "every scene"
        yield f"For {scenes}, (centre, spread) is {pairs}."
    if scaling.method == "fixed":
        return
    quartiles = (
        "the centre is the median of the scene's valid pixels, and the spread is their "
        "interquartile range (if that is 0, their standard deviation, or else 1)."
    )
    if scaling.method == "scene":
        yield f"For each scene, {quartiles}"
    else:
        yield (
            f"For {'any other' if scaling.fixed else 'each'} scene, take its whole blocks of "
            f"{side} x {side} pixels, from the top left, that have no no-data. A block's texture "
            "is the mean of the smallest three quarters of the absolute differences between its "
            "pixels two apart, along rows and along columns. Its weight is its texture, limited "
            "to the 98th percentile of the textures above 0. The centre is the weighted median of "
            f"the blocks' medians, and the spread is {TEXTURE_FACTOR:g} times the weighted median "
            "of their textures. A weighted median is the lowest value at which the cumulative "
            f"weight reaches half. Where no block has texture, {quartiles}"
        )
    sample = "pixel" if scaling.method == "scene" else "block"
    yield (
        f"For these statistics, take every n-th {sample} in both directions, "
        f"with n = ceil(sqrt(pixel count / {OVERVIEW_PIXELS}))."
    )


def _describe_threshold(bundle: Bundle) -> str:
    if bundle.threshold_logit is None:
        return "No threshold was precise enough on validation, so it cannot raise alerts."
    threshold = f"{bundle.threshold_logit:.9g} (chosen on validation)"
    return task_kind(bundle.task).FACTS.output.format(threshold=threshold)


def _describe_limits(bundle: Bundle) -> Iterator[str]:
    if bundle.simulated:
        yield f"It was trained and scored on simulated data, and has seen no real {bundle.task}."
    yield "The scores hold for that data's sensor."
    if ENGINE_FILE in bundle.sha256:
        yield f"`{ENGINE_FILE}` runs on the set-up above only. Build another from `model.onnx`."
    elif bundle.measurement.setup.runtime == "onnxruntime":
        yield "It was timed on a CPU, which does not predict a Jetson."
    if bundle.is_graph_repaired:
        yield (
            "Its input transform was rewritten at export to be finite in FP16. The function is "
            "the same, but the measurement is of the earlier graph, and no engine is included."
        )
    if bundle.parity is None:
        yield "It was no finalist: the measurement is of the untrained network, without parity."
    for use in bundle.budget.excess(bundle.measurement):
        yield f"It is over the run's budget: {use}."
    yield from map(escaped, bundle.measurement.caveats)
