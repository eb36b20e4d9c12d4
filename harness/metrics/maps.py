"""What every metric reads: scores, labels and validity of one shape."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray


class ScoreMap(NamedTuple):
    scores: NDArray[Any]
    labels: NDArray[Any]
    valid: NDArray[Any] | None = None

    @classmethod
    def of(cls, scores: ArrayLike, labels: ArrayLike, valid: ArrayLike | None) -> "ScoreMap":
        arrays = cls(
            np.asarray(scores), np.asarray(labels), None if valid is None else np.asarray(valid)
        )
        shapes = [array.shape for array in arrays if array is not None]
        if len(set(shapes)) > 1:
            raise ValueError(f"scores, labels and valid must have one shape, not {shapes}")
        return arrays

    def part(self, index: int | slice | tuple[slice, slice]) -> "ScoreMap":
        valid = None if self.valid is None else self.valid[index]
        return ScoreMap(self.scores[index], self.labels[index], valid)

    def fire(self) -> NDArray[np.bool_]:
        return self._where_valid(self.labels.astype(bool, copy=False))

    def at_least(self, threshold: float) -> NDArray[np.bool_]:
        return self._where_valid(self.scores >= threshold)

    def _where_valid(self, pixels: NDArray[np.bool_]) -> NDArray[np.bool_]:
        return pixels if self.valid is None else np.logical_and(pixels, self.valid)
