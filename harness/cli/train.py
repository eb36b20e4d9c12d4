"""`pretrain`, `train` and `evaluate`."""

import functools
import shlex
import tomllib
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from harness.cli import options
from harness.cli.options import split_list
from harness.cli.output import print_json, print_table, shown_progress
from harness.errors import InputError
from harness.tasks.options import TaskOptions

if TYPE_CHECKING:
    from harness.scores import Scores

Settings = Annotated[
    list[str] | None,
    Argument(metavar="[KEY=VALUE]...", help="Parameters, as in a space.", show_default=False),
]
LabelShare = Annotated[float, Option(help="Use the masks of only this share of training scenes.")]


def pretrain(
    settings: Settings = None,
    data: options.Data = None,
    bands: options.Bands = "",
    nodata: options.Nodata = None,
    saturation: options.Saturation = None,
    units: options.Units = "file",
    scaling: options.Scaling = "auto",
    mask_values: options.MaskValues = "",
    tile: options.Tile = None,
    pretrain_steps: options.PretrainSteps = None,
    seed: options.Seed = 0,
    out: options.Out = None,
    as_json: options.Json = False,
) -> None:
    """Pretrain a DenseMAE encoder on training and unlabelled scenes.

    Example: fireharness pretrain --data scenes embedding=32 mask_block=4
    """
    params = _params(settings)
    reading = TaskOptions(
        bands=split_list(bands),
        nodata=nodata,
        saturation=saturation,
        units=units,
        scaling=scaling,
        mask_values=options.split_list(mask_values),
        tile=tile,
        pretrain_steps=pretrain_steps,
    )
    with shown_progress() as progress:
        from harness.experiments import train as api

        result, folder = api.pretrain(
            data, params, out=out, options=reading, seed=seed, progress=progress
        )
    if as_json:
        print_json(result.model_dump(mode="json") | {"folder": str(folder)})
        return
    print(f"Data: {result.data}")
    print(f"Best probe AP {result.best.pool_ap:.3f}, at step {result.best.step}: {folder}")
    print("Next: fireharness train with the same arguments, and transfer=finetune.")


def train(
    settings: Settings = None,
    data: options.Data = None,
    task: options.Task = "fire",
    folds: Annotated[
        int | None, Option(help="Cross-validate over this many folds of the training split.")
    ] = None,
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
    label_share: LabelShare = 1.0,
    opset: Annotated[int, Option(min=11, max=17, help="ONNX opset; 11 for TensorRT 7.")] = 13,
    seed: options.Seed = 0,
    out: options.Out = None,
    as_json: options.Json = False,
) -> None:
    """Train one model and score it. With no parameters, the paper's best architecture.

    Example: fireharness train --data scenes embedding=32 transfer=finetune
    """
    params = _params(settings)
    reading = TaskOptions(
        bands=split_list(bands),
        nodata=nodata,
        saturation=saturation,
        units=units,
        scaling=scaling,
        mask_values=options.split_list(mask_values),
        tile=tile,
        batch=batch,
        steps=steps,
        pretrain_steps=pretrain_steps,
        label_share=label_share,
    )
    with shown_progress() as progress:
        from harness.experiments import train as api
        from harness.experiments.records import CrossValidation

        if folds is not None and task != "fire":
            raise InputError("--folds is for fire scenes. For smoke, vary --seed.")
        run = (
            functools.partial(api.train, task=task)
            if folds is None
            else functools.partial(api.cross_validate, folds=folds)
        )
        result, folder = run(
            data, params, out=out, options=reading, seed=seed, opset=opset, progress=progress
        )
    if as_json:
        print_json(result.model_dump(mode="json") | {"folder": str(folder)})
        return
    print(f"Data: {result.data}")
    if isinstance(result, CrossValidation):
        spread = {k: "{mean:.3f} ± {deviation:.3f}".format(**v) for k, v in result.summary.items()}
        rows = [
            [name, spread[f"val_{m}"], spread[f"test_{m}"]]
            for m, name in result.metric_names.items()
        ]
        print_table(["metric", "held-out fold", "test"], rows, text="metric")
        print(f"Mean and deviation over {folds} folds. Models and learning curves: {folder}")
    else:
        _print_scores(result.metric_names, result.trained.val, result.test)
        print(f"Model and learning curve: {folder}")
        given = {"data": data, "task": task, "bands": bands, "nodata": nodata, "tile": tile}
        given |= {"units": units != "file" and units, "mask-values": mask_values}
        given["batch"] = batch != TaskOptions().batch and batch
        flags = [f"--{k}={v}" for k, v in given.items() if v or (k, v) == ("nodata", 0)]
        print("Next:", shlex.join(["fireharness", "evaluate", str(folder), *flags]))


