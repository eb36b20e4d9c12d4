"""Rewriting InstanceNormalization, and so PyTorch's GroupNorm, into a form for TensorRT 7.1.3.

PyTorch exports GroupNorm as a Reshape to three axes, an InstanceNormalization, and a Reshape to
the `Shape` of the input. In 7.1.3 the second Reshape makes all later dimensions dynamic, which the
parser rejects at the next norm, and the plugin reads a fourth axis whatever the rank is. A mean
and variance of plain operators would avoid the plugin, but their squares overflow FP16.
"""

import math
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

NORM = "InstanceNormalization"
# The operators of shape arithmetic. The exporter also shares equal weights through Identity,
# whose result the parser does not accept as a norm's scale or bias.
FOLDED_OPERATORS = {
    *("Add", "Cast", "Concat", "Constant", "Div", "Floor", "Gather", "Identity", "Mul"),
    *("Reshape", "Slice", "Squeeze", "Sub", "Unsqueeze"),
}

Array = NDArray[Any]


def rewrite_instance_norms(model: onnx.ModelProto) -> None:
    """Give each norm a static input of four axes, in place. The model's results do not change.

    A norm whose input shape cannot be inferred is left for the parser to reject.
    """
    if not any(node.op_type == NORM for node in model.graph.node):
        return
    # Each pass makes the shapes after one more Reshape known.
    while _fold_constants(model, shapes := _infer_static_shapes(model)):
        pass
    nodes: list[onnx.NodeProto] = []
    for node in model.graph.node:
        shape = shapes.get(node.input[0]) if node.op_type == NORM else None
        nodes += _wrap_in_reshapes(node, shape) if shape and len(shape) != 4 else [node]
    del model.graph.node[:]
    model.graph.node.extend(nodes)


def _infer_static_shapes(model: onnx.ModelProto) -> dict[str, tuple[int, ...]]:
    graph = onnx.shape_inference.infer_shapes(model).graph
    shapes = {
        value.name: tuple(axis.dim_value for axis in value.type.tensor_type.shape.dim)
        for value in (*graph.input, *graph.value_info, *graph.output)
        if value.type.tensor_type.HasField("shape")
    }
    return {name: shape for name, shape in shapes.items() if all(size > 0 for size in shape)}


def _fold_constants(model: onnx.ModelProto, shapes: dict[str, tuple[int, ...]]) -> bool:
    """Replace each node of known value by a Constant. Return True if any was replaced."""
    from onnx.reference import ReferenceEvaluator

    opsets = {entry.domain: entry.version for entry in model.opset_import}
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    has_changed = False
    for node in model.graph.node:
        if node.op_type == "Shape" and node.input[0] in shapes:
            bounds = {attribute.name: attribute.i for attribute in node.attribute}
            shape = shapes[node.input[0]][bounds.get("start") : bounds.get("end")]
            value: Array = np.array(shape, np.int64)
        elif node.op_type in FOLDED_OPERATORS and constants.keys() >= set(node.input):
            inputs = {name: constants[name] for name in node.input}
            graph = helper.make_graph(
                [node],
                "node",
                [helper.make_empty_tensor_value_info(name) for name in inputs],
                [helper.make_empty_tensor_value_info(node.output[0])],
            )
            (result,) = ReferenceEvaluator(graph, opsets=opsets).run(None, inputs)
            value = np.asarray(result)
        else:
            continue
        constants[node.output[0]] = value
        if node.op_type != "Constant":
            node.CopyFrom(_make_constant(node.output[0], value))
            has_changed = True
    return has_changed


def _wrap_in_reshapes(norm: onnx.NodeProto, shape: tuple[int, ...]) -> list[onnx.NodeProto]:
    """Later releases give cuDNN the same (N, C, L, 1) for a tensor of three axes."""
    source, result = norm.input[0], norm.output[0]
    norm.input[0], norm.output[0] = f"{result}/input_4d", f"{result}/output_4d"
    shape_4d = (*shape[:2], math.prod(shape[2:]), 1)
    return [
        *_make_reshape(source, norm.input[0], shape_4d),
        norm,
        *_make_reshape(norm.output[0], result, shape),
    ]


def _make_reshape(source: str, result: str, shape: tuple[int, ...]) -> list[onnx.NodeProto]:
    constant = _make_constant(f"{result}/static_shape", np.array(shape, np.int64))
    inputs = [source, constant.output[0]]
    return [constant, helper.make_node("Reshape", inputs, [result], f"{result}/Reshape")]


def _make_constant(name: str, value: Array) -> onnx.NodeProto:
    return helper.make_node("Constant", [], [name], value=numpy_helper.from_array(value))
