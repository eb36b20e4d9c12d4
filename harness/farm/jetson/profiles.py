"""Board profiles: the shipped ones in `devices/`, and the user's own."""

from pydantic import ConfigDict, Field, field_validator

from harness.farm.jetson.tactic_sources import normalize_tactic_sources
from harness.farm.link import Link
from harness.farm.records import Record
from harness.locations import config_dir, shipped_dir
from harness.user_files import read_toml, validate


class Profile(Record):
    model_config = ConfigDict(extra="forbid")

    module: str
    part_numbers: tuple[str, ...] = ()
    model_names: tuple[str, ...] = ()
    power_modes: tuple[str, ...] = ()
    power_rails: tuple[str, ...] = ()
    throttle_c: float = 90
    workspace_mib: int = Field(default=1024, gt=0)
    tactic_sources: tuple[str, ...] = ()

    @field_validator("tactic_sources", mode="before")
    @classmethod
    def _wrap_string(cls, value: object) -> object:
        return (value,) if isinstance(value, str) else value

    @field_validator("tactic_sources")
    @classmethod
    def _normalize_switches(cls, values: tuple[str, ...]) -> tuple[str, ...]:
        return normalize_tactic_sources(values)


def read_profile(link: Link) -> Profile:
    """Return the connected board's profile. This starts no process, so it needs no lease."""
    paths = ("/proc/device-tree/model", "/proc/device-tree/compatible")
    files = link.read(*paths)
    return profile_for(*(files.get(path, "").replace("\0", " ").strip() for path in paths))


def profile_for(model: str, compatible: str) -> Profile:
    """By part number if possible: the device tree's model may name only the carrier board."""
    profiles = [
        validate(Profile, read_toml(path), str(path))
        for folder in (config_dir() / "devices", shipped_dir("devices"))
        for path in sorted(folder.glob("[!.]*.toml"))
        if not path.name.startswith("farm")
    ]
    matches = [one for one in profiles if any(part in compatible for part in one.part_numbers)]
    matches += [one for one in profiles if any(name in model for name in one.model_names)]
    return matches[0] if matches else Profile(module=model or "an unknown board")
