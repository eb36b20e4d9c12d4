"""An ONNX file made ready for a device: in one piece, and with every input shape fixed."""

import hashlib
import io
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from harness.errors import InputError
from harness.farm.git_lfs import reject_lfs_pointer
from harness.farm.input_values import InputValues, convert_values
from harness.user_files import suggest

MAX_MODEL_BYTES = 1_000_000_000
MAX_INPUT_VALUES = 500_000_000
# The key in `shapes` and `values` that stands for a model's only input.
ONLY_INPUT = ""

Shapes = Mapping[str, Sequence[int]]
Value = TypeVar("Value")


class Feed(NamedTuple):
    name: str
    shape: tuple[int, ...]
    dtype: str


@dataclass(frozen=True)
class Graph:
    name: str
    data: bytes
    feeds: tuple[Feed, ...]
    output_name: str
    file_bytes: int
    values: Mapping[int, NDArray[np.generic]] = field(default_factory=dict)
    """The user's input values, by index in `feeds`. The runtime generates the other inputs."""

    @property
    def digest(self) -> str:
        digest = hashlib.sha256(self.data)
        for index, array in sorted(self.values.items()):
            digest.update(f"input {index}".encode() + array.tobytes())
        return digest.hexdigest()

    @property
    def generated_inputs(self) -> tuple[str, ...]:
        return tuple(
            feed.name for index, feed in enumerate(self.feeds) if index not in self.values
        )

    def pack_values(self) -> bytes:
        """Return `values` as an .npz file."""
        content = io.BytesIO()
        arrays: dict[str, Any] = {str(index): array for index, array in self.values.items()}
        np.savez(content, **arrays)
        return content.getvalue()

    def batches(self, inputs: NDArray[np.float32]) -> NDArray[np.generic]:
        """`inputs` as an array of whole batches, of the type that the model takes."""
        _, shape, dtype = self.feeds[0]
        fits = len(self.feeds) == 1 and shape and inputs.shape[1:] == shape[1:]
        if not fits or not len(inputs) or len(inputs) % shape[0]:
            takes = " and ".join(str(feed.shape) for feed in self.feeds)
            raise InputError(
                f"{self.name}: takes {takes}, and the inputs are {inputs.shape}. "
                "Give whole batches for a model with one input."
            )
        return inputs.astype(dtype).reshape(-1, *shape)


def load_graph(
    path: Path, shapes: Shapes | None = None, values: InputValues | None = None
) -> Graph:
    if not path.is_file():
        raise InputError(f"{path}: no such file. Check the path.")
    _refuse_too_large(path, path.stat().st_size)
    reject_lfs_pointer(path)
    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
        _load_external_weights(model, path.parent)
    except DecodeError:
        model = onnx.ModelProto()
    except (onnx.checker.ValidationError, OSError, ValueError) as error:
        raise InputError(
            f"{path}: its weights cannot be read ({error}). Put its data file beside it."
        ) from None
    if not (model.graph.input and model.graph.output and model.opset_import):
        raise InputError(f"{path}: is not an ONNX model, or is cut short. Export it again.")
    # Larger than the file when the weights lie in a second one.
    file_bytes = max(path.stat().st_size, model.ByteSize())
    _refuse_too_large(path, file_bytes)
    return graph_of(model, str(path), shapes or {}, file_bytes, values)


def _load_external_weights(model: onnx.ModelProto, directory: Path) -> None:
    entries = (entry for tensor in model.graph.initializer for entry in tensor.external_data)
    for location in {entry.value for entry in entries if entry.key == "location"}:
        reject_lfs_pointer(directory / location)
    onnx.load_external_data_for_model(model, str(directory))


def graph_of(
    model: onnx.ModelProto,
    name: str,
    shapes: Shapes,
    file_bytes: int,
    values: InputValues | None = None,
) -> Graph:
    weights = {tensor.name for tensor in model.graph.initializer}
    inputs = {value.name: value for value in model.graph.input if value.name not in weights}
    if not inputs:
        raise InputError(f"{name}: takes no input. Export it again.")
    shapes = _resolve_input_names(shapes, inputs, name, "--shape NAME:SIZES")
    values = _resolve_input_names(values or {}, inputs, name, "--input NAME=VALUES")
    for key, array in values.items():
        # An array of the input's rank fixes its dynamic dimensions.
        dims = inputs[key].type.tensor_type.shape.dim
        if np.ndim(array) == len(dims) and any(dim.dim_value <= 0 for dim in dims):
            shapes.setdefault(key, np.shape(array))
    feeds = tuple(_fix_shape(value, shapes.get(key), name) for key, value in inputs.items())
    arrays = {
        index: convert_values(values[key], shape, dtype, f"{name}: input '{key}'")
        for index, (key, shape, dtype) in enumerate(feeds)
        if key in values
    }
    output_name = model.graph.output[0].name
    return Graph(name, model.SerializeToString(), feeds, output_name, file_bytes, arrays)


def _resolve_input_names(
    by_input: Mapping[str, Value], inputs: Collection[str], model_name: str, usage: str
) -> dict[str, Value]:
    if len(inputs) == 1 and ONLY_INPUT in by_input:
        return dict.fromkeys(inputs, by_input[ONLY_INPUT])
    for unknown in by_input.keys() - set(inputs):
        cause = f"has no input '{unknown}'" if unknown else "has several inputs"
        raise InputError(f"{model_name}: {cause}. Write {usage}. {suggest(unknown, inputs)}")
    return dict(by_input)


def _fix_shape(value: onnx.ValueInfoProto, wanted: Sequence[int] | None, name: str) -> Feed:
    tensor = value.type.tensor_type
    where = f"{name}: input '{value.name}'"
    if tensor.elem_type in (onnx.TensorProto.UNDEFINED, onnx.TensorProto.STRING):
        raise InputError(f"{where} is not a tensor of numbers. Export a model that takes those.")
    dims = tensor.shape.dim
    if not tensor.HasField("shape"):
        if wanted is None:
            raise InputError(f"{where} has no shape. Give one with --shape {value.name}:SIZES.")
        dims.extend(onnx.TensorShapeProto.Dimension() for _ in wanted)
    found = "x".join(str(dim.dim_value) if dim.dim_value > 0 else "?" for dim in dims)
    if wanted is not None:
        if len(wanted) != len(dims) or any(
            size < 1 or 0 < dim.dim_value != size for dim, size in zip(dims, wanted, strict=True)
        ):
            raise InputError(
                f"{where} is {found}, which {'x'.join(map(str, wanted))} does not fit. "
                "Change only the sizes marked ?, to 1 or more."
            )
        for dim, size in zip(dims, wanted, strict=True):
            dim.dim_value = size
    elif "?" in found:
        raise InputError(
            f"{where} has the dynamic shape {found}. "
            f"Fix each ? with --shape, as in --shape {value.name}:{found.replace('?', '8')}."
        )
    shape = tuple(dim.dim_value for dim in dims)
    if np.prod(shape, dtype=float) > MAX_INPUT_VALUES:
        raise InputError(f"{where} is over the limit of 500 million values. Use a smaller shape.")
    return Feed(value.name, shape, onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type).name)


def _refuse_too_large(path: Path, size_bytes: int) -> None:
    if size_bytes > MAX_MODEL_BYTES:
        raise InputError(f"{path}: is over the limit of 1 GB for a model. Check the path.")
