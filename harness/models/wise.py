"""The WISE student (Table A.1 of its paper): a tile score and a smoke map in one pass.

The table ends at the Lite-ASPP. One 3 x 3 convolution at full size accounts for the weights and
operations that Table 1 has beyond that, so the map's head is built so.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from harness.models.config import WiseConfig
from harness.models.layers import Compress, conv_unit

ATTENTION_REDUCTION = 8


class ChannelAttention(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        hidden = max(2, channels // ATTENTION_REDUCTION)
        self.gate = nn.Sequential(
            nn.AdaptiveAvgPool2d(1),
            nn.Conv2d(channels, hidden, 1),
            nn.ReLU(),
            nn.Conv2d(hidden, channels, 1),
            nn.Sigmoid(),
        )

    def forward(self, features: Tensor) -> Tensor:
        gate: Tensor = self.gate(features)
        return features * gate


class LiteAspp(nn.Module):
    def __init__(self, inputs: int, outputs: int, config: WiseConfig) -> None:
        super().__init__()
        rates = [config.dilation * number for number in range(1, config.branches + 1)]
        self.branches = nn.ModuleList([conv_unit(inputs, outputs, config.norm, "relu", kernel=1)])
        self.branches.extend(_separable(inputs, outputs, config, rate) for rate in rates)
        merged = outputs * len(self.branches)
        self.projection = conv_unit(merged, outputs, config.norm, "relu", kernel=1)

    def forward(self, features: Tensor) -> Tensor:
        projected: Tensor = self.projection(torch.cat([one(features) for one in self.branches], 1))
        return projected


class WiseStudent(nn.Module):
    """Gives (N, 1 + H x W): the tile's logit, then the map's. Runtimes return one output."""

    def __init__(self, config: WiseConfig, bands: int) -> None:
        super().__init__()
        stem, shallow, deep = (max(4, round(full * config.width)) for full in (32, 64, 128))
        self.shrink, self._is_fine = config.shrink, config.map_head == "fine"

        def block(inputs: int, outputs: int) -> nn.Module:
            attention = ChannelAttention(outputs) if config.attention else nn.Identity()
            return nn.Sequential(_separable(inputs, outputs, config), attention)

        self.encoder = nn.Sequential(
            Compress(),
            _separable(bands, stem, config),
            block(stem, shallow),
            conv_unit(shallow, shallow, config.norm, "relu", stride=2),
            block(shallow, deep),
            LiteAspp(deep, shallow, config),
        )
        self.tile_head = nn.Linear(2 * shallow, 1)
        self.map_head = nn.Sequential(
            conv_unit(shallow, stem, config.norm, "relu"), nn.Conv2d(stem, 1, 1)
        )

    def heads(self, shrunk: Tensor) -> tuple[Tensor, Tensor]:
        """(N, 1) and a smaller map, from tiles that are already shrunk, as in training."""
        features = self.encoder(shrunk)
        # The mean alone would drown a small plume.
        pooled = torch.cat([features.mean((2, 3)), features.amax((2, 3))], 1)
        if self._is_fine:
            features = functional.interpolate(features, scale_factor=2.0)
        return self.tile_head(pooled), self.map_head(features)

    def forward(self, image: Tensor) -> Tensor:
        tile, smoke = self.heads(shrunken(image, self.shrink))
        if (factor := self.shrink * (1 if self._is_fine else 2)) > 1:
            smoke = functional.interpolate(smoke, scale_factor=float(factor), mode="bilinear")
        return torch.cat([tile, smoke.flatten(1)], 1)


def shrunken(image: Tensor, factor: int) -> Tensor:
    return functional.avg_pool2d(image, factor) if factor > 1 else image


def _separable(inputs: int, outputs: int, config: WiseConfig, dilation: int = 1) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, inputs, 3, 1, dilation, dilation, inputs, bias=False),
        conv_unit(inputs, outputs, config.norm, "relu", kernel=1),
    )
