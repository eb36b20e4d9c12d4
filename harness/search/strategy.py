"""What a strategy sees and decides. It knows nothing of torch or SSH, so tables can replay it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from harness.search.space import Point, Space

RANDOM_DRAWS = 500
MAX_LISTED = 20_000


@dataclass(frozen=True)
class Goal:
    """The corner against which a front's hypervolume is taken."""

    limit_ms: float
    floor: float


@dataclass
class Candidate:
    point: Point
    latency_ms: float | None = None
    # Value over limit, for each limit; latency's comes first.
    loads: tuple[float, ...] = ()
    short_score: float | None = None
    full_score: float | None = None
    # What the short training took, where that differs from one candidate to the next.
    short_s: float | None = None
    failed: bool = False
    in_training: bool = False

    @property
    def fits(self) -> bool:
        return not self.failed and self.latency_ms is not None and max(self.loads) <= 1

    @property
    def awaits_training(self) -> bool:
        return self.fits and self.full_score is None and not self.in_training


class Strategy(Protocol):
    # Where each rung ends, as a share of a full training.
    rungs: tuple[float, ...]

    def propose(self, candidates: Sequence[Candidate]) -> Point | None:
        """A model that none of the candidates is, to measure; None when there are no more."""

    def pick(self, candidates: Sequence[Candidate], closing: bool) -> tuple[int, int] | None:
        """A candidate's index and the rung to train it to. `closing`: no more will be proposed."""

    def owed(self, candidates: Sequence[Candidate]) -> list[int]:
        """The indices of those that closing would probably train to the end."""


@dataclass
class Novelty:
    """Keeps a strategy from proposing the same model twice."""

    space: Space
    indices: dict[str | None, int] = field(default_factory=dict)
    _known: int = 0

    def catch_up(self, candidates: Sequence[Candidate]) -> None:
        for index in range(self._known, len(candidates)):
            self.indices[self.space.identity(candidates[index].point)] = index
        self._known = len(candidates)

    def first_new(self, points: Iterable[Point]) -> Point | None:
        for point in points:
            identity = self.space.identity(point)
            if identity is not None and identity not in self.indices:
                return point
        return None

    def any_new(self, rng: np.random.Generator) -> Point | None:
        def points() -> Iterator[Point]:
            yield from map(self.space.point, self.space.sample(rng, RANDOM_DRAWS))
            if self.space.size <= MAX_LISTED:
                yield from self.space.grid()

        return self.first_new(points())
