"""Training batches: small crops, most of them around fires or bright things that are not."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from harness.data.large_fires import draw_fire_shape, estimate_saturation_ranges, saturate_fire
from harness.data.masks import FIRE, IGNORED
from harness.data.scene_cache import AnchorKind, Scene
from harness.data.tiling import cut, fill_no_data

# Each mapped scene holds two file descriptors.
MAPPED_SCENES = 96
MAX_RESIDENT_PIXELS = 100_000_000
# A scene's own statistics depend on what else is in it. So that a model does not rely on them,
# crops of such scenes get a gain of up to this factor or its inverse, and up to this offset.
MAX_GAIN_ERROR, MAX_OFFSET_ERROR = 2.0, 1.0


class Crops(NamedTuple):
    pixels: NDArray[np.float32]  # (N, bands, crop, crop), with no-data filled
    has_data: NDArray[np.bool_]  # (N, 1, crop, crop)
    labels: NDArray[np.uint8]  # (N, 1, crop, crop)


class CropSampler:
    """`sampler[step]` depends on the seed and the step alone, so training resumes exactly."""

    def __init__(
        self,
        scenes: Sequence[Scene],
        shares: Mapping[AnchorKind, float],
        *,
        crop: int,
        batch: int,
        seed: int,
        large_fire_share: float = 0,
        vary_scaling: bool = False,
    ) -> None:
        """`large_fire_share` of the crops get a large saturated fire.

        With `vary_scaling`, crops of scenes with robust scaling get a random gain and offset.
        """
        self.crop, self.batch, self._seed = crop, batch, seed
        self.pixels_per_step = batch * crop**2
        # Mapping a scene again takes longer than cutting a crop, so small data sets are copied.
        is_resident = sum(scene.counts.pixels for scene in scenes) <= MAX_RESIDENT_PIXELS
        convert = np.array if is_resident else np.asarray
        self._mapped = functools.lru_cache(None if is_resident else MAPPED_SCENES)(
            lambda number: (convert(scenes[number].pixels()), convert(scenes[number].labels()))
        )
        pools = [(_anchor_pool(scenes, kind), share) for kind, share in shares.items() if share]
        pools = [(pool, share) for pool, share in pools if len(pool)]
        self._anchors = np.concatenate([pool for pool, _ in pools])
        self._pool_sizes = np.array([len(pool) for pool, _ in pools])
        self._pool_starts = np.cumsum(self._pool_sizes) - self._pool_sizes
        self._share_ends = np.cumsum([share for _, share in pools])
        self._bands, self._preprocessing = len(scenes[0].pixels()), scenes[0].preprocessing
        scaling = self._preprocessing.scaling
        self._is_varied = (
            vary_scaling
            * (scaling.method != "scene")
            * np.array([not scaling.is_fixed_for(scene.is_calibrated) for scene in scenes])
        )
        self._large_fire_share = large_fire_share
        if large_fire_share:
            self._saturation_ranges = estimate_saturation_ranges(scenes)

    def __getitem__(self, step: int) -> Crops:
        rng = np.random.default_rng([self._seed, step])
        # Evenly spaced draws give every batch its share of each kind.
        draws = (np.arange(self.batch) + rng.random()) / self.batch * self._share_ends[-1]
        kinds = np.searchsorted(self._share_ends, draws)
        anchors = self._anchors[self._pool_starts[kinds] + rng.integers(self._pool_sizes[kinds])]
        inset = rng.integers(self.crop // 8, self.crop - self.crop // 8, (self.batch, 2))
        corners = np.clip(anchors[:, 1:3] - inset, 0, (anchors[:, 3:] - self.crop).clip(min=0))
        crops = Crops(
            np.empty((self.batch, self._bands, self.crop, self.crop), np.float32),
            np.empty((self.batch, 1, self.crop, self.crop), bool),
            np.empty((self.batch, 1, self.crop, self.crop), np.uint8),
        )
        for number, (scene, (top, left)) in enumerate(
            zip(anchors[:, 0].tolist(), corners.tolist(), strict=True)
        ):
            pixels, labels = self._mapped(scene)
            square = cut(pixels, top, left, self.crop, np.nan)
            crops.pixels[number] = fill_no_data(square, self._preprocessing.no_data_fill)
            crops.has_data[number] = ~np.isnan(square[0])
            crops.labels[number] = cut(labels, top, left, self.crop, IGNORED)
        for index in np.flatnonzero(rng.random(self.batch) < self._large_fire_share):
            self._add_large_fire(crops, int(index), anchors[index, 0], rng)
        if (is_varied := self._is_varied[anchors[:, 0], None, None, None]).any():
            gains, offsets = rng.uniform(-1, 1, (2, *is_varied.shape)) * is_varied
            crops.pixels[:] = crops.pixels * MAX_GAIN_ERROR**gains + MAX_OFFSET_ERROR * offsets
        flip_and_turn(crops, first=int(rng.integers(8)))
        return crops

    def _add_large_fire(
        self, crops: Crops, index: int, scene_index: int, rng: np.random.Generator
    ) -> None:
        top, left = rng.integers(self.crop // 8, self.crop - self.crop // 8, 2)
        shape = cut(draw_fire_shape(rng, 2 * self.crop), top, left, self.crop, False)
        is_fire = shape & crops.has_data[index, 0]
        lowest, highest = self._saturation_ranges[scene_index]
        # Cubed, because the low end is the hard one to tell from bright cloud.
        saturation = lowest * (highest / lowest) ** rng.random() ** 3
        saturate_fire(crops.pixels[index], crops.labels[index, 0], is_fire, saturation)
        crops.labels[index, 0, is_fire] = FIRE


def _anchor_pool(scenes: Sequence[Scene], kind: AnchorKind) -> NDArray[np.int32]:
    """Rows of scene number, row, column, and the scene's rows and columns."""
    pools = []
    for number, scene in enumerate(scenes):
        places = scene.anchors(kind)
        pool = np.empty((len(places), 5), np.int32)
        pool[:, 0], pool[:, 1:3], pool[:, 3:] = number, places, scene.labels().shape
        pools.append(pool)
    return np.concatenate(pools)


def flip_and_turn(arrays: Sequence[NDArray[Any]], first: int) -> None:
    """Deal out the eight symmetries of a square, alike in each of the arrays."""
    for offset in range(min(8, len(arrays[0]))):
        symmetry = (first + offset) % 8
        for array in arrays:
            part = array[offset::8, :, :: 1 if symmetry & 1 else -1, :: 1 if symmetry & 2 else -1]
            array[offset::8] = part.swapaxes(2, 3) if symmetry & 4 else part
