"""When a scene was taken. Every time is in UTC."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime

from dateutil import parser

from harness.errors import InputError

_DAY = r"(?<!\d)((?:19|20)\d\d)-?(\d\d)-?(\d\d)"
# As GOES, VIIRS and MODIS granules, and ISO dates name it.
NAME_PATTERNS = {
    r"(?<![A-Za-z])s((?:19|20)\d{11})": "%Y%j%H%M%S",
    r"(?<![A-Za-z])A((?:19|20)\d{5})\.(\d{4})": "%Y%j%H%M",
    _DAY + r"(?:T|_t?)(\d\d)[:-]?(\d\d)[:-]?(\d\d)\d?(?!\d)": "%Y%m%d%H%M%S",
    _DAY + r"T(\d\d)[:-]?(\d\d)(?!\d)": "%Y%m%d%H%M",
}
TIME_TAGS = ("time_coverage_start", "acquisition_time", "start_time")


def parse_time(text: str, where: str) -> datetime:
    try:
        time = parser.isoparse(text.strip())
    except ValueError:
        raise InputError(f"{where}: '{text}' is no time. Write 2019-10-27T20:00Z.") from None
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)


def time_in_name(name: str) -> datetime | None:
    for pattern, layout in NAME_PATTERNS.items():
        if found := re.search(pattern, name):
            with suppress(ValueError):
                return datetime.strptime("".join(found.groups()), layout).replace(tzinfo=UTC)
    return None


def scene_time(name: str, tags: Mapping[str, str]) -> datetime | None:
    """TIFF's own tag comes last: some writers put the time of writing there."""
    tiff_time = tags.get("tifftag_datetime", "").replace(":", "-", 2)
    for text in (*(tags.get(tag, "") for tag in TIME_TAGS), time_in_name(name), tiff_time):
        with suppress(InputError):
            return parse_time(str(text), name)
    return None


def time_text(time: datetime) -> str:
    return f"{time:%Y-%m-%dT%H:%M:%S}Z"
