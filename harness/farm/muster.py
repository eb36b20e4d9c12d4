"""Calling on the selected devices, and finding the one set-up that they have in common."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from threading import Event

from harness.errors import HarnessError, InputError
from harness.farm.board import Board
from harness.farm.faults import LinkLost
from harness.farm.jetson.profiles import read_profile
from harness.farm.records import Setup
from harness.farm.registry import DeviceEntry, Registry
from harness.progress import Progress


@dataclass
class Recruit:
    name: str
    entry: DeviceEntry
    setup: Setup | None
    """As found; as registered, if the device is down or busy."""
    power_source: str | None = None
    workspace_mib: int | None = None
    board: Board | None = None
    fault: HarnessError | None = None

    @property
    def may_work(self) -> bool:
        """Now, or once it is back."""
        return self.fault is None or isinstance(self.fault, LinkLost)

    def dismiss(self, fault: HarnessError | None = None) -> None:
        if self.board:
            self.board.close()
        self.board, self.fault = None, fault


def muster(
    entries: Mapping[str, DeviceEntry], registry: Registry, progress: Progress
) -> tuple[Setup, list[Recruit]]:
    recruits = [Recruit(name, entry, entry.setup) for name, entry in entries.items()]
    abandoned = Event()
    threads = ThreadPoolExecutor(len(recruits))
    try:
        calls = [threads.submit(_call, one, registry, progress, abandoned) for one in recruits]
        for call in calls:
            call.result()
        setup = _common_setup(recruits)
    except BaseException:
        abandoned.set()
        list(threads.map(Recruit.dismiss, recruits))
        raise
    finally:
        threads.shutdown(wait=False)
    for recruit in recruits:
        if recruit.fault:
            progress.say(f"Set aside {recruit.fault}")
    return setup, [recruit for recruit in recruits if recruit.may_work]


def get_common_power_source(recruits: list[Recruit]) -> str | None:
    """Raise InputError if the connected devices read their power from different tools."""
    sources = {
        recruit.name: recruit.power_source
        for recruit in recruits
        if recruit.board and recruit.power_source
    }
    if len(set(sources.values())) > 1:
        listed = ", ".join(f"{name} ({source})" for name, source in sources.items())
        raise InputError(
            f"These devices read power from different tools, which cannot be mixed: {listed}. "
            "Add them again with the same --power-source, or choose with --device NAME or TAG."
        )
    return next(iter(sources.values()), None)


def _call(recruit: Recruit, registry: Registry, progress: Progress, abandoned: Event) -> None:
    entry = recruit.entry
    try:
        board = recruit.board = Board(
            recruit.name,
            entry,
            registry,
            on_restore_failure=lambda problem: progress.say(f"{recruit.name}: {problem}"),
        )
        if entry.runtime == "tensorrt":
            recruit.workspace_mib = read_profile(board.link).workspace_mib
        with board.releasing():
            # Even asking for versions would disturb another search's timing.
            if board.take_lease(0) and entry.setup and entry.found:
                recruit.power_source = entry.found.power_source
            elif board.wait_for_lease(progress.say, lambda: not abandoned.is_set()):
                recruit.setup = board.setup
                found, problems = board.survey()
                recruit.power_source = found.power_source
                if blocking := [str(problem) for problem in problems if problem.blocking]:
                    raise InputError(f"{recruit.name}: {' '.join(blocking)}")
    except HarnessError as fault:
        recruit.dismiss(fault)
    if abandoned.is_set():
        recruit.dismiss()


def _common_setup(recruits: list[Recruit]) -> Setup:
    registered = {recruit.entry.setup for recruit in recruits}
    if len(registered) == 1 and (usual := recruits[0].entry.setup):
        _dismiss_drifted(recruits, usual)
    names_by_setup: dict[Setup, list[str]] = {}
    for recruit in recruits:
        setup = recruit.setup if recruit.board else recruit.entry.setup
        if setup and (recruit.board or len(registered) > 1):
            names_by_setup.setdefault(setup, []).append(recruit.name)
    if len(names_by_setup) > 1:
        listed = "; ".join(
            f"{', '.join(names)} ({setup.label})" for setup, names in names_by_setup.items()
        )
        raise InputError(
            f"These devices have {len(names_by_setup)} set-ups, whose numbers cannot be mixed: "
            f"{listed}. Choose one with --device NAME or --device TAG."
        )
    if not any(recruit.board for recruit in recruits):
        faults = [recruit.fault for recruit in recruits if recruit.fault]
        raise type(faults[0])(" ".join(map(str, faults)))
    return next(iter(names_by_setup))


def _dismiss_drifted(recruits: list[Recruit], usual: Setup) -> None:
    """While some boards are still as registered, those that changed stay out."""
    if any(recruit.board and recruit.setup == usual for recruit in recruits):
        for recruit in recruits:
            if recruit.board and recruit.setup and recruit.setup != usual:
                changes = "; ".join(usual.differences(recruit.setup))
                message = f"{recruit.name}: has drifted ({changes}). Register it again."
                recruit.dismiss(InputError(message))
