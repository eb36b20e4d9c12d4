"""One untrained model of each family, with the hottest input that scaling can produce."""

from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from harness.data.scaling import SCALED_LIMIT
from harness.farm.graph import Graph, load_graph
from harness.models.build import build_network
from harness.models.config import FAMILIES, NetworkConfig, WiseConfig
from harness.models.export import export_onnx, with_distinct_weights
from harness.models.inference import OnnxModel

INPUT_SHAPE = (2, 1, 224, 224)
FAMILY_CONFIGS: dict[str, NetworkConfig] = {
    **{family: config_type() for family, config_type in FAMILIES.items()},
    "wise": WiseConfig(),
}


@dataclass(frozen=True)
class SampleModel:
    graph: Graph
    inputs: NDArray[np.float32]
    expected_outputs: NDArray[np.float32]
    """From ONNX Runtime in FP32 on the workstation."""


def make_hottest_input() -> NDArray[np.float32]:
    """Return a tile of noise, and one with saturated fires of several sizes and a cold pixel."""
    tiles = np.random.default_rng(0).normal(size=INPUT_SHAPE).astype(np.float32)
    for corner, side in ((0, 2), (40, 1), (80, 5), (140, 20)):
        tiles[-1, :, corner : corner + side, corner : corner + side] = SCALED_LIMIT
    tiles[-1, :, 200, 20] = -SCALED_LIMIT
    return tiles


def make_sample_model(family: str, opset: int) -> SampleModel:
    inputs = make_hottest_input()
    network = with_distinct_weights(build_network(FAMILY_CONFIGS[family], INPUT_SHAPE[1], seed=0))
    _calibrate_batch_norms(network, inputs)
    with TemporaryDirectory() as directory:
        path = Path(directory, f"{family}.onnx")
        export_onnx(network, path, INPUT_SHAPE, opset)
        graph = replace(load_graph(path), name=family)
        return SampleModel(graph, inputs, OnnxModel(path)(inputs))


def _calibrate_batch_norms(network: nn.Module, inputs: NDArray[np.float32]) -> None:
    """With their initial statistics the output is nearly constant, which would hide an error."""
    for module in network.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = 1.0
    with torch.no_grad():
        network.train()(torch.from_numpy(inputs))
