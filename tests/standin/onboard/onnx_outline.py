"""Just enough of ONNX's wire format to size a model: importing onnx would take too long."""

import math

FLOAT, FLOAT16 = 1, 10


def outline(data):
    graph = _fields(_fields(data)[7][0])
    weights = [_fields(tensor) for tensor in graph.get(5, [])]
    sizes = {FLOAT: 0, FLOAT16: 0}
    for tensor in weights:
        sizes[tensor[2][0]] = sizes.get(tensor[2][0], 0) + math.prod(tensor.get(1, []))
    return {
        "name": graph[2][0].decode(),
        "input": _fields(graph[11][0])[1][0].decode(),
        "ops": [_fields(node)[4][0].decode() for node in graph[1]],
        "parameters": sizes[FLOAT] + sizes[FLOAT16],
        "is_fp16": sizes[FLOAT16] > sizes[FLOAT],
    }


def _fields(data):
    fields, at = {}, 0
    while at < len(data):
        key, at = _varint(data, at)
        if key & 7 == 0:
            value, at = _varint(data, at)
        else:
            size, at = _varint(data, at) if key & 7 == 2 else ({1: 8, 5: 4}[key & 7], at)
            value, at = data[at : at + size], at + size
        fields.setdefault(key >> 3, []).append(value)
    return fields


def _varint(data, at):
    value = shift = 0
    while True:
        value |= (data[at] & 127) << shift
        at, shift = at + 1, shift + 7
        if data[at - 1] < 128:
            return value, at
