"""Keeps boards and trainers busy with what the strategy asks for, and stores each result."""

import time
from collections import Counter
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, field, replace
from typing import Any

from harness.errors import ModelFault
from harness.farm import Farm, Reading
from harness.progress import Progress
from harness.search.budget import Budget
from harness.search.pace import Pace
from harness.search.records import Trial
from harness.search.space import Point
from harness.search.store import Run
from harness.search.strategy import Candidate, Strategy
from harness.search.trainers import Trainers
from harness.tasks.task import Task, Trained, TrainingJob

UNTRAINED_FILE = "untrained.onnx"
TICK_S = 0.5
MAX_TIMING_ATTEMPTS = 3


def as_candidate(trial: Trial, budget: Budget, metric: str) -> Candidate:
    measured = trial.measurement
    return Candidate(
        Point(trial.variant, trial.params),
        latency_ms=measured.latency_ms if measured else None,
        loads=tuple(use.load for use in budget.uses(measured)) if measured else (),
        short_score=trial.short.val.values[metric] if trial.short else None,
        full_score=trial.full.val.values[metric] if trial.full else None,
        short_s=trial.short.train_s if trial.short else None,
        failed=trial.fault is not None,
    )


@dataclass
class SearchLoop:
    run: Run
    task: Task
    strategy: Strategy
    farm: Farm
    trainers: Trainers
    pace: Pace
    progress: Progress
    _candidates: list[Candidate] = field(default_factory=list)
    _unmeasured: list[Trial] = field(default_factory=list)
    _measuring: dict[Future[Reading], Trial] = field(default_factory=dict)
    _training: dict[Future[Trained], tuple[Trial, int]] = field(default_factory=dict)
    _timing_attempts: Counter[int] = field(default_factory=Counter)
    _ran_out: bool = False
    _ticked_at: float = 0

    def search(self) -> None:
        info = self.run.info
        self._candidates = [as_candidate(t, info.budget, info.metric) for t in self.run.trials]
        self._unmeasured = [
            trial
            for trial in self.run.trials
            if trial.status(info.budget) == "proposed" or self._needs_new_timing(trial)
        ]
        while True:
            self._collect()
            # Again, since time set aside for trainings that the strategy declined is now free.
            if not (pending := self._start_work() or self._start_work()):
                return
            self._show(f"{len(self._measuring)} measuring, {len(self._training)} training")
            wait(pending, return_when=FIRST_COMPLETED)

    def _start_work(self) -> list[Future[Any]]:
        """Returns everything that is under way."""
        self._feed_boards()
        while len(self._training) < self.trainers.slots and self._start_training():
            pass
        return [*self._measuring, *self._training]

    def _feed_boards(self) -> None:
        """Where the device is this machine, nothing else of ours runs while it times."""
        alone = self.farm.shares_this_machine
        ahead = self.trainers.slots + (0 if alone else len(self.farm.names))
        while not (alone and any(one.in_training for one in self._candidates)):
            untried = sum(c.awaits_training and c.short_score is None for c in self._candidates)
            if len(self._measuring) + untried >= ahead or not (trial := self._next_trial()):
                return
            folder = self.run.trial_dir(trial)
            self._show(f"measuring trial {trial.number}")
            try:
                self.task.export_untrained(trial.params, folder / UNTRAINED_FILE, self.farm.opset)
            except ModelFault as fault:
                self._fail(trial, fault)
                continue
            self._measuring[self.farm.submit(folder / UNTRAINED_FILE, log_dir=folder)] = trial
            if alone:
                wait(self._measuring)
                self._collect_measurements()

    def _next_trial(self) -> Trial | None:
        if self._unmeasured:
            return self._unmeasured.pop(0)
        if self._is_closing():
            return None
        if (point := self.strategy.propose(self._candidates)) is None:
            self._ran_out = True
            return None
        number = len(self.run.trials)
        trial = Trial(number=number, variant=point.variant, params=dict(point.params))
        self.run.trials.append(trial)
        self._candidates.append(Candidate(point))
        self._store(trial)
        return trial

    def _start_training(self) -> bool:
        closing = self._is_closing() and not (self._measuring or self._unmeasured)
        picked = self.strategy.pick(self._affordable(), closing)
        if picked is None:
            return False
        trial, rung, rungs = self.run.trials[picked[0]], picked[1], self.strategy.rungs
        activity = f"training trial {trial.number} {'in full' if rungs[rung] == 1 else 'briefly'}"

        def on_step(fraction: float) -> None:
            if time.monotonic() - self._ticked_at > TICK_S:
                self._collect_measurements()
                self._feed_boards()
                self._show(f"{activity}, {fraction:.0%}")

        folder, seed = self.run.trial_dir(trial), self.run.info.seed
        job = TrainingJob(trial.params, folder, self.farm.opset, seed, rungs, rung)
        self._candidates[trial.number].in_training = True
        self._training[self.trainers.submit(job, on_step)] = trial, rung
        return True

    def _affordable(self) -> list[Candidate]:
        """Once there is an answer, what would overrun the time counts as failed for now."""
        if not any(one.fits and one.full_score is not None for one in self._candidates):
            return self._candidates
        too_long = self.pace.overrunning(self.run.trials)
        return [
            replace(one, failed=True) if one.awaits_training and overruns else one
            for one, overruns in zip(self._candidates, too_long, strict=True)
        ]

    def _collect(self) -> None:
        for future in [future for future in self._training if future.done()]:
            trial, rung = self._training.pop(future)
            try:
                trained = future.result()
            except ModelFault as fault:
                self._fail(trial, fault)
                continue
            if self.strategy.rungs[rung] < 1:
                trial.short = trained
            else:
                trial.full, trial.trained_at_s = trained, self.pace.elapsed_s
            self._store(trial)
            if trial.full and trial.measurement:
                info = self.run.info
                self.progress.say(
                    f"Trial {trial.number}: validation {info.metric_names[info.metric]} "
                    f"{trained.val.values[info.metric]:.3f} at "
                    f"{trial.measurement.latency_ms:.3g} ms"
                )
        self._collect_measurements()

    def _collect_measurements(self) -> None:
        for future in [future for future in self._measuring if future.done()]:
            trial = self._measuring.pop(future)
            try:
                trial.measurement = future.result().measurement
            except ModelFault as fault:
                self._fail(trial, fault)
                continue
            self._store(trial)
            (self.run.trial_dir(trial) / UNTRAINED_FILE).unlink()
            self._timing_attempts[trial.number] += 1
            if self._needs_new_timing(trial):
                self._unmeasured.append(trial)

    def _needs_new_timing(self, trial: Trial) -> bool:
        """Return True if only an unsteady timing puts an untrained trial over the budget."""
        measurement, budget_ms = trial.measurement, self.run.info.budget.budget_ms
        return (
            measurement is not None
            and not (measurement.steady or trial.fault or trial.full)
            and min(measurement.latency_samples_ms) <= budget_ms < measurement.latency_p95_ms
            and self._timing_attempts[trial.number] < MAX_TIMING_ATTEMPTS
        )

    def _fail(self, trial: Trial, fault: ModelFault) -> None:
        trial.fault = str(fault)
        self._store(trial)
        self.progress.say(f"Trial {trial.number} failed: {trial.fault.splitlines()[0]}")

    def _store(self, trial: Trial) -> None:
        info = self.run.info
        self._candidates[trial.number] = as_candidate(trial, info.budget, info.metric)
        info.elapsed_s, info.devices = self.pace.elapsed_s, self.farm.states()
        self.run.save(trial)

    def _tried(self) -> int:
        return sum(trial.adopted_from is None for trial in self.run.trials)

    def _is_closing(self) -> bool:
        """Closing may take less time than was set aside for it, and then the search goes on."""
        out_of_time = bool(self.run.trials) and self.pace.allowed_s < self._closing_s()
        return self._ran_out or out_of_time or self._tried() >= self.pace.max_trials

    def _closing_s(self) -> float:
        return self.pace.closing_s(self.run.trials, self.strategy.owed(self._affordable()))

    def _show(self, activity: str) -> None:
        self._ticked_at = time.monotonic()
        left_s = self.pace.left_s(self._tried(), self._closing_s())
        fraction = self.pace.elapsed_s / (self.pace.elapsed_s + left_s)
        self.progress.update(f"{self._tried()} tried; {activity}", fraction, left_s)
