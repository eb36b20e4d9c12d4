"""How to train. Reading it needs no torch."""

from typing import Literal, Self

from pydantic import Field, model_validator

from harness.models.config import Parameters


class Effort(Parameters, frozen=True):
    """What one full training may spend; the same for every candidate of a run."""

    steps: int = Field(ge=1, le=10_000_000)
    pretrain_steps: int = Field(ge=1, le=10_000_000)
    batch_pixels: int = Field(ge=1024, le=100_000_000)

    def batch(self, crop: int) -> int:
        return max(4, self.batch_pixels // crop**2)


class Rates(Parameters, frozen=True):
    learning_rate: float = Field(default=0.01, gt=0, le=10)
    weight_decay: float = Field(default=0.01, ge=0, le=1)


class Recipe(Rates, frozen=True):
    # None suits it to the network.
    crop: int | None = Field(default=None, ge=32, le=2048, multiple_of=16)
    fire_share: float = Field(default=0.5, gt=0, le=1)
    hard_negative_share: float = Field(default=0.25, ge=0, lt=1)
    # Of the crops, the fraction into which a large saturated fire is drawn.
    large_fire_share: float = Field(default=0.06, ge=0, le=1)
    dice_weight: float = Field(default=0.0, ge=0, le=100)
    # Each crop's contrast and size are multiplied by up to this factor, or its inverse.
    gain_jitter: float = Field(default=1.0, ge=1, le=100)
    zoom_jitter: float = Field(default=1.0, ge=1, le=4)
    teacher_weight: float = Field(default=0.0, ge=0, le=100)
    transfer: Literal["random", "finetune", "frozen"] = "random"

    @model_validator(mode="after")
    def _shares_fit(self) -> Self:
        if self.fire_share + self.hard_negative_share > 1:
            raise ValueError("fire_share and hard_negative_share add up to over 1. Lower one")
        return self


class Pretraining(Parameters, frozen=True):
    pretraining: Literal["mae", "hybrid"] = "mae"
    mask_ratio: float = Field(default=0.6, gt=0, lt=1)
    mask_block: Literal[1, 2, 4, 8, 16] = 2
    ema_weight: float = Field(default=0.02, gt=0, le=100)
    ema_momentum: float = Field(default=0.996, ge=0, lt=1)
    ema_pixels: Literal["valid", "masked"] = "valid"
