"""Where a detection's time goes."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

# The DenseMAE paper's aim, from overpass to alert.
ALERT_TARGET_S = 600


class Stages:
    def __init__(self) -> None:
        self.seconds: dict[str, float] = defaultdict(float)

    @contextmanager
    def timing(self, stage: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.seconds[stage] += time.perf_counter() - started
