"""The farm file: which devices there are, and how to reach them."""

import os
import re
from collections.abc import Iterator, MutableMapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import tomlkit
from filelock import FileLock
from pydantic import ConfigDict, Field, field_validator

from harness.errors import InputError
from harness.farm.records import Findings, PowerSourceName, Record, RuntimeName, Setup
from harness.locations import cache_dir, config_dir
from harness.storage import refuse_newer_format, value_digest, write_text
from harness.user_files import plain_key, read_text, read_toml, suggest, validate

FORMAT = 1
LOCAL = "local"
_ADDRESS = re.compile(
    r"(?:(?P<user>\w[\w.@-]*)@)?(?:\[(?P<ipv6>[\w:.%-]+)\]|(?P<host>\w[\w.-]*))(?::(?P<port>\d+))?"
)


class Address(NamedTuple):
    user: str | None
    host: str
    port: int | None


def parse_address(text: str) -> Address:
    # As for `ssh`, an IPv6 address with no port needs no brackets.
    text = re.sub(r"(^|@)([\da-fA-F]*:[\da-fA-F]*:[^@\[\]]*)$", r"\1[\2]", text.strip())
    found = _ADDRESS.fullmatch(text.removeprefix("ssh://"))
    port = int(found["port"]) if found and found["port"] else None
    if not found or (port is not None and not 0 < port < 65536):
        raise ValueError("write it as [USER@]HOST[:PORT], such as nvidia@192.168.55.1")
    return Address(found["user"], found["ipv6"] or found["host"], port)


class _Table(Record):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Settings(_Table):
    agreement: float = Field(default=0.05, gt=0, lt=1)
    build_timeout_s: float = Field(default=3600, gt=0)
    run_timeout_s: float = Field(default=600, gt=0)
    link_timeout_s: float = Field(default=60, gt=0)
    reconnect_s: float = Field(default=180, ge=0)
    cool_down_s: float = Field(default=60, ge=0)


class DeviceEntry(_Table):
    host: str
    identity: str | None = None
    runtime: RuntimeName = "tensorrt"
    python: str = "python3"
    power_mode: str | None = None
    power_source: PowerSourceName | None = None
    threads: int | None = Field(default=None, gt=0)
    tags: tuple[str, ...] = ()
    host_keys: dict[str, str] = Field(default_factory=dict)
    setup: Setup | None = None
    found: Findings | None = None

    @field_validator("host")
    @classmethod
    def _is_address(cls, host: str) -> str:
        parse_address(host)
        return host

    @field_validator("runtime", "power_source", mode="before")
    @classmethod
    def _any_case(cls, choice: object) -> object:
        return choice.lower() if isinstance(choice, str) else choice

    @field_validator("tags", mode="before")
    @classmethod
    def _one_or_many(cls, tags: object) -> object:
        return (tags,) if isinstance(tags, str) else tags


class _Layout(_Table):
    format: int = FORMAT
    settings: dict[str, Any] = Field(default_factory=dict)
    devices: dict[str, dict[str, Any]] = Field(default_factory=dict)


LOCAL_ENTRY = DeviceEntry(host="localhost", runtime="onnxruntime")


@dataclass(frozen=True)
class Registry:
    path: Path
    settings: Settings
    devices: dict[str, DeviceEntry]

    def select(self, device: str | None) -> dict[str, DeviceEntry]:
        """The devices that a name or tag stands for; with neither, all of them."""
        if device == LOCAL or (device is None and not self.devices):
            return {LOCAL: LOCAL_ENTRY}
        if device is None:
            return self.devices
        if device in self.devices:
            return {device: self.devices[device]}
        tagged = {name: entry for name, entry in self.devices.items() if device in entry.tags}
        if not tagged:
            tags = {tag for entry in self.devices.values() for tag in entry.tags}
            raise InputError(
                f"{device}: no device or tag of that name in {self.path}. "
                f"{suggest(device, {LOCAL, *self.devices, *tags})} "
                "Register a board with `fireharness device add`."
            )
        return tagged


def read_registry(farm_file: Path | None = None, *, may_be_new: bool = False) -> Registry:
    usual = Path(os.environ.get("FIREHARNESS_FARM") or config_dir() / "farm.toml")
    path = farm_file or usual
    if not path.exists() and (may_be_new or path == usual):
        return Registry(path, Settings(), {})
    values = {plain_key(key): value for key, value in read_toml(path).items()}
    if isinstance(values.get("format"), int):
        refuse_newer_format(path, values["format"], FORMAT)
    layout = validate(_Layout, values, str(path))
    devices = {
        name: check_entry(name, table, f"{path}: device '{name}'")
        for name, table in layout.devices.items()
    }
    return Registry(path, validate(Settings, layout.settings, f"{path}: settings"), devices)


def check_entry(name: str, values: dict[str, Any], where: str) -> DeviceEntry:
    if name == LOCAL or not name.strip() or not name.isprintable():
        raise InputError(f"{where}: that name is empty, unprintable or built in. Choose another.")
    return validate(DeviceEntry, values, where)


def store_device(path: Path, name: str, entry: DeviceEntry) -> None:
    with _edited_devices(path) as devices:
        devices[name] = entry.model_dump(mode="json", exclude_none=True)


def delete_device(path: Path, name: str) -> None:
    with _edited_devices(path) as devices:
        devices.pop(name, None)


@contextmanager
def _edited_devices(path: Path) -> Iterator[MutableMapping[str, Any]]:
    """Keeps the user's comments, and the edits of another command that runs at the same time."""
    path = path.resolve()
    with FileLock(cache_dir() / "locks" / value_digest(str(path))):
        document = tomlkit.parse(read_text(path) if path.exists() else f"format = {FORMAT}\n")
        key = next((key for key in document if plain_key(key) == "devices"), "devices")
        yield document.setdefault(key, tomlkit.table(is_super_table=True))
        write_text(path, tomlkit.dumps(document))
