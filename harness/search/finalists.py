"""Verifying a front: robustness checks, timing and parity on the device, then test scores."""

from collections.abc import Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass, field

import onnx

from harness.errors import InputError, ModelFault
from harness.farm import Farm, Measurement, Reading
from harness.models.fp16 import repair_signed_log
from harness.models.inference import OnnxModel
from harness.progress import Progress, step_reporter
from harness.search.loop import MAX_TIMING_ATTEMPTS
from harness.search.model_files import load_trial_model
from harness.search.records import Trial
from harness.search.report import Front
from harness.search.store import Run
from harness.storage import atomic_path, file_digest
from harness.tasks.task import ENGINE_FILE, MODEL_FILE, Parity, Task, TrainingJob

# Training does not change a graph, so a median this many times the earlier one is a disturbance.
MAX_SLOWDOWN = 1.25


@dataclass
class Verifier:
    run: Run
    task: Task
    farm: Farm
    parity_tolerance: float
    progress: Progress
    # Trials whose timing stayed unstable. They remain unverified until the search is resumed.
    deferred: set[int] = field(default_factory=set)

    def restore_models(self, rungs: tuple[float, ...]) -> bool:
        """Rewrite damaged models and format 1 graphs that overflow FP16. Return True if any."""
        is_any_changed = False
        for trial in self._get_trained_trials():
            assert trial.full is not None
            directory = self.run.trial_dir(trial)
            try:
                model = load_trial_model(self.run, trial)
            except InputError:
                self.progress.say(f"Rewriting the damaged {directory / MODEL_FILE}.")
                seed, rung = self.run.info.seed, len(rungs) - 1
                job = TrainingJob(trial.params, directory, self.farm.opset, seed, rungs, rung)
                trained = self.task.train(job, step_reporter(self.progress, "Training"))
                trial.full = trained.model_copy(update={"train_s": trial.full.train_s})
                trial.test = None
            else:
                if trial.full.model_sha256 or not repair_signed_log(model):
                    continue
                with atomic_path(directory / MODEL_FILE) as temporary_path:
                    onnx.save(model, temporary_path)
                digest = file_digest(directory / MODEL_FILE)
                trial.full = trial.full.model_copy(update={"model_sha256": digest})
            trial.parity, trial.robustness, is_any_changed = None, {}, True
            self.run.save(trial)
        return is_any_changed

    def review_faults(self) -> None:
        """Apply the current parity tolerance, and retry trials that failed to be measured."""
        for trial in self._get_trained_trials():
            fault = self._get_parity_fault(trial.parity) if trial.parity else None
            if fault != trial.fault and not trial.failed_on_test:
                trial.fault = fault
                self.run.save(trial)

    def check_robustness(self, check_names: Sequence[str]) -> None:
        """Check every trained trial, since one that passes may replace a finalist that fails."""
        for trial in self._get_trained_trials():
            assert trial.full is not None
            if trial.fault or list(trial.robustness) == list(check_names):
                continue
            self.progress.update(f"Checking the robustness of trial {trial.number}")
            path = self.run.trial_dir(trial) / MODEL_FILE
            trial.robustness = {
                name: trial.robustness.get(name)
                or self.task.check_robustness(path, trial.full.val, name)
                for name in check_names
            }
            self.run.save(trial)

    def verify_front(self) -> bool:
        """Verify finalists, and the successors of any that fail. Return True if none failed."""
        budget, is_front_intact = self.run.info.budget, True
        while trials := self._get_unverified_trials():
            self.progress.update(f"Measuring {len(trials)} trained finalists")
            futures = list(map(self._submit, trials))
            if self.farm.shares_this_machine:
                wait(futures)
            for trial, future in zip(trials, futures, strict=True):
                try:
                    self._verify_trial(trial, future.result())
                except ModelFault as fault:
                    trial.fault = str(fault)
                self.run.save(trial)
                if trial.status(budget) != "trained":
                    is_front_intact = False
                    excess = budget.excess(trial.measurement) if trial.measurement else []
                    cause = trial.fault or excess[0]
                    self.progress.say(f"Trial {trial.number} leaves the front: {cause}")
        return is_front_intact

    def score_on_test(self) -> bool:
        """Last of all, so that the test split cannot steer. Return False if a model failed."""
        for trial in Front(self.run, self.run.info.budget).trials:
            if trial.full and trial.test is None:
                self.progress.update(f"Scoring trial {trial.number} on the test split")
                path = self.run.trial_dir(trial) / MODEL_FILE
                try:
                    trial.test = self.task.score(path, "test", trial.full.val)
                except ModelFault as fault:
                    trial.fault, trial.failed_on_test = str(fault), True
                    self.progress.say(f"Trial {trial.number} leaves the front: {fault}")
                self.run.save(trial)
                if trial.failed_on_test:
                    return False
        return True

    def _get_trained_trials(self) -> list[Trial]:
        return [trial for trial in self.run.trials if trial.full]

    def _get_unverified_trials(self) -> list[Trial]:
        budget = self.run.info.budget
        finalists = [trial for trial in Front(self.run, budget).trials if trial.parity is None]
        # These may have been measured on a busy device.
        too_slow = [
            trial
            for trial in self._get_trained_trials()
            if trial.parity and not (trial.fault or trial.is_timing_confirmed)
            if trial.measurement and trial.measurement.latency_p95_ms > budget.budget_ms
        ]
        return [trial for trial in finalists + too_slow if trial.number not in self.deferred]

    def _submit(self, trial: Trial) -> Future[Reading]:
        directory = self.run.trial_dir(trial)
        return self.farm.submit(
            directory / MODEL_FILE,
            fresh=True,
            inputs=self.task.parity_tiles.inputs,
            keep_engine=directory / ENGINE_FILE,
            log_dir=directory,
        )

    def _verify_trial(self, trial: Trial, reading: Reading) -> None:
        for _ in range(MAX_TIMING_ATTEMPTS - 1):
            if not _is_stable(reading.measurement, trial):
                reading = self._submit(trial).result()
        assert reading.outputs is not None
        tiles, path = self.task.parity_tiles, self.run.trial_dir(trial) / MODEL_FILE
        parity = tiles.compare(OnnxModel(path)(tiles.inputs), reading.outputs)
        trial.fault, measurement = self._get_parity_fault(parity), reading.measurement
        is_stable = _is_stable(measurement, trial)
        if (
            trial.fault
            or is_stable
            or measurement.latency_p95_ms <= self.run.info.budget.budget_ms
        ):
            trial.is_timing_confirmed = is_stable
            trial.measurement, trial.parity = measurement, parity
            engine = path.with_name(ENGINE_FILE)
            trial.engine_sha256 = file_digest(engine) if engine.exists() else None
            return
        self.deferred.add(trial.number)
        self.progress.say(
            f"{measurement.device}: the timing of trial {trial.number} was unstable in "
            f"{MAX_TIMING_ATTEMPTS} attempts (p95 {measurement.latency_p95_ms:.3g} ms), so it is "
            "not verified. Stop what else runs there, and run the same command again."
        )

    def _get_parity_fault(self, parity: Parity) -> str | None:
        precision = self.run.info.setup.precision
        if parity.ap_change is None:
            return f"gives NaN or infinity in {precision} on the device"
        if parity.ap_change < -self.parity_tolerance:
            return f"loses {-parity.ap_change:.3f} AP in {precision} on the device"
        return None


def _is_stable(measurement: Measurement, trial: Trial) -> bool:
    assert trial.measurement is not None
    is_consistent = measurement.latency_ms <= MAX_SLOWDOWN * trial.measurement.latency_ms
    return measurement.steady and is_consistent
