"""Running an ONNX model on this CPU, without torch."""

import os
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from harness.data.tiling import whole_batches
from harness.errors import InputError, ModelFault
from harness.storage import atomic_path


class OnnxModel:
    """Maps (N, bands, H, W) to the model's first output, for any N."""

    def __init__(self, model: Path | bytes, *, optimise: bool = True) -> None:
        options = onnxruntime.SessionOptions()
        if not optimise:
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.log_severity_level = 4
        options.intra_op_num_threads = _usable_cores()
        # Idle threads would spin on the cores that training or timing needs next.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        try:
            self._session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        # ONNX Runtime's exceptions share no base class.
        except Exception as error:
            raise ModelFault(f"ONNX Runtime cannot load it: {error}") from None
        self._input = self._session.get_inputs()[0]

    def __call__(self, tiles: NDArray[np.float32]) -> NDArray[np.float32]:
        batch = self._input.shape[0]
        padded = whole_batches(tiles, batch)
        if self._input.type == "tensor(float16)":
            padded = padded.astype(np.float16)
        try:
            outputs = [
                self._session.run(None, {self._input.name: part})[0]
                for part in padded.reshape(-1, batch, *tiles.shape[1:])
            ]
            return np.concatenate(outputs, dtype=np.float32)[: len(tiles)]
        except Exception as error:
            raise ModelFault(f"ONNX Runtime cannot run it: {error}") from None


def load_onnx(path: Path) -> onnx.ModelProto:
    try:
        return onnx.load(path, format="protobuf")
    except (DecodeError, onnx.checker.ValidationError):
        raise InputError(f"{path}: is not a whole ONNX model. Export it again.") from None


def copy_with_input_shape(
    source: Path, target: Path, shape: tuple[int, ...], first_output: str
) -> None:
    """Fix a model to the input shape that a search times, and put `first_output` first."""
    model = load_onnx(source)
    model.graph.output.sort(key=lambda output: output.name != first_output)
    weights = {tensor.name for tensor in model.graph.initializer}
    inputs = [entry for entry in model.graph.input if entry.name not in weights]
    if len(inputs) != 1:
        raise InputError(f"{source}: has {len(inputs)} inputs. Export it with the image alone.")
    axes = inputs[0].type.tensor_type.shape.dim
    found = tuple(axis.dim_value or wanted for axis, wanted in zip(axes, shape, strict=False))
    if len(axes) != len(shape) or found[1:] != shape[1:]:
        raise InputError(
            f"{source}: takes {found}, and tiles here are {shape}. Set --tile to match it, or "
            "export it with that shape."
        )
    _replace_reshape_batch(model.graph, found[0], shape[0])
    for axis, length in zip(axes, shape, strict=True):
        axis.dim_value = length
    del model.graph.value_info[:]
    for output in model.graph.output:
        for axis in output.type.tensor_type.shape.dim[:1]:
            axis.dim_value = shape[0]
    with atomic_path(target) as draft:
        onnx.save(model, draft)
        try:
            OnnxModel(draft)(np.zeros(shape, np.float32))
        except ModelFault as fault:
            raise InputError(f"{source}: {fault}. Export it for input {shape}.") from None


def _replace_reshape_batch(graph: onnx.GraphProto, old_batch: int, new_batch: int) -> None:
    """A graph with folded shapes, as TensorRT 7 needs, has its batch size in each Reshape."""
    names = {node.input[1] for node in graph.node if node.op_type == "Reshape"}
    for node in graph.node:
        if node.op_type == "Constant" and node.output[0] in names and node.attribute[0].t.dims:
            target = onnx.numpy_helper.to_array(node.attribute[0].t).copy()
            if len(target) > 2 and target[0] == old_batch:
                target[0] = new_batch
                node.attribute[0].t.CopyFrom(onnx.numpy_helper.from_array(target))


def _usable_cores() -> int:
    """0 lets ONNX Runtime choose, but it would ignore a CPU set such as a container's."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 0
    return 0 if cores == os.cpu_count() else cores
