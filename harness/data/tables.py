"""Reading a CSV as people save it."""

import csv
import difflib
import operator
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from harness.errors import InputError
from harness.user_files import MAX_TEXT_BYTES, plain_key, read_text, suggest

SEPARATORS = ",;\t|"
MAX_TITLE_LINES = 20


def read_table(
    path: Path,
    required: Sequence[str],
    optional: Sequence[str] = (),
    max_bytes: int = MAX_TEXT_BYTES,
) -> Iterator[tuple[int, dict[str, str]]]:
    """Line numbers and rows. The header is the first line that names every required column."""
    lines = read_text(path, max_bytes).splitlines(keepends=True)
    start, separator, header = _find_header(path, lines, required)
    wanted = [*required, *optional]
    for name in wanted:
        if header.count(name) > 1:
            raise InputError(f"{path}: has two columns named '{name}'. Remove one.")
    _refuse_misspelt_columns(path, header, wanted)
    reader = _reader(lines[start + 1 :], separator)
    try:
        for cells in reader:
            cells = [cell.strip() for cell in cells]
            line = start + 1 + reader.line_num
            if any(cells[len(header) :]):
                raise InputError(
                    f"{path}, line {line}: has more cells than the header. "
                    f"Put quotes around any cell that holds '{separator}'."
                )
            if any(cells) and not all(map(operator.eq, map(_column_name, cells), header)):
                yield line, dict.fromkeys(wanted, "") | dict(zip(header, cells, strict=False))
    except csv.Error as error:
        raise InputError(f"{path}: is not valid CSV ({error}). Check its quotes.") from None


def _column_name(cell: str) -> str:
    return plain_key(cell).replace(" ", "_")


def _reader(lines: list[str], separator: str) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _find_header(
    path: Path, lines: list[str], required: Sequence[str]
) -> tuple[int, str, list[str]]:
    for number, line in enumerate(lines[:MAX_TITLE_LINES]):
        for separator in SEPARATORS:
            header = [*map(_column_name, next(_reader([line[:10_000]], separator), []))]
            if set(required) <= set(header):
                return number, separator, header
    raise InputError(f"{path}: has no header line. Add one with {', '.join(required)}.")


def _refuse_misspelt_columns(path: Path, header: list[str], wanted: list[str]) -> None:
    """Extra columns are fine, but a misspelt optional one would be lost without a word."""
    absent = set(wanted) - set(header)
    for name in header:
        if name not in wanted and difflib.get_close_matches(name, absent, cutoff=0.75):
            raise InputError(f"{path}: unknown column '{name}'. {suggest(name, absent)}")
