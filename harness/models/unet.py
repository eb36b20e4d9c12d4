"""A small multi-scale U-Net that need not compute anything at full resolution.

A strided stem packs neighbouring pixels into channels, and the last layer unpacks one logit for
each of them, so single pixels are still told apart.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from harness.models.config import UnetConfig
from harness.models.layers import (
    Compress,
    Extremes,
    HighPass,
    LocalContrast,
    conv_unit,
    logit_layer,
)


class Unet(nn.Module):
    def __init__(self, config: UnetConfig, bands: int) -> None:
        super().__init__()
        style = (config.norm, config.activation)
        # Each level adds half the first one's channels, in the steps of 8 that tensor cores take.
        growth = max(8, config.channels // 16 * 8)
        widths = [config.channels + level * growth for level in range(config.levels)]
        self.stride = config.stride
        self.high_pass = HighPass(config.high_pass) if config.high_pass else nn.Identity()
        self.extremes = Extremes(config.extremes) if config.extremes else nn.Identity()
        self.contrast = LocalContrast(config.contrast_input) if config.contrast_input else None
        self.has_level_input = config.level_input
        bands *= (2 if config.extremes else 1) + config.level_input + bool(config.contrast_input)
        self.compress = Compress() if config.compress_input else nn.Identity()
        self.down, self.narrow, self.up = nn.ModuleList(), nn.ModuleList(), nn.ModuleList()
        for level, width in enumerate(widths):
            inputs, stride = (widths[level - 1], 2) if level else (bands, config.stride)
            entry = conv_unit(inputs, width, *style, kernel=stride + 2, stride=stride)
            blocks = [conv_unit(width, width, *style) for _ in range(config.blocks)]
            self.down.append(nn.Sequential(entry, *blocks))
            if level:
                self.narrow.insert(0, nn.Conv2d(width, inputs, 1))
                self.up.insert(0, conv_unit(inputs, inputs, *style))
        self.logits = logit_layer(widths[0], config.stride**2)

    def forward(self, image: Tensor) -> Tensor:
        inputs = [self.extremes(self.high_pass(image))]
        inputs += [image] if self.has_level_input else []
        inputs += [self.contrast(image)] if self.contrast else []
        skips = [self.compress(torch.cat(inputs, 1) if len(inputs) > 1 else inputs[0])]
        for level in self.down:
            skips.append(level(skips[-1]))
        features = skips.pop()
        for narrow, up in zip(self.narrow, self.up, strict=True):
            features = up(skips.pop() + functional.interpolate(narrow(features), scale_factor=2.0))
        logits: Tensor = self.logits(features)
        return functional.pixel_shuffle(logits, self.stride) if self.stride > 1 else logits
