"""A whole search, from a request to a verified front."""

import time
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from humanfriendly import format_timespan

from harness.errors import DeviceFault, InputError, ModelFault
from harness.farm import Farm, open_farm
from harness.locations import RESULTS_DIR
from harness.progress import Progress
from harness.search.finalists import Verifier
from harness.search.guided import Guided
from harness.search.loop import SearchLoop
from harness.search.pace import Pace
from harness.search.plain import Grid, Plain
from harness.search.records import RunInfo
from harness.search.references import BASELINE_VERSION, baseline_reference, compare_model
from harness.search.report import Front
from harness.search.request import SearchRequest
from harness.search.space import Point, Space
from harness.search.space_file import SpaceFile, read_space
from harness.search.store import DATABASE, Run, own_run, read_run
from harness.search.strategy import Goal, Novelty, Strategy
from harness.search.study import write_csv, write_study
from harness.search.trainers import Trainers, open_trainers
from harness.search.warm_start import warm_start
from harness.storage import file_digest, value_digest
from harness.tasks.options import TaskOptions
from harness.tasks.registry import get_stored_options, task_kind
from harness.tasks.task import Task
from harness.user_files import plain_key, suggest

DEFAULT_TRIALS = 100


def search(request: SearchRequest, progress: Progress) -> Front:
    started = time.monotonic()
    space_file = read_space(request.space)
    earlier = [read_run(folder) for folder in request.warm_start]
    with open_farm(request.device, farm_file=request.farm_file, progress=progress) as farm:
        _check_farm(request, farm)
        # With neither data nor a board, the point is to see the tool work.
        is_quick = request.data is None and farm.is_local
        kind = task_kind(space_file.task)
        task = kind.open_task(
            request.data,
            _get_task_options(request),
            progress,
            quick=is_quick,
            sources=space_file.sources,
        )
        space = space_file.checked_for(task)
        check_names = space_file.get_check_names(task)
        info = _describe(request, task, space_file, farm)
        with own_run(Path(request.out or _default_folder(info)), info) as run:
            _check_trials(run, space)
            trials, timeout_s = request.trials or DEFAULT_TRIALS, request.timeout_s
            if is_quick and request.trials is None and timeout_s is None:
                trials, timeout_s = kind.FACTS.quick_trials, kind.FACTS.quick_timeout_s
            pace = Pace(trials, timeout_s, run.info.elapsed_s, started)
            try:
                _Search(request, run, task, space, check_names, farm, pace, progress).finish(
                    earlier
                )
            except KeyboardInterrupt:
                return _leave_copies(Front(read_run(run.folder), info.budget, True), space)
            return _leave_copies(Front(run, info.budget), space)


