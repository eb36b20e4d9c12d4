"""What the released TensorRT 7.1.3 does with InstanceNormalization.

Sources, at the release tags, since the heads of the 7.1 branches contain later fixes:
- onnx/onnx-tensorrt `release/7.1`, builtin_op_importers.cpp. Only initializers and Constant nodes
  are weights. Shape always gives a tensor, and a Reshape to a tensor has dynamic dimensions.
  InstanceNormalization asserts that its input is static, and that scale and bias are weights.
- NVIDIA/TensorRT `7.1.3`, instanceNormalizationPlugin.cpp. `enqueue` reads axes 2 and 3 whatever
  the rank is, and returns early if cuDNN rejects them.
"""

import onnx


def find_failed_assertion(data):
    graph = onnx.load_from_string(data).graph
    weights, dynamic = {tensor.name for tensor in graph.initializer}, set()
    for node in graph.node:
        if node.op_type == "Constant":
            weights.update(node.output)
        elif node.op_type == "Reshape" and node.input[1] not in weights:
            dynamic.update(node.output)
        elif node.op_type == "InstanceNormalization" and not weights.issuperset(node.input[1:]):
            return "inputs.at(1).is_weights()"
        elif node.op_type == "InstanceNormalization" and node.input[0] in dynamic:
            return "InstanceNormalization does not support dynamic inputs!"
        elif dynamic.intersection(node.input):
            dynamic.update(node.output)
    return None


def has_misread_norm(data):
    graph = onnx.shape_inference.infer_shapes(onnx.load_from_string(data)).graph
    ranks = {
        value.name: len(value.type.tensor_type.shape.dim)
        for value in (*graph.input, *graph.value_info)
    }
    norms = [node for node in graph.node if node.op_type == "InstanceNormalization"]
    return any(ranks.get(node.input[0]) != 4 for node in norms)
