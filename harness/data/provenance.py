"""The note that marks a folder as simulated, so that its scores are always called so."""

from pathlib import Path

from pydantic import BaseModel

from harness.storage import refuse_newer_format, write_text
from harness.user_files import read_toml, validate

PROVENANCE = "simulated.toml"
FORMAT = 1


class _Provenance(BaseModel):
    format: int
    description: str


def write_provenance(folder: Path, description: str) -> None:
    write_text(folder / PROVENANCE, f'format = {FORMAT}\ndescription = "{description}"\n')


def read_provenance(source: Path) -> str | None:
    path = (source if source.is_dir() else source.parent) / PROVENANCE
    if not path.exists():
        return None
    provenance = validate(_Provenance, read_toml(path), str(path))
    refuse_newer_format(path, provenance.format, FORMAT)
    return provenance.description
