"""Writing a network as ONNX that the target's TensorRT reads, checked against torch."""

import copy
import warnings
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import nn

from harness.errors import ModelFault
from harness.farm.jetson.instance_norm import rewrite_instance_norms
from harness.models.inference import OnnxModel
from harness.storage import atomic_path

DEFAULT_OPSET = 13
TENSORRT_7_OPSET = 11
LOGIT_TOLERANCE = 2e-3


def export_onnx(
    network: nn.Module,
    path: Path,
    shape: tuple[int, ...],
    opset: int = DEFAULT_OPSET,
    metadata: dict[str, str] | None = None,
) -> None:
    network = copy.deepcopy(network).cpu().eval()
    generator = torch.Generator().manual_seed(0)
    image = torch.randn(shape, generator=generator)
    image[..., ::37, ::41] *= 30
    with atomic_path(path) as draft, torch.no_grad():
        try:
            # The default exporter writes opset 18 whatever it is asked for.
            with warnings.catch_warnings(action="ignore"):
                torch.onnx.export(
                    network,
                    (image,),
                    draft,
                    input_names=["image"],
                    output_names=["logits"],
                    opset_version=opset,
                    dynamo=False,
                )
            # The last tile alone shows a wrong graph, and one that mixes the tiles of a batch.
            expected = network(image[-1:]).numpy()
        except (RuntimeError, ValueError, TypeError) as error:
            raise ModelFault(f"does not export to opset {opset}: {error}") from error
        model = onnx.load(draft)
        if opset == TENSORRT_7_OPSET:
            rewrite_instance_norms(model)
        onnx.helper.set_model_props(model, metadata or {})
        onnx.save(model, draft)
        saved = {entry.domain: entry.version for entry in model.opset_import}
        if saved != {"": opset}:
            raise ModelFault(f"was saved with opsets {saved}, not {opset}")
        error_logits = np.abs(OnnxModel(draft)(image.numpy())[-1] - expected[0]).max()
        if not error_logits <= LOGIT_TOLERANCE * max(1, np.abs(expected).max()):
            raise ModelFault(f"its ONNX differs from torch by {error_logits:.3g} logits")


def with_distinct_weights(network: nn.Module) -> nn.Module:
    """For sizing an untrained network: the exporter merges equal tensors, as fresh norms have."""
    generator = torch.Generator().manual_seed(0)
    with torch.no_grad():
        for tensor in network.state_dict().values():
            if tensor.is_floating_point():
                tensor += 0.01 * torch.rand(tensor.shape, generator=generator)
    return network
