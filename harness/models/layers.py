"""Building blocks, made only of operators that TensorRT 7.1 reads."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from harness.models.config import Activation, Norm

ACTIVATIONS = {"gelu": nn.GELU, "relu": nn.ReLU, "silu": nn.SiLU}
NORM_GROUPS = 8
# Starting near the rarity of fire saves the steps that would only learn it.
INITIAL_LOGIT = -5.0
# In scaled units. It keeps quantisation steps on flat ground from counting as contrast.
MIN_TEXTURE = 0.01


def conv_unit(
    inputs: int,
    outputs: int,
    norm: Norm,
    activation: Activation,
    *,
    kernel: int = 3,
    stride: int = 1,
    dilation: int = 1,
    groups: int = 1,
) -> nn.Sequential:
    padding = (dilation * (kernel - 1) + 2 - stride) // 2
    conv = nn.Conv2d(inputs, outputs, kernel, stride, padding, dilation, groups, norm == "none")
    normalise: nn.Module = nn.Identity()
    if norm == "batch":
        normalise = nn.BatchNorm2d(outputs)
    elif norm == "group":
        normalise = nn.GroupNorm(math.gcd(NORM_GROUPS, outputs), outputs)
    return nn.Sequential(conv, normalise, ACTIVATIONS[activation]())


def logit_layer(inputs: int, outputs: int = 1) -> nn.Conv2d:
    layer = nn.Conv2d(inputs, outputs, 1)
    assert layer.bias is not None
    nn.init.constant_(layer.bias, INITIAL_LOGIT)
    return layer


def double_size(logits: Tensor) -> Tensor:
    return functional.interpolate(logits, scale_factor=2.0, mode="bilinear")


class Compress(nn.Module):
    """A signed logarithm, so that one hot fire neither swamps a norm nor overflows FP16."""

    def forward(self, image: Tensor) -> Tensor:
        # Not 1 + relu(x) - x for the denominator, which is 0 in FP16 from x = 2048.
        return torch.log((1 + image.relu()) / (1 + (-image).relu()))


class HighPass(nn.Module):
    """Each pixel less the mean around it, so that a fire looks alike on warm and cold ground."""

    def __init__(self, side: int) -> None:
        super().__init__()
        self.mean = nn.AvgPool2d(side, 1, side // 2, count_include_pad=False)

    def forward(self, image: Tensor) -> Tensor:
        mean: Tensor = self.mean(image)
        return image - mean


class LocalContrast(nn.Module):
    """A 3 x 3 high pass divided by its mean magnitude in a window.

    A faint fire on quiet ground then gives as large a value as a bright one on textured ground.
    """

    def __init__(self, side: int) -> None:
        super().__init__()
        self.high_pass = HighPass(3)
        self.mean = nn.AvgPool2d(side, 1, side // 2, count_include_pad=False)

    def forward(self, image: Tensor) -> Tensor:
        detail: Tensor = self.high_pass(image)
        texture: Tensor = self.mean(detail.abs())
        return detail / (texture + MIN_TEXTURE)


class Extremes(nn.Module):
    """How far each pixel is under the highest around it, and over the lowest: twice the bands.

    A few convolutions cannot learn either, and the first is exactly 0 on a peak of any height.
    """

    def __init__(self, side: int) -> None:
        super().__init__()
        self.highest = nn.MaxPool2d(side, 1, side // 2)

    def forward(self, image: Tensor) -> Tensor:
        both_ways = torch.cat([image, -image], dim=1)
        highest: Tensor = self.highest(both_ways)
        return highest - both_ways


class Refinement(nn.Module):
    """Final logits from full-resolution features and coarse logits (the paper's section 4.1)."""

    def __init__(self, features: int, hidden: int, activation: Activation) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            conv_unit(features + 1, hidden, "batch", activation), nn.Conv2d(hidden, 1, 1)
        )

    def forward(self, features: Tensor, coarse_logits: Tensor) -> Tensor:
        correction: Tensor = self.layers(torch.cat([features, coarse_logits], dim=1))
        return coarse_logits + correction
