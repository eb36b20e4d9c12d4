"""A paper's tables as Markdown and CSV, beside the JSON that they come from."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from harness import markdown
from harness.experiments.records import Result
from harness.storage import write_json, write_text
from harness.tasks.task import RESULT_FILE

REPORT_FILE = "report.md"
# Each model's own result holds these.
BULKY_KEYS = ("resamples", "recall_precision")

Table = list[dict[str, str]]


def write_report(
    folder: Path,
    result: Result,
    head: Sequence[str],
    tables: Mapping[str, tuple[str, Table]],
    foot: Sequence[str] = (),
) -> None:
    """`tables` have a file's stem and a title."""
    lines = list(head)
    for name, (title, table) in tables.items():
        write_text(folder / f"{name}.csv", pd.DataFrame(table).to_csv(index=False))
        lines += [f"\n## {title}\n", *markdown.table(table)]
    write_text(folder / REPORT_FILE, "\n".join([*lines, *foot]) + "\n")
    write_json(folder / RESULT_FILE, _without_bulk(result.model_dump(mode="json")))


def _without_bulk(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_bulk(one) for key, one in value.items() if key not in BULKY_KEYS}
    return [_without_bulk(one) for one in value] if isinstance(value, list) else value
