"""Recording a baseline from a run's front or from ONNX files."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from harness.data.inventory import DataOptions
from harness.errors import InputError
from harness.farm import open_farm
from harness.farm.graph import Graph, Shapes, load_graph
from harness.progress import SILENT, Progress
from harness.regression import store
from harness.regression.builder import Builder
from harness.regression.records import (
    DEFAULT_MAX_BUILDS,
    DEFAULT_RECORDED_BUILDS,
    Baseline,
    RecordedModel,
    Tolerances,
    require_builds,
)
from harness.regression.resolution import RecordingPlan
from harness.search.budget import Budget
from harness.search.model_origin import read_model_origin
from harness.search.records import RunInfo
from harness.search.report import front
from harness.search.store import own_folder
from harness.storage import write_bytes
from harness.tasks.kind import Validation
from harness.tasks.options import TaskOptions
from harness.tasks.parity import ParityTiles
from harness.tasks.registry import reopen_validation, task_kind, task_name
from harness.tasks.task import MODEL_FILE

MAX_MODELS = 100
# One generated value in this many is as hot as a fire, since those are what overflow FP16.
HOT_EVERY, HOTTEST = 2000, 50


def record_baseline(
    sources: Sequence[Path | str],
    out: Path | str,
    *,
    device: str | None = None,
    builds: int = DEFAULT_RECORDED_BUILDS,
    max_builds: int | None = None,
    tolerances: Tolerances | None = None,
    budget_ms: float | None = None,
    max_mb: float | None = None,
    max_watts: float | None = None,
    max_memory_mb: float | None = None,
    data: Path | str | None = None,
    task: str = "fire",
    bands: Sequence[int | str] = (),
    nodata: float | None = None,
    units: str = "file",
    include_imagery: bool = False,
    shapes: Shapes | None = None,
    farm_file: Path | None = None,
    progress: Progress = SILENT,
) -> Baseline:
    """`sources` are one run, or ONNX files. The same call resumes an unfinished baseline.

    Each model gets `builds` stable builds, then more until a check can resolve `tolerances`, up
    to `max_builds` (by default DEFAULT_MAX_BUILDS, or `builds` if that is more).
    """
    require_builds("--builds", builds)
    max_builds = max(builds, DEFAULT_MAX_BUILDS) if max_builds is None else max_builds
    require_builds("--max-builds", max_builds)
    if max_builds < builds:
        raise InputError(f"--max-builds is {max_builds}, below --builds {builds}. Lower --builds.")
    limits = {"budget_ms": budget_ms, "max_mb": max_mb, "max_watts": max_watts}
    limits["max_memory_mb"] = max_memory_mb
    paths, budget, info = _sources(list(map(Path, sources)), limits)
    graphs = {name: load_graph(path, shapes) for name, path in paths.items()}
    task, labelled, tiles = info.task if info else task_name(task), None, None
    reading = TaskOptions(bands=tuple(bands), nodata=nodata, units=units)
    if data is None and reading != TaskOptions():
        raise InputError("--bands, --nodata and --units say how to read --data. Give that too.")
    if info or data is not None:
        first_path = next(iter(paths.values()))
        labelled, tiles = _labelled(
            task, info, data, reading, first_path, list(graphs.values()), progress
        )
    files = _files(graphs, tiles if include_imagery else None)
    folder = Path(out)
    with open_farm(device, farm_file=farm_file, progress=progress) as farm:
        if budget.max_watts is not None:
            farm.require_power()
        baseline = Baseline(
            setup=farm.setup,
            budget=budget,
            builds=builds,
            is_recording=True,
            models=[_described(name, graph) for name, graph in graphs.items()],
            task=task,
            data=labelled.data.model_copy(update={"splits": {}}) if labelled else None,
            sha256={name: hashlib.sha256(content).hexdigest() for name, content in files.items()},
        )
        with own_folder(folder, store.BASELINE_FILE):
            baseline = _resumed(folder, baseline, files)
            progress.say(
                f"Building {len(graphs)} models {builds} to {max_builds} times each on "
                f"{', '.join(farm.names)}: {farm.setup.label}. The same command resumes."
            )
            tolerances = tolerances or Tolerances()
            plan = RecordingPlan(len(graphs), builds, max_builds, tolerances, farm.setup.runtime)
            _build_all(Builder(folder, baseline, farm, tiles), plan, progress)
    return baseline


def _sources(
    sources: list[Path], limits: dict[str, float | None]
) -> tuple[dict[str, Path], Budget, RunInfo | None]:
    if not 1 <= len(sources) <= MAX_MODELS:
        raise InputError(f"{len(sources)} models were named. Name a run, or 1 to {MAX_MODELS}.")
    if len(sources) == 1 and sources[0].is_dir():
        found = front(sources[0], **limits)
        if not found.trials:
            raise InputError(f"{sources[0]}: has no front within {found.budget}. Search on first.")
        paths = {f"trial-{t.number}": found.run.trial_dir(t) / MODEL_FILE for t in found.trials}
        return paths, found.budget, found.run.info
    stems = [re.sub(r"[^\w.-]", "_", path.stem)[:80] for path in sources]
    # Bundles all call theirs model.onnx, and some file systems ignore letter case.
    is_unique = len({stem.lower() for stem in stems}) == len(stems)
    names = stems if is_unique else [f"{n}-{stem}" for n, stem in enumerate(stems, 1)]
    return dict(zip(names, sources, strict=True)), Budget().changed(**limits), None


def _described(name: str, graph: Graph) -> RecordedModel:
    first, *others = graph.feeds
    takes_inputs = not others and bool(first.shape) and first.dtype.startswith("float")
    return RecordedModel(name=name, input_shape=first.shape, takes_inputs=takes_inputs)


def _labelled(
    task: str,
    run: RunInfo | None,
    data: Path | str | None,
    reading: TaskOptions,
    model_path: Path,
    graphs: list[Graph],
    progress: Progress,
) -> tuple[Validation, ParityTiles]:
    shape = graphs[0].feeds[0].shape
    misfit = InputError(
        f"{graphs[0].name}: takes {shape}. For AP, all models must take the same square tiles, "
        "with the data's bands. Leave out --data."
    )
    if len(shape) != 4 or any([feed.shape for feed in one.feeds] != [shape] for one in graphs):
        raise misfit
    if data is not None:
        origin = read_model_origin(model_path, task, data, reading)
        stored = DataOptions(origin.preprocessing, known_splits=origin.splits_by_id or {})
        reading = replace(reading, tile=shape[-1], stored=stored)
        labelled = task_kind(task).open_validation(data, reading, progress)
    else:
        assert run is not None
        labelled = reopen_validation(task, run.data, shape[-1], progress)
    tiles = labelled.parity_tiles(shape[0])
    if tiles.inputs.shape[1:] != shape[1:]:
        raise misfit
    return labelled, tiles


def _files(graphs: dict[str, Graph], tiles: ParityTiles | None) -> dict[str, bytes]:
    files = {}
    for name, graph in graphs.items():
        files[store.model_file(name)] = _with_named_nodes(graph)
        if (model := _described(name, graph)).takes_inputs:
            rng, shape = np.random.default_rng(0), model.input_shape
            hot = rng.uniform(0, HOTTEST, shape) * (rng.integers(HOT_EVERY, size=shape) == 0)
            inputs = (rng.normal(size=shape) + hot).astype(np.float16)
            files[store.inputs_file(shape)] = store.packed_arrays(inputs=inputs)
    if tiles:
        files[store.TILES_FILE] = store.packed_arrays(inputs=tiles.inputs, labels=tiles.labels)
    return files


def _with_named_nodes(graph: Graph) -> bytes:
    """Layers are traced to nodes by name."""
    model = onnx.load_from_string(graph.data)
    taken = {node.name for node in model.graph.node}
    for number, node in enumerate(model.graph.node):
        if not node.name and (name := f"{node.op_type}_{number}") not in taken:
            node.name = name
    return bytes(model.SerializeToString())


def _resumed(folder: Path, new: Baseline, files: dict[str, bytes]) -> Baseline:
    if (folder / store.BASELINE_FILE).exists():
        old = store.read_baseline(folder, verify=False)
        if old.is_whole:
            raise InputError(f"{folder}: is a baseline already. Give --out a new folder.")
        if any(model.builds for model in old.models):
            settings: Any = {
                "setup": True,
                "budget": True,
                "builds": True,
                "data": {"fingerprint"},
            }
            is_same = old.model_dump(include=settings) == new.model_dump(include=settings)
            if not is_same or new.sha256.items() - old.sha256.items():
                raise InputError(
                    f"{folder}: was started with other models, options or software. Use the old "
                    "ones to resume it, or another --out."
                )
            new = old.model_copy(update={"is_recording": True, "data": new.data})
        for name in old.sha256.keys() - new.sha256.keys():
            (folder / name).unlink(missing_ok=True)
    store.save_baseline(folder, new)
    for name, content in files.items():
        write_bytes(folder / name, content)
    return new


def _build_all(builder: Builder, plan: RecordingPlan, progress: Progress) -> None:
    baseline = builder.baseline
    while pending := plan.get_pending_indices(baseline.models):
        build_count = min(len(baseline.models[index].builds) for index in pending)
        # After an interruption, the round that was in progress is completed first.
        indices = [i for i in pending if len(baseline.models[i].builds) == build_count]
        if build_count < plan.min_builds:
            activity = f"Build {build_count + 1} of {plan.min_builds}"
            progress.update(activity, build_count / plan.min_builds)
        else:
            activity = f"Build {build_count + 1} of up to {plan.max_builds}"
            progress.update(f"{activity}, for the models that vary", build_count / plan.max_builds)
        for index, result in zip(indices, builder.round(indices), strict=True):
            model = baseline.models[index]
            if isinstance(result, str) or not result.outputs_are_finite:
                cause = (
                    result if isinstance(result, str) else f"{model.name}: gives NaN or infinity."
                )
                raise InputError(f"{cause} It cannot be a baseline: record the others without it.")
            model.builds.append(result)
            store.save_baseline(builder.folder, baseline)
    for model in baseline.models:
        model.detectable_slowdown_pct = plan.compute_detectable_slowdown_pct(model.builds)
        model.unresolved_aspects = plan.find_unresolved_aspects(model.builds)
    baseline.is_recording = False
    store.save_baseline(builder.folder, baseline)
