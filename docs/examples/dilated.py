from torch import nn


def dilated(bands: int, channels: int, layers: int) -> nn.Module:
    """From (N, bands, H, W) to logits of (N, 1, H, W)."""
    stack = nn.Sequential(nn.Conv2d(bands, channels, 3, padding=1), nn.ReLU())
    for layer in range(layers):
        stack.append(nn.Conv2d(channels, channels, 3, padding=2**layer, dilation=2**layer))
        stack.extend([nn.BatchNorm2d(channels), nn.ReLU()])
    return stack.append(nn.Conv2d(channels, 1, 1))
