"""The self-test's steps. Unlike the farm, it repeats no failed build, so each is reported."""

import getpass
import socket
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from harness.errors import HarnessError, InputError
from harness.experiments.selftest import checks
from harness.experiments.selftest.archive import Redactor, write_archive
from harness.experiments.selftest.checks import Check, SelftestReport, make_check
from harness.experiments.selftest.models import FAMILY_CONFIGS, make_sample_model
from harness.farm.board import Board
from harness.farm.faults import LinkLost
from harness.farm.records import Findings, Measurement, Problem, Setup
from harness.farm.reference import reference_graph
from harness.farm.registry import DeviceEntry, Registry, parse_address, read_registry
from harness.farm.runtime import Order
from harness.farm.transcript import RecordingLink, TranscriptEntry
from harness.locations import RESULTS_DIR
from harness.progress import SILENT, Progress
from harness.storage import atomic_path

FIRST_REFERENCE, LAST_REFERENCE = "reference-first", "reference-last"
STEP_COUNT = len(FAMILY_CONFIGS) + 4


def run_selftest(
    device: str,
    *,
    out: Path | None = None,
    farm_file: Path | None = None,
    progress: Progress = SILENT,
) -> tuple[SelftestReport, Path]:
    """Check one device, and write the raw output of its tools to the ZIP archive `out`.

    Returns:
        The report and the archive's path. A failed check is in the report, and raises nothing.

    Raises:
        HarnessError: If `device` is not one reachable device, or `out` is a directory.
    """
    registry = read_registry(farm_file)
    entries = registry.select(device)
    if len(entries) > 1:
        raise InputError(f"{device}: is a tag of {', '.join(entries)}. Name one of them.")
    ((name, entry),) = entries.items()
    path = out or RESULTS_DIR / f"selftest-{datetime.now(UTC):%Y%m%d-%H%M%S}.zip"
    if path.is_dir():
        raise InputError(f"{path}: is a directory. Pass --out a file name such as selftest.zip.")
    with atomic_path(path) as temporary_path:
        # An unwritable path must fail now, and not after the builds.
        temporary_path.touch()
        selftest = _Selftest(name, entry, registry, progress)
        with closing(selftest.board):
            redactor = _create_redactor(selftest.board)
            report = selftest.run_steps()
        write_archive(temporary_path, report, selftest.transcript, redactor)
    return report, path


class _Selftest:
    def __init__(
        self, name: str, entry: DeviceEntry, registry: Registry, progress: Progress
    ) -> None:
        self._progress, self._agreement = progress, registry.settings.agreement
        self._restore_problems: list[Problem] = []
        self._setup: Setup | None = None
        self._findings: Findings | None = None
        self._checks: list[Check] = []
        self._measurements: dict[str, Measurement] = {}
        self._step_count = 0
        self.transcript: list[tuple[str, TranscriptEntry]] = []
        self.board = Board(
            name,
            entry,
            registry,
            on_restore_failure=self._restore_problems.append,
            link_type=RecordingLink,
        )

    def run_steps(self) -> SelftestReport:
        # The step that lost the connection has recorded that as its failure.
        with suppress(LinkLost):
            if (original_state := self._check_device()) is not None:
                self._check_reference()
                for family in FAMILY_CONFIGS:
                    self._check_family(family)
                self._check_repeatability()
                self._check_restore(original_state)
        return SelftestReport(
            setup=self._setup,
            found=self._findings,
            checks=tuple(self._checks),
            measurements=self._measurements,
        )

    @contextmanager
    def _run_step(self, step: str, check_name: str) -> Iterator[None]:
        """Record an expected error as a failure of `check_name`, and collect the raw output."""
        self._progress.update(f"Checking {check_name}", self._step_count / STEP_COUNT)
        self._step_count += 1
        link = self.board.link
        assert isinstance(link, RecordingLink)
        # This also drops what was read to identify the device, before the first step.
        link.transcript.clear()
        try:
            yield
        except HarnessError as error:
            detail = str(error).removeprefix(f"{self.board.name}: ")
            self._checks.append(make_check(check_name, False, detail))
            if isinstance(error, LinkLost):
                raise
        finally:
            self.transcript += [(step, entry) for entry in link.transcript]

    def _check_device(self) -> dict[str, str] | None:
        """Take the lease. Return the device's state, or None if it cannot measure."""
        board, name = self.board, "device"
        with self._run_step("device", name):
            board.wait_for_lease(self._progress.say, lambda: True)
            self._setup = board.setup
            self._findings, problems = board.survey()
            problems = [*problems, *self._restore_problems]
            self._restore_problems.clear()
            state = board.runtime.read_state()
            can_measure = not any(problem.blocking for problem in problems)
            detail = " ".join(map(str, problems)) or "ready to measure"
            self._checks.append(make_check(name, can_measure, detail))
            return state if can_measure else None
        return None

    def _check_reference(self) -> None:
        name = "build reference"
        with self._run_step(FIRST_REFERENCE, name):
            measurement = self._measure_reference(FIRST_REFERENCE)
            self._checks += [
                checks.check_build(name, measurement),
                checks.check_power("loaded against idle power", measurement),
                checks.check_readings("sensors and profiler", measurement),
            ]

    def _check_repeatability(self) -> None:
        name = "latency repeatability"
        if not (first := self._measurements.get(FIRST_REFERENCE)):
            self._checks.append(Check(name=name, result="skip", detail="the first build failed"))
            return
        with self._run_step(LAST_REFERENCE, name):
            last = self._measure_reference(LAST_REFERENCE)
            self._checks.append(checks.check_repeatability(name, first, last, self._agreement))

    def _measure_reference(self, step: str) -> Measurement:
        self._measurements[step] = self.board.measure(Order(reference_graph())).measurement
        return self._measurements[step]

    def _check_family(self, family: str) -> None:
        name, setup = f"build {family}", self.board.setup
        with self._run_step(family, name):
            model = make_sample_model(family, setup.opset)
            reading = self.board.measure(Order(model.graph, model.graph.batches(model.inputs)))
            assert reading.outputs is not None
            self._measurements[family] = reading.measurement
            parity_name = f"{setup.precision} parity {family}"
            self._checks += [
                checks.check_build(name, reading.measurement),
                checks.check_parity(parity_name, reading.outputs, model.expected_outputs),
            ]

    def _check_restore(self, original_state: dict[str, str]) -> None:
        board, name = self.board, "mode and clocks restored"
        with self._run_step("restore", name):
            board.release_lease()
            with board.releasing():
                board.wait_for_lease(self._progress.say, lambda: True)
                state = board.runtime.read_state()
            failures = list(dict.fromkeys(map(str, self._restore_problems)))
            self._checks.append(checks.check_restored(name, original_state, state, failures))


def _create_redactor(board: Board) -> Redactor:
    address = parse_address(board.entry.host)
    host_names = [board.name, address.host, socket.gethostname()]
    host_names += [text.strip() for text in board.link.read("/proc/sys/kernel/hostname").values()]
    # These are the names that the SSH configuration resolved, as `host` or `[host]:port`.
    host_names += [key.lstrip("[").partition("]")[0] for key in board.host_keys]
    user_names = [board.link.host.user, address.user or ""]
    # A container's user may have no name.
    with suppress(KeyError, OSError):
        user_names.append(getpass.getuser())
    return Redactor(host_names, user_names)
