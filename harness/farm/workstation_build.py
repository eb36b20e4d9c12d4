"""A pre-flight check that needs no board and no GPU."""

from functools import cache
from pathlib import Path
from typing import Any

from harness.errors import InputError, ModelFault
from harness.farm.graph import Shapes, load_graph
from harness.farm.jetson.graph_fit import to_fp16


def preflight(onnx: Path, *, shapes: Shapes | None = None) -> None:
    """Parse and build a model in FP16 with TensorRT for RTX, or raise ModelFault.

    That is another product than a Jetson's TensorRT: it shows that a graph is sound, and says
    nothing of size or speed, or of operators that only an older release lacks.
    """
    graph = load_graph(onnx, shapes)
    trt, logger = _tensorrt()
    logger.errors.clear()
    builder = trt.Builder(logger)
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, logger)
    if not parser.parse(to_fp16(graph)):
        causes = [str(parser.get_error(index)) for index in range(parser.num_errors)]
    elif builder.build_serialized_network(network, builder.create_builder_config()) is None:
        causes = []
    else:
        return
    cause = " ".join(" ".join((causes or logger.errors)[:1]).split())
    raise ModelFault(f"{onnx}: TensorRT cannot build it: {cause} Replace that layer.")


@cache
def _tensorrt() -> tuple[Any, Any]:
    """TensorRT keeps the first logger that it is given for as long as the process lives."""
    try:
        import tensorrt_rtx as trt
    except ImportError:
        raise InputError(
            "The pre-flight check needs TensorRT. Run `pip install 'fireharness[tensorrt]'`."
        ) from None

    class ErrorLog(trt.ILogger):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.errors: list[str] = []

        def log(self, severity: int, message: str) -> None:
            if int(severity) <= int(trt.ILogger.ERROR):
                self.errors.append(message)

    return trt, ErrorLog()
