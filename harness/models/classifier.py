"""Pretrained tile classifiers from timm, and where in a tile they look."""

from collections.abc import Sequence

import timm
import torch
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError
from torch import Tensor, nn
from torch.nn import functional

from harness.errors import InputError
from harness.models.layers import Compress

HUB_NAMES = {
    "resnet18": "resnet18.a1_in1k",
    "resnet50": "resnet50.a1_in1k",
    "mobilenetv2": "mobilenetv2_100.ra_in1k",
}
CAM_LAYERS = ("layer2", "layer3", "layer4")


class Classifier(nn.Module):
    """Gives (N, 1) logits. timm spreads the first layer's RGB weights over any band count."""

    def __init__(self, name: str, bands: int, *, pretrained: bool) -> None:
        super().__init__()
        self.compress = Compress()
        try:
            self.body = timm.create_model(
                HUB_NAMES[name], pretrained, in_chans=bands, num_classes=1
            )
        except (HfHubHTTPError, LocalEntryNotFoundError):
            raise InputError(
                f"timm/{HUB_NAMES[name]}: could not be fetched from huggingface.co. Connect once, "
                "or set HF_HUB_CACHE to a folder that holds it."
            ) from None

    def forward(self, image: Tensor) -> Tensor:
        logits: Tensor = self.body(self.compress(image))
        return logits


def grad_cams(
    network: nn.Module, layers: Sequence[nn.Module], image: Tensor
) -> tuple[Tensor, list[Tensor]]:
    """The logits, and for each layer its Grad-CAM of (N, 1, h, w). The network is in eval mode."""
    activations: list[Tensor] = []
    hooks = [
        one.register_forward_hook(lambda *seen: activations.append(seen[2])) for one in layers
    ]
    with torch.enable_grad():
        logits = network(image)
        gradients = torch.autograd.grad(logits.sum(), activations)
    for hook in hooks:
        hook.remove()
    return logits.detach(), [
        (gradient.mean((2, 3), keepdim=True) * activation.detach()).sum(1, keepdim=True).relu()
        for gradient, activation in zip(gradients, activations, strict=True)
    ]


def fused_cam(classifier: Classifier, image: Tensor, side: int) -> tuple[Tensor, Tensor]:
    """The logits, and the mean of a ResNet's layers 2 to 4, each and all scaled to a peak of 1."""
    layers = [classifier.body.get_submodule(name) for name in CAM_LAYERS]
    logits, cams = grad_cams(classifier, layers, image)
    resized = [functional.interpolate(_to_peak_one(cam), side, mode="bilinear") for cam in cams]
    return logits, _to_peak_one(torch.stack(resized).mean(0))


def _to_peak_one(maps: Tensor) -> Tensor:
    return maps / maps.amax((2, 3), keepdim=True).clamp(min=1e-12)
