"""Results go to standard output, progress to standard error, and users' text stays text."""

import json
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from humanfriendly import format_timespan
from rich import box
from rich.console import Console
from rich.progress import BarColumn, SpinnerColumn, TextColumn
from rich.progress import Progress as Bar
from rich.table import Column, Table

from harness.progress import Progress

PIPED_UPDATE_INTERVAL_S = 30
PIPED_WIDTH = 200


def console(*, stderr: bool = False) -> Console:
    piped = not (sys.stderr if stderr else sys.stdout).isatty()
    width = PIPED_WIDTH if piped else None
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, width=width)


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


def print_table(headers: Sequence[str], rows: Iterable[Sequence[str]], *, text: str = "") -> None:
    """Columns are right-aligned, but for those whose headers `text` lists, comma-separated."""
    columns = [
        Column(header, justify="left" if header in text.split(",") else "right", overflow="fold")
        for header in headers
    ]
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 1, 0, 0))
    for row in rows:
        table.add_row(*row)
    with (output := console()).capture() as drawn:
        output.print(table)
    print(*(line.rstrip() for line in drawn.get().splitlines()), sep="\n")


def figure(value: float | None, digits: int) -> str:
    return "-" if value is None else f"{value:.{digits}f}"


class _ConsoleProgress(Progress):
    def __init__(self, bar: Bar) -> None:
        self._bar = bar
        self._task = bar.add_task("Starting", total=None, left="")
        self._said_at = time.monotonic()

    def say(self, text: str) -> None:
        self._said_at = time.monotonic()
        self._bar.console.print(text, soft_wrap=True)

    def update(
        self, activity: str, fraction: float | None = None, left_s: float | None = None
    ) -> None:
        left = "" if left_s is None else f"{format_timespan(round(left_s), max_units=1)} left"
        self._bar.update(
            self._task, description=activity, total=1, completed=fraction or 0, left=left
        )
        if self._bar.disable and time.monotonic() - self._said_at > PIPED_UPDATE_INTERVAL_S:
            self.say(f"{activity} ({left})" if left else activity)


@contextmanager
def shown_progress() -> Iterator[Progress]:
    """A live line on a terminal; in a log, a plain line now and then."""
    stderr = console(stderr=True)
    with Bar(
        SpinnerColumn(finished_text=" "),
        TextColumn("{task.description}", markup=False),
        BarColumn(bar_width=12),
        TextColumn("{task.fields[left]}"),
        console=stderr,
        transient=True,
        refresh_per_second=2,
        disable=not stderr.is_terminal,
    ) as bar:
        yield _ConsoleProgress(bar)
