"""More variety from few scenes. It suits targets that are resolved, not sub-pixel fires."""

import math
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional

from harness.training.batch import Batch


def jittered(batch: Batch, gain: float, zoom: float) -> Batch:
    if gain > 1:
        batch = replace(batch, image=batch.image * _factors(batch, gain)[:, None, None, None])
    return _zoomed_and_turned(batch, zoom) if zoom > 1 else batch


def _factors(batch: Batch, most: float) -> Tensor:
    return torch.pow(most, 2 * torch.rand(len(batch.image), device=batch.image.device) - 1)


def _zoomed_and_turned(batch: Batch, zoom: float) -> Batch:
    scale = _factors(batch, zoom)
    angle = torch.rand_like(scale) * math.pi / 2
    cos, sin, zero = scale * angle.cos(), scale * angle.sin(), torch.zeros_like(scale)
    matrices = torch.stack([cos, -sin, zero, sin, cos, zero], 1).view(-1, 2, 3)
    planes = torch.cat([batch.image, batch.has_data, batch.fire, batch.judged], 1)
    # Places in bfloat16 would be off by a good part of a pixel.
    with torch.autocast(planes.device.type, enabled=False):
        grid = functional.affine_grid(matrices, list(planes.shape), align_corners=False)
        moved = functional.grid_sample(
            planes, grid, padding_mode="reflection", align_corners=False
        )
    has_data, fire, judged = moved[:, -3:].split(1, 1)
    image = moved[:, :-3].contiguous(memory_format=torch.channels_last)
    return Batch(image, has_data > 0.99, fire > 0.5, judged > 0.99)
