"""From a configuration to a network."""

import torch
from torch import nn

from harness.models.config import (
    DenseMaeConfig,
    NetworkConfig,
    OwnFamilyConfig,
    UnetConfig,
    UnetPlusPlusConfig,
    WiseConfig,
)
from harness.models.densemae import DenseMae
from harness.models.own import OwnNetwork
from harness.models.unet import Unet
from harness.models.wise import WiseStudent


def build_network(config: NetworkConfig, bands: int, seed: int) -> nn.Module:
    """A network from (N, bands, H, W) to logits. Equal seeds give equal weights."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        match config:
            case DenseMaeConfig():
                return DenseMae(config, bands)
            case UnetConfig():
                return Unet(config, bands)
            case UnetPlusPlusConfig():
                # Its libraries take seconds to import.
                from harness.models.unetpp import UnetPlusPlus

                return UnetPlusPlus(config, bands)
            case WiseConfig():
                return WiseStudent(config, bands)
            case OwnFamilyConfig():
                return OwnNetwork(config, bands)
