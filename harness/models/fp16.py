"""ONNX graphs under FP16: simulating its rounding on a CPU, and repairing format 1 graphs."""

import numpy as np
import onnx
from onnx import ModelProto, TensorProto, helper, numpy_helper


def round_to_fp16(model: ModelProto) -> ModelProto:
    """Return a copy in which every float32 weight, input and intermediate tensor is rounded.

    Run it without graph optimisation, which would remove the rounding.
    """
    model = onnx.shape_inference.infer_shapes(model)
    graph = model.graph
    tensors = (*graph.input, *graph.value_info, *graph.output)
    float_names = {t.name for t in tensors if t.type.tensor_type.elem_type == TensorProto.FLOAT}
    float_names -= {weight.name for weight in graph.initializer}
    for weight in graph.initializer:
        if weight.data_type == TensorProto.FLOAT:
            rounded = numpy_helper.to_array(weight).astype(np.float16).astype(np.float32)
            weight.CopyFrom(numpy_helper.from_array(rounded, weight.name))
    # A resize's scales must stay constants.
    float_names -= {node.output[0] for node in graph.node if node.op_type == "Constant"}
    nodes = []

    def append_casts(source: str, target: str) -> None:
        nodes.append(helper.make_node("Cast", [source], [f"{source}/16"], to=TensorProto.FLOAT16))
        nodes.append(helper.make_node("Cast", [f"{source}/16"], [target], to=TensorProto.FLOAT))

    rounded_inputs = {t.name: f"{t.name}/rounded" for t in graph.input if t.name in float_names}
    for name, rounded_name in rounded_inputs.items():
        append_casts(name, rounded_name)
    for node in graph.node:
        node.input[:] = [rounded_inputs.get(name, name) for name in node.input]
        names = [name for name in node.output if name in float_names]
        node.output[:] = [f"{name}/exact" if name in names else name for name in node.output]
        nodes.append(node)
        for name in names:
            append_casts(f"{name}/exact", name)
    rounded_graph = helper.make_graph(
        nodes, graph.name, graph.input, graph.output, graph.initializer
    )
    graph.CopyFrom(rounded_graph)
    return model


def repair_signed_log(model: ModelProto) -> bool:
    """Replace each `(c + relu(x)) - x` by `c + relu(-x)` in place. Return True if there was one.

    The two are equal in exact arithmetic, but in FP16 the first is 0 from x = 2048, and models of
    format 1 divide by it.
    """
    graph, is_repaired = model.graph, False
    producers = {name: node for node in graph.node for name in node.output}
    nodes = []
    for node in graph.node:
        addition = producers.get(node.input[0]) if node.op_type == "Sub" else None
        addends = list(addition.input) if addition and addition.op_type == "Add" else []
        relus = [
            name
            for name in addends
            if name in producers
            and (producers[name].op_type, producers[name].input[:]) == ("Relu", node.input[1:])
        ]
        if not relus:
            nodes.append(node)
            continue
        addends.remove(relus[0])
        (output,), is_repaired = node.output, True
        nodes += [
            helper.make_node("Neg", [node.input[1]], [f"{output}/neg"], f"{node.name}/Neg"),
            helper.make_node("Relu", [f"{output}/neg"], [f"{output}/relu"], f"{node.name}/Relu"),
            helper.make_node("Add", [f"{output}/relu", *addends], [output], f"{node.name}/Add"),
        ]
    copies = [onnx.NodeProto.FromString(node.SerializeToString()) for node in nodes]
    del graph.node[:]
    graph.node.extend(copies)
    return is_repaired
