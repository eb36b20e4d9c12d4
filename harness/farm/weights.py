"""The size of a model's weights, which shows how much of an engine is overhead."""

import math

import onnx
from onnx import TensorProto

from harness.farm.graph import Graph

# Other types contain shapes and indices.
_BYTES_PER_VALUE = {
    TensorProto.DOUBLE: 8,
    TensorProto.FLOAT: 4,
    TensorProto.FLOAT16: 2,
    TensorProto.BFLOAT16: 2,
    TensorProto.INT8: 1,
    TensorProto.UINT8: 1,
}


def compute_weight_bytes(graph: Graph, *, as_fp16: bool) -> int:
    """Sum the initializers and constants. With `as_fp16`, no value takes more than 2 bytes."""
    model = onnx.load_from_string(graph.data).graph
    constants = [node.attribute[0].t for node in model.node if node.op_type == "Constant"]
    return sum(
        math.prod(tensor.dims) * (min(size, 2) if as_fp16 else size)
        for tensor in (*model.initializer, *constants)
        if (size := _BYTES_PER_VALUE.get(tensor.data_type))
    )
