"""The user's input values as the raw files that trtexec's --loadInputs reads."""

import numpy as np

from harness.errors import ModelFault
from harness.farm.graph import Graph
from harness.farm.link import Link


def upload_input_files(link: Link, graph: Graph, release: tuple[int, ...]) -> list[str]:
    """Return the trtexec flags that load the files."""
    # The parser narrows these types, and trtexec before 8.5 does not check a file's size.
    engine_types = {"float64": "float32"} | ({"int64": "int32"} if release < (10, 0) else {})
    entries = []
    for index, array in graph.values.items():
        name = graph.feeds[index].name
        narrowed = array.astype(engine_types.get(array.dtype.name, array.dtype))
        if array.dtype.kind == "i" and not np.array_equal(narrowed, array):
            raise ModelFault(
                f"{graph.name}: TensorRT before 10 reads input '{name}' as int32. "
                "Give values within that range."
            )
        link.put(f"values{index}.bin", narrowed.tobytes())
        entries.append(f"{name}:values{index}.bin")
    return [f"--loadInputs={','.join(entries)}"] if entries else []
