"""Supervised training of a network that gives one logit for each pixel."""

from collections.abc import Sequence
from typing import Self

import torch
from torch import Tensor, nn

from harness.data.crops import CropSampler
from harness.data.scene_cache import Scene
from harness.errors import ModelFault
from harness.metrics import average_precision
from harness.training.batch import Batch
from harness.training.config import Recipe
from harness.training.hardware import training_device
from harness.training.jitter import jittered
from harness.training.loop import Objective
from harness.training.losses import deep_supervision_loss, dice_loss, masked_bce

POOL_PIXELS = 200_000


def biased_sampler(
    scenes: Sequence[Scene],
    recipe: Recipe,
    *,
    crop: int,
    batch: int,
    seed: int,
    augment: bool = True,
) -> CropSampler:
    fire, bright = recipe.fire_share, recipe.hard_negative_share
    return CropSampler(
        scenes,
        {"fire": fire, "bright": bright, "any": 1 - fire - bright},
        crop=crop,
        batch=batch,
        seed=seed,
        large_fire_share=recipe.large_fire_share * augment,
        vary_scaling=augment,
    )


def fixed_pool(scenes: Sequence[Scene], crop: int, pixels: int = POOL_PIXELS) -> Batch:
    """The same crops for every model and seed."""
    sampler = biased_sampler(
        scenes, Recipe(), crop=crop, batch=max(8, pixels // crop**2), seed=0, augment=False
    )
    return Batch.of(sampler[0], training_device())


class Segmentation(Objective):
    def __init__(
        self,
        network: nn.Module,
        recipe: Recipe,
        pool: Batch,
        *,
        deep_supervision: bool = False,
        teacher: nn.Module | None = None,
    ) -> None:
        super().__init__()
        self.network, self.teacher = network, teacher
        self._recipe, self._pool, self._deep_supervision = recipe, pool, deep_supervision
        self._frozen = [teacher] if teacher else []
        if recipe.transfer == "frozen":
            self._frozen.append(network.get_submodule("encoder"))
        for part in self._frozen:
            part.requires_grad_(False)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        # Otherwise a frozen part's batch statistics would go on changing.
        for part in self._frozen:
            part.eval()
        return self

    def forward(self, batch: Batch) -> Tensor:
        batch = jittered(batch, self._recipe.gain_jitter, self._recipe.zoom_jitter)
        logits = self.network(batch.image).float()
        loss = masked_bce(logits, batch.fire, batch.judged)
        if self._recipe.dice_weight:
            loss = loss + self._recipe.dice_weight * dice_loss(logits, batch.fire, batch.judged)
        if self._deep_supervision:
            loss = loss + deep_supervision_loss(logits, batch.fire, batch.judged)
        if self.teacher:
            soft_labels = self.teacher(batch.image).float().sigmoid()
            distilled = masked_bce(logits, soft_labels, batch.judged)
            loss = loss + self._recipe.teacher_weight * distilled
        return loss

    def assess(self) -> float:
        logits = self.network(self._pool.image)
        if not torch.isfinite(logits).all():
            raise ModelFault("training diverged: its logits are not finite")
        return average_precision(logits.cpu(), self._pool.fire.cpu(), self._pool.judged.cpu())
