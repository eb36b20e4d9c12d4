"""Fire-F1: each 8-connected group of pixels is one event (DenseMAE paper, section 4.6)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage

from harness.metrics.maps import ScoreMap


@dataclass(frozen=True)
class Events:
    """One scene's fires and alarms at one threshold."""

    fire_pixels: NDArray[np.int64]
    fire_found: NDArray[np.bool_]
    # For each alarm, whether it overlaps a fire.
    alarm_is_true: NDArray[np.bool_]
    # One pixel of each fire and of each alarm, as an index into the flattened scene.
    fire_indices: NDArray[np.int64]
    alarm_indices: NDArray[np.int64]

    @property
    def counts(self) -> tuple[int, int, int, int]:
        """The arguments of `event_f1`."""
        found, true_alarms = int(self.fire_found.sum()), int(self.alarm_is_true.sum())
        return found, len(self.fire_found), true_alarms, len(self.alarm_is_true) - true_alarms


def fire_f1(
    scores: ArrayLike, labels: ArrayLike, threshold: float, valid: ArrayLike | None = None
) -> float:
    """Fire-F1 over N separate scenes of shape (H, W), where a score >= threshold means fire."""
    whole = ScoreMap.of(scores, labels, valid)
    if whole.scores.ndim != 3:
        raise ValueError(f"expected arrays of shape (N, H, W), not {whole.scores.shape}")
    counts = [match_events(whole.part(i), threshold).counts for i in range(len(whole.scores))]
    return float(event_f1(*np.reshape(counts, (-1, 4)).sum(axis=0)))


def match_events(scene: ScoreMap, threshold: float) -> Events:
    fire, alarm = scene.fire(), scene.at_least(threshold)
    fire_ids, _ = label_groups(fire)
    alarm_ids, alarms = label_groups(alarm)
    both = fire & alarm
    fire_pixels = np.bincount(fire_ids[fire])[1:]
    found = np.bincount(fire_ids[both], minlength=len(fire_pixels) + 1)[1:] > 0
    is_true = np.bincount(alarm_ids[both], minlength=alarms + 1)[1:] > 0
    indices = _find_first_pixels(fire, fire_ids), _find_first_pixels(alarm, alarm_ids)
    return Events(fire_pixels, found, is_true, *indices)


def _find_first_pixels(pixels: NDArray[np.bool_], ids: NDArray[np.int32]) -> NDArray[np.int64]:
    indices = np.flatnonzero(pixels)
    return indices[np.unique(ids.ravel()[indices], return_index=True)[1]]


def label_groups(pixels: NDArray[np.bool_]) -> tuple[NDArray[np.int32], int]:
    ids, count = ndimage.label(pixels, structure=np.ones((3, 3)))
    return ids, count


def neighbours(rows: NDArray[Any], columns: NDArray[Any], width: int) -> NDArray[np.int64]:
    """The pairs that touch, of pixels in reading order."""
    stride = width + 1  # a spare column keeps rows from wrapping into each other
    place = rows * stride + columns
    pairs = []
    for offset in (1, stride - 1, stride, stride + 1) if width > 1 else (stride,):
        nearest = np.searchsorted(place, place + offset).clip(max=len(place) - 1)
        touching = np.flatnonzero(place[nearest] == place + offset)
        pairs.append(np.stack([touching, nearest[touching]]))
    return np.hstack(pairs)


def event_f1(found: Any, fires: Any, true_alarms: Any, false_alarms: Any) -> NDArray[np.float64]:
    """The harmonic mean of event recall and precision, for numbers or arrays."""
    recall = found / np.maximum(fires, 1)
    precision = true_alarms / np.maximum(true_alarms + false_alarms, 1)
    return np.asarray(2 * recall * precision / np.maximum(recall + precision, 1e-300))
