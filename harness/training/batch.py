"""A batch of crops as tensors on the training device."""

from dataclasses import dataclass

import torch
from torch import Tensor

from harness.data.crops import Crops
from harness.data.masks import FIRE, IGNORED


@dataclass(frozen=True)
class Batch:
    image: Tensor  # no-data is filled
    has_data: Tensor
    fire: Tensor
    judged: Tensor  # has data and a label

    @classmethod
    def of(cls, crops: Crops, device: torch.device) -> "Batch":
        pixels, has_data, labels = (
            torch.as_tensor(array).to(device, non_blocking=True) for array in crops
        )
        image = pixels.contiguous(memory_format=torch.channels_last)
        return cls(image, has_data, labels == FIRE, labels != IGNORED)
