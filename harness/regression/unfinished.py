"""The builds of a check that has not finished, which the same command resumes from."""

from datetime import UTC, datetime
from pathlib import Path

from pydantic import BaseModel, Field

from harness.farm import Farm
from harness.regression.records import FORMAT, ModelCheck
from harness.storage import read_record, value_digest, write_text


class UnfinishedCheck(BaseModel):
    format: int = FORMAT
    started_at: datetime = Field(default_factory=lambda: datetime.now(UTC))
    models: list[ModelCheck]

    def save(self, path: Path) -> None:
        write_text(path, self.model_dump_json() + "\n")


def get_unfinished_path(history: Path, baseline_digest: str, farm: Farm, has_tiles: bool) -> Path:
    """Builds are reused only for the same baseline, software, boards and labels."""
    boards = {name: farm.hardware_ids.get(name) for name in farm.names}
    key = [baseline_digest, farm.setup.model_dump(), boards, has_tiles]
    return history / f"unfinished-{value_digest(key)}.json"


def read_unfinished(path: Path, model_names: list[str]) -> UnfinishedCheck:
    if path.exists():
        return read_record(path, UnfinishedCheck, FORMAT, "Delete it to start the check again.")
    return UnfinishedCheck(models=[ModelCheck(name=name) for name in model_names])
