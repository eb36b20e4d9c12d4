"""Training from tile labels: a classifier, and a student that also learns where to look."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from harness.data.crops import flip_and_turn
from harness.errors import ModelFault
from harness.metrics import average_precision
from harness.models.wise import WiseStudent
from harness.training.hardware import training_device
from harness.training.loop import Objective

POOL_TILES, POOL_BATCH = 64, 16
# Each band of a tile is shifted by about this much of its spread, as another day's light would.
BAND_JITTER = 0.15
# This much of a map, its highest pixels, takes the tile's label.
PEAK_SHARE = 0.1


class Tiles(NamedTuple):
    pixels: NDArray[np.float16]  # (N, bands, side, side)
    labels: NDArray[np.bool_]
    # Where the teacher sees the class, from 0 to 1: (N, 1, any side, any side).
    maps: NDArray[np.float16]

    @classmethod
    def without_maps(cls, pixels: NDArray[np.float16], labels: NDArray[np.bool_]) -> "Tiles":
        return cls(pixels, labels, np.zeros((len(labels), 1, 1, 1), np.float16))

    def take(self, numbers: NDArray[np.int64]) -> "Tiles":
        return Tiles(self.pixels[numbers], self.labels[numbers], self.maps[numbers])


@dataclass(frozen=True)
class TileSampler:
    """Half of each batch is of the class, however rare that is."""

    tiles: Tiles
    batch: int
    seed: int

    @property
    def pixels_per_step(self) -> int:
        return self.batch * math.prod(self.tiles.pixels.shape[2:])

    def __getitem__(self, step: int) -> Tiles:
        rng, labels = np.random.default_rng([self.seed, step]), self.tiles.labels
        halves = [rng.choice(np.flatnonzero(labels == side), self.batch // 2) for side in (0, 1)]
        drawn = self.tiles.take(np.concatenate(halves))
        flip_and_turn([drawn.pixels, drawn.maps], first=int(rng.integers(8)))
        return drawn


class TileClassification(Objective):
    def __init__(self, network: nn.Module, validation: Tiles) -> None:
        super().__init__()
        self.network = network
        self._pool = TileSampler(validation, POOL_TILES, seed=0)[0]

    def as_batch(self, drawn: Tiles, device: torch.device) -> list[Tensor]:
        pixels, labels, maps = (torch.as_tensor(part).to(device).float() for part in drawn)
        if self.training:
            pixels += BAND_JITTER * torch.randn(*pixels.shape[:2], 1, 1, device=device)
        return [pixels.contiguous(memory_format=torch.channels_last), labels[:, None], maps]

    def tile_logits(self, pixels: Tensor) -> Tensor:
        logits: Tensor = self.network(pixels)
        return logits

    def forward(self, batch: list[Tensor]) -> Tensor:
        return _bce(self.tile_logits(batch[0]), batch[1])

    def assess(self) -> float:
        pixels, labels, _ = self.as_batch(self._pool, training_device())
        logits = torch.cat([self.tile_logits(part) for part in pixels.split(POOL_BATCH)])
        if not torch.isfinite(logits).all():
            raise ModelFault("training diverged: its logits are not finite")
        return average_precision(logits.cpu(), labels.cpu())


class WeakLocalisation(TileClassification):
    """With no teacher the map still learns: its peaks must agree with the tile's label."""

    network: WiseStudent

    def __init__(self, network: nn.Module, validation: Tiles, map_weight: float) -> None:
        super().__init__(network, validation)
        self._map_weight = map_weight

    def tile_logits(self, pixels: Tensor) -> Tensor:
        return self.network.heads(pixels)[0]

    def forward(self, batch: list[Tensor]) -> Tensor:
        pixels, labels, maps = batch
        tile, smoke = self.network.heads(pixels)
        peaks = smoke.flatten(1).topk(math.ceil(PEAK_SHARE * smoke[0].numel()), sorted=False)
        loss = _bce(tile, labels) + _bce(peaks.values, labels.expand_as(peaks.values))
        if self._map_weight:
            targets = functional.interpolate(maps, smoke.shape[2:], mode="bilinear")
            loss = loss + self._map_weight * _bce(smoke, targets)
        return loss


def _bce(logits: Tensor, targets: Tensor) -> Tensor:
    return functional.binary_cross_entropy_with_logits(logits.float(), targets)
