"""Losses. A pixel outside `where` adds nothing and gets no gradient."""

import torch
from torch import Tensor
from torch.nn import functional

DEEP_SUPERVISION_FACTORS = (2, 4)


def masked_mean(values: Tensor, where: Tensor) -> Tensor:
    return torch.where(where, values, 0).sum() / where.sum().clamp(min=1)


def masked_bce(logits: Tensor, target: Tensor, where: Tensor) -> Tensor:
    losses = functional.binary_cross_entropy_with_logits(logits, target.float(), reduction="none")
    return masked_mean(losses, where)


def dice_loss(logits: Tensor, fire: Tensor, where: Tensor) -> Tensor:
    """Over the whole batch, since most crops alone hold a pixel or two of fire."""
    chance, fire = torch.where(where, logits.sigmoid(), 0), fire & where
    return 1 - (2 * (chance * fire).sum() + 1) / (chance.sum() + fire.sum() + 1)


def deep_supervision_loss(logits: Tensor, fire: Tensor, where: Tensor) -> Tensor:
    """BCE on shrunken logits. Shrinking by the maximum keeps a one-pixel fire a fire."""
    maps = torch.cat([torch.where(where, logits, -1e4), (fire & where).float(), where.float()], 1)
    losses = []
    for factor in DEEP_SUPERVISION_FACTORS:
        small_logits, small_fire, small_where = functional.max_pool2d(maps, factor).split(1, 1)
        losses.append(masked_bce(small_logits, small_fire, small_where > 0))
    return torch.stack(losses).mean()


def halve_mask(mask: Tensor) -> Tensor:
    """Nearest-neighbour."""
    return mask[..., ::2, ::2]


def reconstruction_loss(predicted: Tensor, image: Tensor, where: Tensor) -> Tensor:
    """L1 against the image averaged to half resolution; `where` is at full resolution."""
    error = (predicted - functional.avg_pool2d(image, 2)).abs().mean(1, keepdim=True)
    return masked_mean(error, halve_mask(where))


def cosine_loss(student: Tensor, teacher: Tensor, where: Tensor) -> Tensor:
    """Between embeddings at half resolution; `where` is at full resolution."""
    distance = 1 - functional.cosine_similarity(student, teacher, dim=1).unsqueeze(1)
    return masked_mean(distance, halve_mask(where))
