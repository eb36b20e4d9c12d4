"""How long work tells its caller what it is doing."""

import math
import time
from collections.abc import Callable


class Progress:
    """Says nothing. Subclass it to show progress; both methods may be called from any thread."""

    def say(self, text: str) -> None:
        """A line worth keeping."""

    def update(
        self, activity: str, fraction: float | None = None, left_s: float | None = None
    ) -> None:
        """What is going on now; each call replaces the last."""


SILENT = Progress()


def step_reporter(progress: Progress, activity: str) -> Callable[[float], None]:
    """Time left is for the stage in hand: pretraining and training each run from 0 to 1.

    The rate counts from a stage's first report, which may follow a wait or a resume.
    """
    started, first, last = 0.0, 0.0, math.inf

    def report(fraction: float) -> None:
        nonlocal started, first, last
        if fraction < last:
            started, first = time.monotonic(), fraction
        last, done = fraction, fraction - first
        left_s = (time.monotonic() - started) * (1 - fraction) / done if done else None
        progress.update(activity, fraction, left_s)

    return report
