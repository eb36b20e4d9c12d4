"""The thread that keeps one board working, and decides whose fault a failure is."""

import threading
import time
from contextlib import suppress
from dataclasses import dataclass

from harness.errors import DeviceFault, HarnessError, InputError, ModelFault
from harness.farm.agreement import Agreement
from harness.farm.board import Board
from harness.farm.cache import ResultCache
from harness.farm.faults import LinkLost, UnclearFault, log_of, save_log, with_log
from harness.farm.jobs import Job, JobQueue
from harness.farm.link import RESTORE_WAIT_S
from harness.farm.records import Problem, Reading, Setup
from harness.farm.reference import reference_graph
from harness.farm.registry import DeviceEntry, Registry
from harness.farm.runtime import Order
from harness.progress import Progress

FAULTS_IN_A_ROW = 3
LOST_LINKS_IN_A_ROW = 10
UNCLEAR_FAULTS_PER_MODEL = 2
LOST_LINKS_PER_MODEL = 3
JOBS_BETWEEN_REFERENCES = 25
LONGEST_RETRY_PAUSE_S = 30
MIN_PATIENCE_S = 10


@dataclass(frozen=True)
class Crew:
    """What the workers of one farm share."""

    registry: Registry
    setup: Setup
    jobs: JobQueue
    cache: ResultCache
    agreement: Agreement | None
    measures_power: bool
    power_source: str | None
    progress: Progress