@dataclass(frozen=True)
class _Search:
    request: SearchRequest
    run: Run
    task: Task
    space: Space
    check_names: list[str]
    farm: Farm
    pace: Pace
    progress: Progress

    def finish(self, earlier: list[Run]) -> None:
        info, pace = self.run.info, self.pace
        self._add_references()
        tolerance = self.request.parity_tolerance
        verifier = Verifier(self.run, self.task, self.farm, tolerance, self.progress)
        limits = (
            f"{info.budget}, {pace.max_trials} trials, {pace.timeout_s} s, parity {tolerance}, "
            f"checks {self.check_names}, space {value_digest(sorted(self.space.variants))}"
        )
        if verifier.restore_models(Guided.rungs if info.sampler == "guided" else (1.0,)):
            info.finished_under = None
        if info.finished_under == limits:
            self.progress.say(f"{self.run.folder} is finished. Raise --trials to search on.")
            return
        info.finished_under = None
        verifier.review_faults()
        strategy = self._strategy(earlier)
        self.farm.check_power_source(trial.measurement for trial in self.run.trials)
        if typical := self._typical_point():
            self.task.prepare(typical.params, self.progress)
        with open_trainers(self.task, self.request.workers, self.request.ray_address) as trainers:
            self._announce(strategy, trainers)
            loop = SearchLoop(
                self.run, self.task, strategy, self.farm, trainers, pace, self.progress
            )
            try:
                while True:
                    loop.search()
                    verifier.check_robustness(self.check_names)
                    if verifier.verify_front() and verifier.score_on_test():
                        break
            except DeviceFault:
                info.devices = self.farm.states()
                self.run.save()
                raise
            except BrokenProcessPool:
                raise DeviceFault(
                    "A training process died, perhaps out of memory. Lower --workers and resume."
                ) from None
        info.finished_under = None if verifier.deferred else limits
        info.elapsed_s = pace.elapsed_s
        self.run.save()

    def _add_references(self) -> None:
        info = self.run.info
        for onnx in map(Path, self.request.compare):
            if file_digest(onnx) not in [model.digest for model in info.compared]:
                self.progress.update(f"Measuring and scoring {onnx.name}")
                options = self.request.options
                info.compared.append(
                    compare_model(onnx, self.task, options, self.farm, self.progress)
                )
        if info.baseline is None or info.baseline.digest != BASELINE_VERSION:
            self.progress.update("Scoring the non-learned baseline")
            info.baseline = baseline_reference(self.task, info.metric)
        self.run.save()

    def _strategy(self, earlier: list[Run]) -> Strategy:
        info = self.run.info
        assert info.baseline is not None
        goal = Goal(info.budget.budget_ms, floor=info.baseline.val.values[info.metric])
        warm = warm_start(self.run, self.space, earlier, self.progress)
        if info.sampler == "guided":
            return Guided(self.space, goal, info.seed, warm)
        if info.sampler == "grid":
            return Grid(self.space)
        return Plain(self.space, goal, info.sampler, info.seed, len(self.run.trials))

    def _announce(self, strategy: Strategy, trainers: Trainers) -> None:
        info, pace, farm, done = self.run.info, self.pace, self.farm, len(self.run.trials)
        pace.guess(
            self._typical_training_s(),
            farm.typical_measurement_s / len(farm.names),
            strategy.rungs[0],
            trainers.slots,
            overlaps=not farm.shares_this_machine,
        )
        trials = min(pace.max_trials, self.space.size)
        closing_s = (1 + 2 / trainers.slots) * pace.guessed_training_s
        guess_s = max(0, trials - done) * pace.guessed_trial_s + closing_s
        guess_s = max(10, min(guess_s, pace.allowed_s))
        self.progress.say(
            f"{'Resuming' if done else 'Searching'} in {self.run.folder}: up to {trials} "
            f"candidates from the space '{info.space}', within {info.budget}.\n"
            f"Data: {info.data.label}.\n"
            f"Measuring on {', '.join(farm.names)}: {farm.setup.label}.\n"
            f"Training on {trainers.label}.\n"
            f"This should take about {_roughly(guess_s)}. Ctrl-C stops; the same command resumes."
        )

    def _typical_point(self) -> Point | None:
        starts = self.space.starts
        middle = starts[len(starts) // 2] if starts else None
        return middle or Novelty(self.space).any_new(np.random.default_rng(0))

    def _typical_training_s(self) -> float:
        point = self._typical_point()
        try:
            return self.task.estimate_training_s(point.params) if point else 0
        except ModelFault:
            return 0


def _get_task_options(request: SearchRequest) -> TaskOptions:
    """A run that was started in format 1 keeps its scaling and its splits."""
    if request.out and Path(request.out, DATABASE).is_file():
        run = read_run(request.out)
        if run.trials and run.info.data.split_method == "name":
            stored = get_stored_options(run.info.data, run.info.input_shape[-1])
            return replace(request.options, stored=replace(stored, check_scenes=False))
    return request.options


def _check_farm(request: SearchRequest, farm: Farm) -> None:
    names = ", ".join(farm.names)
    if request.data is None and not (request.demo or farm.is_local):
        raise InputError(f"{names}: no data to search on. Give --data DIR, or --demo to simulate.")
    if request.budget.max_watts is not None:
        farm.require_power()


def _check_trials(run: Run, space: Space) -> None:
    """A run's summary of its space cannot show a variant that has no parameter of its own."""
    for trial in run.trials:
        if not space.has_keys_of(Point(trial.variant, trial.params)):
            raise InputError(
                f"{run.folder}: its variant '{trial.variant}' is not in this space as it was. "
                "Use the old space to resume it, or another --out."
            )


def _describe(request: SearchRequest, task: Task, space_file: SpaceFile, farm: Farm) -> RunInfo:
    metric = plain_key(request.metric or next(iter(task.metrics)))
    if metric not in task.metrics:
        hint = suggest(metric, [name.replace("_", "-") for name in task.metrics])
        raise InputError(f"--metric: '{request.metric}' is unknown for this task and data. {hint}")
    return RunInfo(
        task=task.name,
        data=task.data,
        space=space_file.path.stem,
        space_summary=space_file.summary,
        setup=farm.setup,
        input_shape=task.input_shape,
        metric=metric,
        metric_names=dict(task.metrics),
        effort=task.effort.model_dump(),
        sampler=request.sampler or space_file.sampler,
        seed=request.seed,
        budget=request.budget,
    )


def _default_folder(info: RunInfo) -> Path:
    """Named by the settings, so that the same command finds its run again."""
    incidental = {"data": {"source", "location", "splits"}, "budget": {"max_memory_mb"}}
    settings = info.model_dump(mode="json", exclude=incidental)
    return RESULTS_DIR / f"{Path(info.data.source).resolve().stem}-{value_digest(settings)[:6]}"


def _leave_copies(front: Front, space: Space) -> Front:
    write_csv(front)
    write_study(front, space)
    return front


def _roughly(seconds: float) -> str:
    return str(format_timespan(round(seconds / 60) * 60 or round(seconds), max_units=2))
