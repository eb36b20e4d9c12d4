"""Small ONNX files for the farm's tests."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

SHAPE = (2, 1, 16, 16)


def parameters(width):
    return 18 * width


def write_model(path, width=8, *, shape=SHAPE, middle="Relu", opset=11, seed=0):
    """Two convolutions with `middle` between them; the first one's result is a second output."""
    random = np.random.default_rng(seed)
    kernels = {"k1": (width, 1, 3, 3), "k2": (1, width, 3, 3)}
    weights = [
        numpy_helper.from_array(random.normal(0, 0.3, size).astype(np.float32), name)
        for name, size in kernels.items()
    ]
    nodes = [
        helper.make_node("Conv", ["image", "k1"], ["features"], pads=[1] * 4),
        helper.make_node(middle, ["features"], ["active"]),
        helper.make_node("Conv", ["active", "k2"], ["logits"], pads=[1] * 4),
    ]
    shapes = {"image": shape, "logits": shape, "features": (shape[0], width, *shape[2:])}
    image, *outputs = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, size)
        for name, size in shapes.items()
    )
    graph = helper.make_graph(nodes, "candidate", [image], outputs, weights)
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=8),
        path,
    )
    return path
