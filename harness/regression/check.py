"""Checking a baseline's models on a device whose software may have changed."""

from collections.abc import Iterable
from pathlib import Path

import onnx

from harness.errors import InputError
from harness.farm import Setup, open_farm
from harness.farm.records import RuntimeName
from harness.locations import RESULTS_DIR
from harness.progress import SILENT, Progress
from harness.regression import reports, store
from harness.regression.builder import Builder
from harness.regression.layers import slower_layers
from harness.regression.records import (
    DEFAULT_MAX_BUILDS,
    Baseline,
    Build,
    Check,
    ModelCheck,
    RecordedModel,
    Tolerances,
    require_builds,
)
from harness.regression.stability import select_compared_builds
from harness.regression.unfinished import get_unfinished_path, read_unfinished
from harness.regression.verdicts import build_until_clear, overall
from harness.storage import value_digest
from harness.tasks.parity import ParityTiles
from harness.tasks.registry import reopen_validation, task_kind

SOFTWARE = ("l4t", "runtime_version", "tactic_sources")


def check_baseline(
    baseline: Path | str,
    *,
    device: str | None = None,
    tolerances: Tolerances | None = None,
    max_builds: int = DEFAULT_MAX_BUILDS,
    data: Path | str | None = None,
    out: Path | str | None = None,
    junit: Path | str | None = None,
    html: Path | str | None = None,
    farm_file: Path | None = None,
    progress: Progress = SILENT,
) -> tuple[Check, Path]:
    """Return the check and the path of its page. The same call resumes an interrupted check.

    `out` keeps the history; nothing is written into the baseline.
    """
    directory, tolerances = Path(baseline), tolerances or Tolerances()
    html, junit = Path(html) if html else None, Path(junit) if junit else None
    # Before anything can fail. The default of `out` is known only once the baseline is read.
    pages = reports.ReportPaths(Path(out), html, junit).pages if out else [*filter(None, [html])]
    reports.remove_stale_reports(directory, pages, junit)
    require_builds("--max-builds", max_builds)
    recorded = store.read_baseline(directory)
    if not recorded.is_whole:
        raise InputError(f"{directory}: is not finished. Run its `regress record` command again.")
    digest = value_digest(recorded.recorded_at.isoformat())
    history = Path(out or RESULTS_DIR / f"checks-{directory.resolve().name}-{digest[:6]}")
    paths = reports.ReportPaths(history, html, junit)
    paths.prepare(directory)
    tiles = _tiles(directory, recorded, data, progress)
    with open_farm(device, farm_file=farm_file, progress=progress) as farm:
        changes = _software_changes(recorded.setup, farm.setup, ", ".join(farm.names))
        unfinished_path = get_unfinished_path(history, digest, farm, tiles is not None)
        builder = Builder(directory, recorded, farm, tiles, history / "logs")
        models = _build_models(builder, unfinished_path, tolerances, max_builds, progress)
    for old, new in zip(recorded.models, models, strict=True):
        _explain(directory, old, new, recorded.setup.runtime)
    check = Check(
        verdict=overall(model.verdict for model in models),
        baseline=directory.resolve().name,
        baseline_digest=digest,
        baseline_setup=recorded.setup,
        setup=farm.setup,
        changed_versions=changes,
        changed_board=_describe_board_change(recorded, models),
        tolerances=tolerances,
        models=models,
    )
    reports.write(check, paths)
    unfinished_path.unlink(missing_ok=True)
    return check, paths.pages[0]


def _build_models(
    builder: Builder,
    unfinished_path: Path,
    tolerances: Tolerances,
    max_builds: int,
    progress: Progress,
) -> list[ModelCheck]:
    baseline, setup = builder.baseline, builder.farm.setup
    model_count = len(baseline.models)
    unfinished = read_unfinished(unfinished_path, [model.name for model in baseline.models])
    progress.say(f"Checking {model_count} models on {setup.label}. The same command resumes.")
    if build_count := sum(len(model.builds) for model in unfinished.models):
        progress.say(
            f"Resuming the check of {unfinished.started_at:%Y-%m-%d %H:%M} UTC after "
            f"{build_count} builds. To start again, delete {unfinished_path}."
        )

    def build_round(indices: list[int]) -> Iterable[Build | str]:
        finished_count = model_count - len(indices)
        activity = f"Building; {finished_count} of {model_count} models have a verdict"
        progress.update(activity, finished_count / model_count)
        return builder.round(indices)

    def differs_only_in_board(builds: list[Build]) -> bool:
        return setup == baseline.setup and bool(baseline.find_other_boards(builds))

    return build_until_clear(
        baseline.models,
        build_round,
        baseline.budget,
        tolerances,
        max_builds,
        runtime=setup.runtime,
        checks=unfinished.models,
        after_build=lambda: unfinished.save(unfinished_path),
        differs_only_in_board=differs_only_in_board,
    )


def _describe_board_change(baseline: Baseline, models: list[ModelCheck]) -> str | None:
    old_names = sorted({build.device for model in baseline.models for build in model.builds})
    new_names = baseline.find_other_boards(build for model in models for build in model.builds)
    labels = [f"another board named {name}" if name in old_names else name for name in new_names]
    return f"{', '.join(old_names)} -> {', '.join(labels)}" if labels else None


def _software_changes(old: Setup, new: Setup, names: str) -> list[str]:
    changes = old.differences(new)
    if others := [change for change in changes if not change.startswith(SOFTWARE)]:
        raise InputError(
            f"{names}: is not comparable with the baseline ({'; '.join(others)}). Only software "
            f"versions may differ: use a device like '{old.label}'."
        )
    return changes


def _tiles(
    folder: Path, baseline: Baseline, data: Path | str | None, progress: Progress
) -> ParityTiles | None:
    if store.TILES_FILE in baseline.sha256:
        arrays = store.read_arrays(folder / store.TILES_FILE)
        return ParityTiles(
            arrays["inputs"], arrays["labels"], task_kind(baseline.task).label_scores
        )
    if baseline.data is None:
        if data is not None:
            raise InputError(f"{folder}: was recorded without labels. Leave out --data.")
        return None
    info = baseline.data.model_copy(update={"location": str(data or baseline.data.location)})
    if data is None and not Path(info.location).exists():
        progress.say(f"{info.location} is not here, so AP is not checked. --data names its copy.")
        return None
    batch, *_, tile = baseline.models[0].input_shape
    try:
        return reopen_validation(baseline.task, info, tile, progress).parity_tiles(batch)
    except InputError as error:
        if info.splits_by_id or not Path(info.location).exists():
            raise
        progress.say(
            f"AP is not checked. {error} This baseline does not list its scenes, so added ones "
            "cannot be excluded; a new baseline lists them."
        )
        return None


def _explain(folder: Path, old: RecordedModel, new: ModelCheck, runtime: RuntimeName) -> None:
    if any(
        one.aspect.startswith("latency") and one.verdict == "regression" for one in new.findings
    ):
        graph = onnx.load(folder / store.model_file(old.name)).graph
        new.slower_layers = slower_layers(
            graph, *select_compared_builds(old.builds, new.builds, runtime)
        )
