"""Scaling linear values to a model's input range, the same in training and in use."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from harness.errors import InputError

# Far above any threshold, and low enough that a first convolution stays inside FP16.
SCALED_LIMIT = 4096.0
TEXTURE_BLOCK_PIXELS = 16
FP16_MAX = 65504.0
# Makes the robust spread comparable with the interquartile range of a cloud-free scene.
TEXTURE_FACTOR = 12.0

Values = NDArray[np.float32]
# For each band, (centre, spread).
Statistics = tuple[tuple[float, float], ...]


class Scaling(BaseModel, frozen=True, extra="forbid"):
    """(value - centre) / spread for each band, clipped to ±`limit`. NaN stays NaN.

    `method` says where the centre and spread come from:

    - "fixed": `fixed`, for every scene.
    - "scene": the scene's median and interquartile range.
    - "robust": the scene's textured blocks; see `compute_robust_statistics`.
    - "mixed": `fixed` for calibrated scenes, and "robust" for the others.
    - "auto" and "dataset" are requests, which opening a data set resolves to one of the above.
    """

    method: Literal["auto", "dataset", "fixed", "scene", "robust", "mixed"] = "auto"
    fixed: Statistics = ()
    limit: float = SCALED_LIMIT
    # Median and interquartile range of the training scenes that `fixed` applies to.
    training_statistics: Statistics = ()

    def is_fixed_for(self, is_calibrated: bool) -> bool:
        return self.method == "fixed" or (self.method == "mixed" and is_calibrated)

    def describe(self) -> str:
        pairs = ",".join(f"{centre:g}:{spread:g}" for centre, spread in self.fixed)
        return {
            "fixed": f"fixed, {pairs}",
            "mixed": f"fixed for calibrated scenes, {pairs}; robust per scene for the others",
            "robust": "robust, per scene",
        }.get(self.method, "per scene, by median and interquartile range")

    def satisfies(self, request: "Scaling") -> bool:
        """Return True if resolving `request` can give this scaling."""
        if request.method == "dataset":
            return self.method == "fixed" and self.fixed == self.training_statistics
        is_same = request.method == self.method and request.fixed in (self.fixed, self.fixed[:1])
        return request.method == "auto" or is_same

    def compute_statistics(
        self, pixels: Values, blocks: Values, is_calibrated: bool = False
    ) -> Statistics:
        """Return the centre and spread for a scene, from the linear values of its overview."""
        if self.is_fixed_for(is_calibrated):
            return self.fixed
        if self.method == "scene":
            return compute_quartile_statistics(pixels)
        return compute_robust_statistics(blocks) or compute_quartile_statistics(pixels)

    def apply(self, values: Values, statistics: Statistics) -> NDArray[np.float16]:
        scaled = np.empty(values.shape, np.float16)
        for band, target, (centre, spread) in zip(values, scaled, statistics, strict=True):
            target[:] = ((band - centre) / spread).clip(-self.limit, self.limit)
        return scaled


def parse_scaling_option(text: str) -> Scaling:
    name = text.strip().lower()
    if name in ("auto", "dataset", "scene", "robust"):
        return Scaling.model_validate({"method": name})
    if name == "none":
        return Scaling(method="fixed", fixed=((0.0, 1.0),), limit=FP16_MAX)
    try:
        pairs = [(float(a), float(b)) for a, b in (pair.split(":") for pair in name.split(","))]
    except ValueError:
        pairs = []
    if not pairs or not all(math.isfinite(a) and 0 < b < math.inf for a, b in pairs):
        raise InputError(
            f"--scaling: '{text}' is not valid. Give auto, dataset, robust, scene, none, or "
            "OFFSET:SCALE for each band with SCALE above 0, as in 0.3:0.2."
        )
    return Scaling(method="fixed", fixed=tuple(pairs))


def compute_quartile_statistics(values: Values) -> Statistics:
    """Return each band's median and interquartile range over its valid pixels."""
    statistics = []
    for band in values:
        valid = band[~np.isnan(band)]
        low, median, high = np.percentile(valid, [25, 50, 75]).tolist() if valid.size else [0] * 3
        # A mostly flat scene has no interquartile range; its deviation still ignores the units.
        spread = (high - low) or (valid.size and float(valid.std(dtype=np.float64))) or 1
        statistics.append((float(median), float(spread)))
    return tuple(statistics)


def compute_robust_statistics(blocks: Values) -> Statistics | None:
    """Return statistics that flat cloud and ocean do not move, or None without a textured block.

    The texture of a block without no-data is the mean of the smallest three quarters of the
    absolute differences between pixels two apart, along rows and columns. That ignores edges and
    fires. The centre is the median of the blocks' medians, and the spread is `TEXTURE_FACTOR`
    times the median of their textures. Both medians weight a block by its texture, up to the 98th
    percentile of the textures, so a flat block has no weight.
    """
    statistics = []
    for band in blocks:
        band = band[~np.isnan(band).any(axis=1)]
        squares = band.reshape(len(band), TEXTURE_BLOCK_PIXELS, TEXTURE_BLOCK_PIXELS)
        squares = np.concatenate([squares, squares.swapaxes(1, 2)], axis=2)
        pair_count = squares.shape[2] * (squares.shape[1] - 2)
        differences = np.abs(squares[:, 2:] - squares[:, :-2]).reshape(len(band), pair_count)
        textures = np.sort(differences)[:, : pair_count * 3 // 4].mean(axis=1, dtype=np.float64)
        if not textures.any():
            return None
        weights = textures.clip(max=np.percentile(textures[textures > 0], 98))
        centre = _compute_weighted_median(np.median(band, axis=1), weights)
        statistics.append((centre, TEXTURE_FACTOR * _compute_weighted_median(textures, weights)))
    return tuple(statistics)


def pool_statistics(quantiles: Sequence[Sequence[Sequence[float]]]) -> Statistics:
    """Return the statistics of several scenes together, from (scenes, bands, quantiles)."""
    by_band = np.moveaxis(np.array(quantiles, np.float32), 1, 0)
    statistics = compute_quartile_statistics(np.sort(by_band.reshape(len(by_band), -1)))
    # Six digits are what a model card shows.
    return tuple((float(f"{centre:.6g}"), float(f"{spread:.6g}")) for centre, spread in statistics)


def _compute_weighted_median(values: NDArray[np.floating], weights: NDArray[np.float64]) -> float:
    return float(np.quantile(values, 0.5, weights=weights, method="inverted_cdf"))