class Worker(threading.Thread):
    def __init__(self, name: str, entry: DeviceEntry, board: Board | None, crew: Crew) -> None:
        super().__init__(name=name, daemon=True)
        self._entry, self._board, self._crew = entry, board, crew
        self._faults = 0
        self._jobs_until_reference = 0
        self._is_between_jobs = False
        if board:
            crew.jobs.mark_ready(name)

    def hang_up(self) -> bool:
        """Whether there is a board to wait for."""
        # The agent would restore the board after a hang-up too, but could not report a failure.
        if self._is_between_jobs:
            self.join(RESTORE_WAIT_S)
        if board := self._board:
            board.hang_up()
        return board is not None

    def run(self) -> None:
        jobs = self._crew.jobs
        try:
            while not jobs.closed.is_set() and self._connect():
                try:
                    self._serve()
                except DeviceFault as fault:
                    self._recover_from(fault)
        except Exception as error:
            expected = isinstance(error, HarnessError)
            self._set_aside(str(error) if expected else f"{self.name}: {error!r}.")
        finally:
            self._disconnect()

    def _serve(self) -> None:
        board, jobs = self._board, self._crew.jobs
        assert board
        if not jobs.wait_for_work(self.name, LONGEST_RETRY_PAUSE_S):
            return
        # The lease comes before the job, so that no job waits behind a board in other hands.
        with board.releasing():
            if not board.wait_for_lease(self._say, lambda: jobs.wait_for_work(self.name, 0)):
                return
            # Keeping the lease from job to job saves restoring and setting the mode each time.
            while True:
                self._is_between_jobs = False
                self._check_fitness(board)
                if job := jobs.claim(self.name):
                    self._attempt(board, job)
                if not jobs.wait_for_work(self.name, 0) or board.is_awaited():
                    return

    def _check_fitness(self, board: Board) -> None:
        crew = self._crew
        if changes := crew.setup.differences(board.setup):
            raise InputError(
                f"{self.name}: its set-up differs from the farm's ({'; '.join(changes)}). "
                "Register it again with `fireharness device add`."
            )
        found, problems = board.survey()
        if blocking := [str(problem) for problem in problems if problem.blocking]:
            raise InputError(f"{self.name}: {' '.join(blocking)}")
        if crew.measures_power and not found.power_source:
            raise InputError(
                f"{self.name}: gives no power readings, as the farm does. "
                "Run `fireharness device check`."
            )
        if len({crew.power_source, found.power_source} - {None}) > 1:
            raise InputError(
                f"{self.name}: reads power from {found.power_source}, and this run's readings are "
                f"from {crew.power_source}. Run `fireharness device add` again with "
                f"--power-source {crew.power_source}."
            )
        if crew.agreement and self._jobs_until_reference <= 0:
            start = time.monotonic()
            latency_ms = self._measure_reference(board)
            patience_s = MIN_PATIENCE_S + time.monotonic() - start
            crew.agreement.check(self.name, latency_ms, patience_s)
            self._jobs_until_reference = JOBS_BETWEEN_REFERENCES

    def _measure_reference(self, board: Board) -> float:
        try:
            return board.measure(Order(reference_graph())).measurement.latency_ms
        except (ModelFault, UnclearFault) as fault:
            cause = f"{fault}{save_log(fault)}"
            raise DeviceFault(f"{self.name}: fails on the reference model too. {cause}") from None

    def _attempt(self, board: Board, job: Job) -> None:
        self._jobs_until_reference -= 1
        try:
            reading = self._measure(board, job)
        except ModelFault as fault:
            self._is_between_jobs = True
            job.future.set_exception(ModelFault(f"{fault}{save_log(fault, job.log_dir)}"))
        except HarnessError as fault:
            fault.args = (f"{fault}{save_log(fault, job.log_dir)}",)
            job.failed_on.add(self.name)
            self._crew.jobs.put(job)
            if not isinstance(fault, UnclearFault):
                raise
            self._say(f"{fault} Trying {job.order.graph.name} again.")
        except Exception as error:
            job.future.set_exception(error)
        else:
            self._faults, self._is_between_jobs = 0, True
            job.future.set_result(reading)

    def _measure(self, board: Board, job: Job) -> Reading:
        # A build can freeze a board, and would then stop the search each time that it resumed.
        if is_suspect := job.lost_links >= LOST_LINKS_PER_MODEL:
            self._measure_reference(board)
        try:
            reading = board.measure(job.order)
        except UnclearFault as fault:
            raise self._blame(board, job, fault) from None
        except LinkLost:
            job.lost_links += 1
            if is_suspect:
                raise ModelFault(
                    f"{job.order.graph.name}: a board that runs other models went down "
                    f"{job.lost_links} times with it. Try a smaller model or batch."
                ) from None
            raise
        # A cache that cannot be written must not cost a finished measurement.
        with suppress(OSError):
            self._crew.cache.store(job.order.graph, reading.measurement)
        return reading

    def _blame(self, board: Board, job: Job, fault: UnclearFault) -> HarnessError:
        """It counts against the model only if the board then runs the reference model."""
        try:
            self._measure_reference(board)
        except DeviceFault as board_fault:
            return with_log(board_fault, log_of(fault))
        job.unclear_faults += 1
        if job.unclear_faults < UNCLEAR_FAULTS_PER_MODEL:
            return fault
        message = f"{job.order.graph.name}: failed twice where other models run. {fault}"
        return with_log(ModelFault(message), log_of(fault))

    def _recover_from(self, fault: DeviceFault) -> None:
        if self._crew.jobs.closed.is_set():
            return
        self._faults += 1
        self._is_between_jobs = False
        self._jobs_until_reference = 0
        if self._faults >= (
            LOST_LINKS_IN_A_ROW if isinstance(fault, LinkLost) else FAULTS_IN_A_ROW
        ):
            raise fault
        self._say(f"{fault} Its work is moved or tried again.")
        self._crew.jobs.mark_recovering(self.name)
        self._disconnect()

    def _connect(self) -> bool:
        """Tries for as long as the farm is open, since a board that returns must be restored."""
        crew = self._crew
        if self._board and not self._board.link.is_up:
            self._disconnect()
        give_up_at = time.monotonic() + crew.registry.settings.reconnect_s
        pause_s = 0.25
        while self._board is None:
            try:
                self._board = Board(
                    self.name, self._entry, crew.registry, on_restore_failure=self._report_problem
                )
                # Taking the lease restores what a reboot or a killed agent left changed.
                with self._board.releasing():
                    self._board.take_lease(0)
            except LinkLost as fault:
                self._disconnect()
                crew.jobs.mark_recovering(self.name)
                self._excuse()
                left_s = give_up_at - time.monotonic()
                if left_s <= 0:
                    self._set_aside(str(fault))
                if crew.jobs.closed.wait(min(pause_s, left_s) if left_s > 0 else pause_s):
                    return False
                pause_s = min(1.5 * pause_s, LONGEST_RETRY_PAUSE_S)
        crew.jobs.mark_ready(self.name)
        return not crew.jobs.closed.is_set()

    def _disconnect(self) -> None:
        if self._board:
            self._board.close()
        self._board = None

    def _set_aside(self, reason: str) -> None:
        self._excuse()
        if self._crew.jobs.set_aside(self.name, reason):
            self._say(f"Set aside {reason}")

    def _excuse(self) -> None:
        if self._crew.agreement:
            self._crew.agreement.excuse(self.name)

    def _report_problem(self, problem: Problem) -> None:
        self._crew.progress.say(f"{self.name}: {problem}")

    def _say(self, text: str) -> None:
        if not self._crew.jobs.closed.is_set():
            self._crew.progress.say(text)
