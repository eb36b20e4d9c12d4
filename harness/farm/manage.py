"""Adding, listing, checking and removing devices."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Literal

from harness.errors import HarnessError, InputError
from harness.farm.board import CONNECT_TIMEOUT_S, Board, ConfirmKey
from harness.farm.faults import LinkLost
from harness.farm.records import Findings, PowerSourceName, Problem, Record, RuntimeName, Setup
from harness.farm.registry import (
    DeviceEntry,
    Registry,
    check_entry,
    delete_device,
    read_registry,
    store_device,
)
from harness.progress import SILENT
from harness.user_files import suggest

LIST_TIMEOUT_S = 2


class DeviceReport(Record):
    name: str
    host: str
    tags: tuple[str, ...]
    state: Literal["up", "busy", "drifted", "down", "faulty"]
    setup: Setup | None
    """As found; as registered, where the device could not be asked."""
    found: Findings | None
    problems: tuple[Problem, ...] = ()

    @property
    def can_measure(self) -> bool:
        return not any(problem.blocking for problem in self.problems)


def add_device(
    name: str,
    host: str,
    *,
    identity: Path | None = None,
    runtime: RuntimeName = "tensorrt",
    python: str = "python3",
    power_mode: str | None = None,
    power_source: PowerSourceName | None = None,
    threads: int | None = None,
    tags: Sequence[str] = (),
    confirm_key: ConfirmKey | None = None,
    farm_file: Path | None = None,
    say: Callable[[str], None] = SILENT.say,
) -> DeviceReport:
    """Register a device, or register it again after an upgrade.

    `confirm_key` is given a host and the fingerprint of its unknown key; without it, such a key is
    refused. A device with problems is stored all the same, and the report lists them.
    Without `power_source`, power is read from tegrastats, or from jtop where that shows no rails.
    """
    registry = read_registry(farm_file, may_be_new=True)
    if (earlier := registry.devices.get(name)) and earlier.host != host:
        raise InputError(
            f"{name}: is already {earlier.host}. Remove it first, or rename this one."
        )
    if runtime == "onnxruntime" and (power_mode or power_source):
        option = "--power-mode" if power_mode else "--power-source"
        raise InputError(f"{name}: {option} is for TensorRT devices. Leave it out.")
    values = {
        "host": host,
        "identity": identity and _portable(identity),
        "runtime": runtime,
        "python": python,
        "power_mode": power_mode,
        "power_source": power_source,
        "threads": threads,
        "tags": tags,
        "host_keys": earlier.host_keys if earlier else {},
    }
    entry = check_entry(name, values, name)
    problems: list[Problem] = []
    board = Board(
        name, entry, registry, confirm_key=confirm_key, on_restore_failure=problems.append
    )
    with closing(board), board.releasing():
        board.wait_for_lease(say, lambda: True)
        found, survey_problems = board.survey()
        problems += survey_problems
        update = {"host_keys": board.host_keys, "setup": board.setup, "found": found}
    entry = entry.model_copy(update=update)
    store_device(registry.path, name, entry)
    return _as_registered(name, entry).model_copy(update={"problems": tuple(problems)})


def list_devices(
    device: str | None = None, *, farm_file: Path | None = None
) -> list[DeviceReport]:
    """A quick look at each registered device, or at those with a name or tag."""
    registry = read_registry(farm_file)
    return _visit_all(registry, device, thorough=False) if device or registry.devices else []


def check_devices(
    device: str | None = None, *, farm_file: Path | None = None
) -> list[DeviceReport]:
    """As `list_devices`, and also tries sudo, the rails, the disk, the memory and the heat."""
    return _visit_all(read_registry(farm_file), device, thorough=True)


def remove_device(name: str, *, farm_file: Path | None = None) -> None:
    registry = read_registry(farm_file)
    if name not in registry.devices:
        hint = suggest(name, registry.devices) if registry.devices else "It lists no device."
        raise InputError(f"{name}: no device of that name in {registry.path}. {hint}")
    delete_device(registry.path, name)


def _portable(key: Path) -> str:
    """So that a committed farm file suits a colleague with a key of the same name."""
    key = key.expanduser().absolute()
    return f"~/{key.relative_to(Path.home())}" if key.is_relative_to(Path.home()) else str(key)


def _as_registered(name: str, entry: DeviceEntry) -> DeviceReport:
    return DeviceReport(
        name=name,
        host=entry.host,
        tags=entry.tags,
        state="up",
        setup=entry.setup,
        found=entry.found,
    )


def _visit_all(registry: Registry, device: str | None, *, thorough: bool) -> list[DeviceReport]:
    entries = registry.select(device)
    with ThreadPoolExecutor(len(entries)) as threads:
        return list(threads.map(partial(_visit, registry, thorough), entries, entries.values()))


def _visit(registry: Registry, thorough: bool, name: str, entry: DeviceEntry) -> DeviceReport:
    timeout_s = CONNECT_TIMEOUT_S if thorough else LIST_TIMEOUT_S
    restore_problems: list[Problem] = []
    try:
        board = Board(
            name, entry, registry, timeout_s=timeout_s, on_restore_failure=restore_problems.append
        )
        with closing(board), board.releasing():
            update = _inspect(board, thorough)
    except HarnessError as error:
        cause, _, fix = str(error).removeprefix(f"{name}: ").partition(". ")
        state = "down" if isinstance(error, LinkLost) else "faulty"
        update = {"state": state, "problems": (Problem(cause=f"{cause}.", fix=fix),)}
    report = _as_registered(name, entry).model_copy(update=update)
    return report.model_copy(update={"problems": (*report.problems, *restore_problems)})


def _inspect(board: Board, thorough: bool) -> dict[str, object]:
    # Another command that is only looking, as this one is, lets go within a moment.
    if holder := board.take_lease(0.3):
        busy = Problem(
            cause=f"It is in use by {holder}.", fix="New work waits its turn.", blocking=False
        )
        return {"state": "busy", "problems": (busy,)}
    update: dict[str, object] = {"setup": board.setup}
    problems: list[Problem] = []
    if thorough:
        update["found"], problems = board.survey()
    if board.entry.setup and (changes := board.entry.setup.differences(board.setup)):
        cause = f"It has changed since it was registered: {'; '.join(changes)}."
        fix = "If that was meant, run the same `fireharness device add` again."
        update["state"] = "drifted"
        problems = [Problem(cause=cause, fix=fix), *problems]
    return update | {"problems": tuple(problems)}
