"""HR-U-Net++: the paper's supervised reference."""

import segmentation_models_pytorch as smp
from torch import Tensor, nn

from harness.models.config import UnetPlusPlusConfig
from harness.models.layers import INITIAL_LOGIT, Compress, Refinement


class UnetPlusPlus(nn.Module):
    def __init__(self, config: UnetPlusPlusConfig, bands: int) -> None:
        super().__init__()
        self.compress = Compress() if config.compress_input else nn.Identity()
        self.coarse = smp.UnetPlusPlus(
            encoder_name="tu-efficientnet_b0",
            encoder_weights=None,
            encoder_depth=config.depth,
            decoder_channels=[config.head_width] * config.depth,
            in_channels=bands,
        )
        # timm keeps, and runs, the stages below the depth that was asked for.
        encoder = self.coarse.encoder.model
        encoder.blocks = encoder.blocks[: encoder.feature_info.get("stage")[-1]]
        nn.init.constant_(self.coarse.segmentation_head[0].bias, INITIAL_LOGIT)
        self.refinement = None
        if config.refinement:
            self.refinement = Refinement(bands, config.head_width, "relu")

    def forward(self, image: Tensor) -> Tensor:
        image = self.compress(image)
        # EfficientNet halves at once, so its only full-resolution feature map is the image.
        logits: Tensor = self.coarse(image)
        return self.refinement(image, logits) if self.refinement else logits
