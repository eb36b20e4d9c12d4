"""The DenseMAE encoder (Table 2 of the paper), its light decoder, and its heads."""

from torch import Tensor, nn

from harness.models.config import DenseMaeConfig, EncoderConfig
from harness.models.layers import (
    ACTIVATIONS,
    Compress,
    Refinement,
    conv_unit,
    double_size,
    logit_layer,
)

STEM_CHANNELS = 32
BODY_CHANNELS = (64, 96, 96, 128, 128)
DECODER_CHANNELS = 64
REFINEMENT_CHANNELS = 16
CONTEXT_DROPOUT = 0.1


class Encoder(nn.Module):
    def __init__(self, config: EncoderConfig, bands: int) -> None:
        super().__init__()
        style = (config.norm, config.activation)
        stem_channels, channels = config.channels(STEM_CHANNELS), config.channels(BODY_CHANNELS[0])
        self.stem = nn.Sequential(
            Compress() if config.compress_input else nn.Identity(),
            conv_unit(bands, stem_channels, *style),
        )
        self.body = nn.Sequential(nn.Conv2d(stem_channels, channels, 3, stride=2, padding=1))
        for number, dilation in enumerate(config.body_dilations):
            outputs = config.channels(BODY_CHANNELS[min(number, len(BODY_CHANNELS) - 1)])
            self.body.append(conv_unit(channels, outputs, *style, dilation=dilation))
            channels = outputs
        self.body.append(conv_unit(channels, config.embedding, "none", style[1], kernel=1))

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        """The stem's features at full resolution, and the embedding at half."""
        features = self.stem(image)
        return features, self.body(features)


def reconstruction_decoder(config: EncoderConfig, bands: int) -> nn.Sequential:
    hidden, activation = config.channels(DECODER_CHANNELS), ACTIVATIONS[config.activation]
    return nn.Sequential(
        nn.Conv2d(config.embedding, hidden, 1),
        activation(),
        nn.Conv2d(hidden, hidden, 3, padding=1),
        activation(),
        nn.Conv2d(hidden, bands, 1),
    )


class DenseMae(nn.Module):
    def __init__(self, config: DenseMaeConfig, bands: int) -> None:
        super().__init__()
        self.encoder = Encoder(config, bands)
        self.head = _head(config)
        self.l2_normalise = config.l2_normalise
        self.refinement = None
        if config.refinement:
            channels = config.channels(STEM_CHANNELS), config.channels(REFINEMENT_CHANNELS)
            self.refinement = Refinement(*channels, config.activation)

    def forward(self, image: Tensor) -> Tensor:
        features, embedding = self.encoder(image)
        if self.l2_normalise:
            # The usual epsilon of 1e-12 is zero in FP16.
            embedding = embedding / ((embedding * embedding).sum(1, keepdim=True) + 1e-4).sqrt()
        logits = double_size(self.head(embedding))
        return self.refinement(features, logits) if self.refinement else logits


class _DepthwiseResidual(nn.Module):
    def __init__(self, channels: int, dilation: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(
            conv_unit(channels, channels, "batch", "silu", dilation=dilation, groups=channels),
            conv_unit(channels, channels, "batch", "silu", kernel=1),
        )

    def forward(self, features: Tensor) -> Tensor:
        change: Tensor = self.branch(features)
        return features + change


def _head(config: DenseMaeConfig) -> nn.Module:
    if config.head == "linear":
        return logit_layer(config.embedding)
    hidden, count = config.head_width, range(config.head_blocks)
    blocks: list[nn.Module]
    if config.head == "context":
        blocks = [conv_unit(hidden, hidden, "batch", "silu"), nn.Dropout2d(CONTEXT_DROPOUT)]
    elif config.head == "trt":
        blocks = [conv_unit(hidden, hidden, "batch", "silu") for _ in count]
    else:
        blocks = [_DepthwiseResidual(hidden, dilation=2 ** (number % 3)) for number in count]
    projection = conv_unit(config.embedding, hidden, "batch", "silu", kernel=1)
    return nn.Sequential(projection, *blocks, logit_layer(hidden))