def evaluate(
    model: Annotated[Path, Argument(help="An ONNX file, or a folder that `train` wrote.")],
    data: options.Data = None,
    task: options.Task = "fire",
    output: Annotated[
        str | None,
        Option(metavar="NAME", help="The output to score.", show_default="the best on validation"),
    ] = None,
    device: options.Device = None,
    bands: options.Bands = "",
    nodata: options.Nodata = None,
    saturation: options.Saturation = None,
    units: options.Units = "file",
    scaling: options.Scaling = "auto",
    mask_values: options.MaskValues = "",
    tile: options.Tile = None,
    batch: options.Batch = 8,
    farm_file: options.FarmFile = None,
    as_json: options.Json = False,
) -> None:
    """Score a model on a data set and time it on a device.

    Example: fireharness evaluate model.onnx --data scenes
    """
    reading = TaskOptions(
        bands=split_list(bands),
        nodata=nodata,
        saturation=saturation,
        units=units,
        scaling=scaling,
        mask_values=options.split_list(mask_values),
        tile=tile,
        batch=batch,
    )
    with shown_progress() as progress:
        from harness.experiments import evaluate as api

        result = api.evaluate(
            model,
            data,
            task=task,
            output=output,
            device=device,
            farm_file=farm_file,
            options=reading,
            progress=progress,
        )
    if as_json:
        print_json(result.model_dump(mode="json"))
        return
    timed = result.measurement
    for note in result.notes:
        print(f"{model}: {note}")
    print(f"Data: {result.data}")
    print(f"Scaling: {result.preprocessing.scaling.describe()}")
    print(f"Device: {timed.device}: {timed.setup.label}")
    print(
        f"{timed.latency_ms:.2f} ms (p95 {timed.latency_p95_ms:.2f}) for a batch of "
        f"{' x '.join(map(str, timed.input_shape))}; {timed.size_mb:.3f} MB"
    )
    _print_scores(result.metric_names, result.val, result.test)
    metric, name = next(iter(result.metric_names.items()))
    baseline_score = result.baseline_test.with_interval(metric)
    print(f"No-learning baseline ({result.baseline_name}): test {name} {baseline_score}")


def _params(settings: list[str] | None) -> dict[str, Any]:
    params = {}
    for setting in settings or ():
        key, equals, text = setting.partition("=")
        if not equals:
            raise InputError(f"'{setting}' is no parameter. Write KEY=VALUE, as in embedding=32.")
        try:
            params[key] = tomllib.loads(f"value = {text}")["value"]
        except (tomllib.TOMLDecodeError, RecursionError):
            params[key] = text
    return params


def _print_scores(names: dict[str, str], val: "Scores", test: "Scores") -> None:
    rows = [[name, f"{val.values[m]:.3f}", test.with_interval(m)] for m, name in names.items()]
    print_table(["metric", "validation", "test [95%]"], rows, text="metric")
    print(f"On test: {test.counts['found']} found, with {test.counts['false']} false alarms.")
    if sizes := test.found_by_size.items():
        print(
            "Found, by size in pixels: "
            + "; ".join(f"{size}: {found} of {n}" for size, (found, n) in sizes)
        )
