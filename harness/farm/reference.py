"""A small fixed network that any sound board builds, and that equal boards run equally fast."""

from functools import cache
from itertools import pairwise

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from harness.farm.graph import Graph, graph_of

SHAPE = (8, 1, 224, 224)
CHANNELS = (1, 32, 32, 32, 1)


@cache
def reference_graph() -> Graph:
    random = np.random.default_rng(0)
    nodes, weights, tensor = [], [], "image"
    for layer, (fed, made) in enumerate(pairwise(CHANNELS)):
        kernel = random.normal(0, (9 * fed) ** -0.5, (made, fed, 3, 3)).astype(np.float32)
        weights.append(numpy_helper.from_array(kernel, f"kernel{layer}"))
        convolved = [f"conv{layer}"]
        nodes.append(helper.make_node("Conv", [tensor, weights[-1].name], convolved, pads=[1] * 4))
        tensor = f"relu{layer}"
        nodes.append(helper.make_node("Relu", convolved, [tensor]))
    fed_in, put_out = (
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, SHAPE)]
        for name in ("image", tensor)
    )
    model = helper.make_model(
        helper.make_graph(nodes, "reference", fed_in, put_out, weights),
        opset_imports=[helper.make_opsetid("", 11)],
        ir_version=6,
    )
    return graph_of(model, "the reference model", {}, model.ByteSize())
