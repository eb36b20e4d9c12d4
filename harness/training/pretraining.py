"""DenseMAE's masked reconstruction, alone or with an EMA teacher (sections 4.2 and 4.3)."""

import copy
from collections.abc import Callable
from typing import Self

import torch
from torch import Tensor, nn

from harness.models.config import EncoderConfig
from harness.models.densemae import Encoder, reconstruction_decoder
from harness.training.batch import Batch
from harness.training.config import Pretraining
from harness.training.loop import Objective
from harness.training.losses import cosine_loss, reconstruction_loss


def block_mask(image: Tensor, ratio: float, block: int) -> Tensor:
    """True where hidden: that share of each crop's blocks."""
    crops, _, rows, columns = image.shape
    order = torch.rand(crops, rows // block * (columns // block), device=image.device)
    last_hidden = order.kthvalue(max(1, round(ratio * order.shape[1])), 1, keepdim=True).values
    hidden = (order <= last_hidden).view(crops, 1, rows // block, columns // block)
    return hidden.repeat_interleave(block, 2).repeat_interleave(block, 3)


class MaskedAutoencoding(Objective):
    best_probe_ap: Tensor

    def __init__(
        self,
        encoder: EncoderConfig,
        config: Pretraining,
        bands: int,
        probe: Callable[[nn.Module], float],
    ) -> None:
        super().__init__()
        self._config, self._probe = config, probe
        self.encoder = Encoder(encoder, bands)
        self.decoder = reconstruction_decoder(encoder, bands)
        self.best_encoder = self._copy_of_encoder()
        self.teacher = self._copy_of_encoder() if config.pretraining == "hybrid" else None
        self.register_buffer("best_probe_ap", torch.tensor(-1.0))

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        if self.teacher:
            self.teacher.eval()
        return self

    def forward(self, batch: Batch) -> Tensor:
        hidden = block_mask(batch.image, self._config.mask_ratio, self._config.mask_block)
        _, embedding = self.encoder(batch.image.masked_fill(hidden, 0))
        judged = hidden & batch.has_data
        loss = reconstruction_loss(self.decoder(embedding).float(), batch.image, judged)
        if self.teacher is None:
            return loss
        _, target = self.teacher(batch.image)
        where = judged if self._config.ema_pixels == "masked" else batch.has_data
        return loss + self._config.ema_weight * cosine_loss(embedding.float(), target, where)

    def after_step(self) -> None:
        if self.teacher is None:
            return
        for slow, fast in zip(
            self.teacher.state_dict().values(), self.encoder.state_dict().values(), strict=True
        ):
            if slow.is_floating_point():
                slow.lerp_(fast, 1 - self._config.ema_momentum)

    def assess(self) -> float:
        probe_ap = self._probe(self.encoder)
        if probe_ap > self.best_probe_ap:
            self.best_probe_ap.fill_(probe_ap)
            self.best_encoder.load_state_dict(self.encoder.state_dict())
        return probe_ap

    def _copy_of_encoder(self) -> Encoder:
        return copy.deepcopy(self.encoder).requires_grad_(False)
