"""Fitting a graph to what a TensorRT release reads correctly."""

import math
from collections import Counter
from dataclasses import replace
from graphlib import TopologicalSorter

import onnx

from harness.errors import ModelFault
from harness.farm.graph import Graph
from harness.farm.jetson.instance_norm import rewrite_instance_norms


def adapt_norms(graph: Graph, release: tuple[int, ...]) -> Graph:
    """Return the graph with its norms in a form that this TensorRT release takes."""
    if release >= (8, 0):
        return graph
    model = onnx.load_from_string(graph.data)
    try:
        rewrite_instance_norms(model)
    # ONNX's evaluator raises whatever NumPy does for an invalid node.
    except Exception as error:
        raise ModelFault(
            f"{graph.name}: its shapes cannot be computed for TensorRT 7 ({error}). "
            "Export it with opset 11 and static shapes."
        ) from None
    return replace(graph, data=model.SerializeToString())


def refuse_misread(graph: Graph, release: tuple[int, ...]) -> None:
    """Older parsers drop the `axes` input of opset 18, and silently reduce over every axis."""
    if release >= (10, 0):
        return
    for node in onnx.load_from_string(graph.data).graph.node:
        if node.op_type.startswith("Reduce") and node.op_type != "ReduceSum" and node.input[1:]:
            raise ModelFault(
                f"{graph.name}: TensorRT before 10 misreads {node.op_type} from opset 18. "
                "Export it with opset 13 (11 for TensorRT 7)."
            )


def to_fp16(graph: Graph) -> bytes:
    """FP16 inside and FP32 at both ends, which is what `--fp16` gave before TensorRT 11."""
    from onnxruntime.transformers.float16 import convert_float_to_float16

    model = onnx.load_from_string(graph.data)
    weights = Counter[int]()
    for tensor in model.graph.initializer:
        weights[tensor.data_type] += math.prod(tensor.dims)
    if weights[onnx.TensorProto.FLOAT16] > weights[onnx.TensorProto.FLOAT]:
        return graph.data
    try:
        converted: onnx.ModelProto = convert_float_to_float16(model, keep_io_types=True)
    except (ValueError, onnx.shape_inference.InferenceError) as error:
        raise ModelFault(
            f"{graph.name}: cannot be converted to FP16 ({error}). Export it in FP16."
        ) from None
    _sort_nodes(converted.graph)
    return bytes(converted.SerializeToString())


def _sort_nodes(graph: onnx.GraphProto) -> None:
    """The converter puts its casts last, and ONNX wants each tensor made before it is used."""
    nodes = list(graph.node)
    maker = {tensor: index for index, node in enumerate(nodes) for tensor in node.output if tensor}
    needs = {
        index: [maker[tensor] for tensor in node.input if tensor in maker]
        for index, node in enumerate(nodes)
    }
    del graph.node[:]
    graph.node.extend(nodes[index] for index in TopologicalSorter(needs).static_order())
