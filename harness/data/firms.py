"""NASA FIRMS tables of active fires: archives, near-real-time files and 24-hour feeds."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
from dateutil import parser
from numpy.typing import NDArray

from harness.data.tables import read_table
from harness.errors import InputError

COLUMNS = ("latitude", "longitude", "acq_date", "acq_time")
MAX_TABLE_BYTES = 300_000_000
# Two that differ in every field show up a date that lacks one.
FILLERS = datetime(2000, 1, 1), datetime(2004, 3, 3)


@dataclass(frozen=True)
class Firms:
    # (N, 2): longitude and latitude.
    degrees: NDArray[np.float64]
    unix_s: NDArray[np.float64]


def read_firms(paths: Sequence[Path]) -> Firms:
    table = np.concatenate([_read_one(path) for path in paths])
    return Firms(table[:, :2], table[:, 2])


def _read_one(path: Path) -> NDArray[np.float64]:
    rows, date_numbers = [], dict[str, int]()
    for line, row in read_table(path, COLUMNS, max_bytes=MAX_TABLE_BYTES):
        try:
            place = _degrees(row["longitude"], 360), _degrees(row["latitude"], 90)
            date = date_numbers.setdefault(row["acq_date"], len(date_numbers))
            rows.append((*place, _clock_s(row["acq_time"]), date))
        except ValueError as error:
            raise InputError(f"{path}, line {line}: {error}. Mend or remove that line.") from None
    table = np.array(rows, float).reshape(-1, 4)
    table[:, 2] += np.array(_midnights_s(path, date_numbers))[table[:, 3].astype(int)]
    return table[:, :3]


def _degrees(text: str, limit: float) -> float:
    with suppress(ValueError):
        if abs(value := float(text.replace(",", ".").replace("\N{MINUS SIGN}", "-"))) <= limit:
            return value
    raise ValueError(f"'{text}' is not a {'latitude' if limit == 90 else 'longitude'} in degrees")


def _clock_s(text: str) -> int:
    """HHMM, from which a spreadsheet drops the leading zeros, or HH:MM."""
    if found := re.fullmatch(r"(\d{1,4})(?:[.,]0+)?", text):
        hours, minutes = divmod(int(found[1]), 100)
    elif found := re.fullmatch(r"(\d{1,2}):(\d\d)(?::\d\d)?", text):
        hours, minutes = int(found[1]), int(found[2])
    if not found or hours > 23 or minutes > 59:
        raise ValueError(f"'{text}' is not a time of day as HHMM")
    return 3600 * hours + 60 * minutes


def _midnights_s(path: Path, dates: Collection[str]) -> list[float]:
    """Day and month are told apart by the table as a whole."""
    readings = {
        tuple(_date(path, text, day_first) for text in dates) for day_first in (True, False)
    }
    possible = [reading for reading in readings if None not in reading]
    if len(possible) != 1:
        raise InputError(
            f"{path}: in dates such as '{next(iter(dates))}', day and month cannot be told apart. "
            "Save them as 2021-01-07."
        )
    return [date.replace(tzinfo=UTC).timestamp() for date in possible[0] if date]


def _date(path: Path, text: str, day_first: bool) -> datetime | None:
    """None where it cannot be read in that order."""
    numbers = re.fullmatch(r"(\d{1,2})([./-])(\d{1,2})\2(?:\d\d){1,2}(?: .*)?", text)
    # Dots are used only where the day comes first.
    day_first = bool(numbers and (day_first or numbers[2] == "."))
    with suppress(ValueError, OverflowError):
        date, again = (
            parser.parse(text, default=one, dayfirst=day_first).date() for one in FILLERS
        )
        if date == again:
            is_in_order = not numbers or date.day == int(numbers[1 if day_first else 3])
            return datetime(date.year, date.month, date.day) if is_in_order else None
    raise InputError(f"{path}: '{text}' is not a date. Save dates as 2021-01-07.")
