"""ONNX Runtime in FP32 on a device's CPU."""

import io
import json
import re
from typing import TYPE_CHECKING

from harness.errors import InputError, ModelFault
from harness.farm.agent.ort_timer import MODEL_REFUSED
from harness.farm.faults import UnclearFault, with_log
from harness.farm.link import Completed, Link
from harness.farm.records import BYTES_PER_MB, Findings, Measurement, Problem, Reading, Setup
from harness.farm.registry import DeviceEntry, Settings
from harness.farm.runtime import Order
from harness.farm.transport import agent_source

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from harness.farm.graph import Graph

# A container may see 64 cores and be allowed two; small models gain little from more anyway.
MAX_DEFAULT_THREADS = 4
_PRINT_VERSION = (
    "import os; os.environ['ORT_DISABLE_TELEMETRY'] = '1'; "
    "import onnxruntime; print('version', onnxruntime.__version__)"
)


class OrtRuntime:
    def __init__(self, link: Link, entry: DeviceEntry, settings: Settings) -> None:
        self._link = link
        self._timeout_s = settings.run_timeout_s
        printed = link.run([link.host.python, "-c", _PRINT_VERSION]).output
        version = re.search(r"^version (\S+)", printed, re.MULTILINE)
        if not version:
            raise InputError(
                f"{link.name}: {link.host.python} cannot import onnxruntime. Run "
                "`pip install onnxruntime` there, or name another interpreter with --python."
            )
        self.setup = Setup(
            module=_cpu_name(link),
            runtime="onnxruntime",
            runtime_version=version[1],
            precision="FP32",
            threads=entry.threads or min(link.host.cpus, MAX_DEFAULT_THREADS),
        )

    def survey(self) -> tuple[Findings, list[Problem]]:
        return Findings(python=self._link.host.python_version), []

    def read_state(self) -> dict[str, str]:
        return {}

    def measure(self, order: Order) -> Reading:
        from harness.farm.latency import latency_fields
        from harness.farm.weights import compute_weight_bytes

        link, graph = self._link, order.graph
        self.load(graph, None)
        outputs = self._run(graph, order.batches, "profile" if order.layers else "time")
        result = json.loads(link.get("result.json"))
        measurement = Measurement(
            device=link.name,
            setup=self.setup,
            input_shape=graph.feeds[0].shape,
            size_bytes=graph.file_bytes,
            weight_bytes=compute_weight_bytes(graph, as_fp16=False),
            steady=result["steady"],
            calibration_ms=result.get("calibration_ms"),
            layers=result.get("layers"),
            build_s=result["build_s"],
            peak_memory_mb=result["peak_bytes"] / BYTES_PER_MB,
            **latency_fields(result["samples_ms"]),
        )
        return Reading(measurement, outputs)

    def load(self, graph: "Graph", engine: bytes | None) -> None:
        self._link.put("model.onnx", graph.data)
        self._link.put("feeds.json", json.dumps(graph.feeds).encode())
        self._link.put("values.npz", graph.pack_values())

    def compute(self, graph: "Graph", batches: "NDArray[np.generic]") -> "NDArray[np.float32]":
        outputs = self._run(graph, batches, "compute")
        assert outputs is not None
        return outputs

    def _run(
        self, graph: "Graph", batches: "NDArray[np.generic] | None", job: str
    ) -> "NDArray[np.float32] | None":
        import numpy as np

        link = self._link
        if batches is not None:
            link.put("inputs.bin", batches.tobytes())
        timer = [link.host.python, "-c", agent_source("ort_timer")]
        arguments = [str(self.setup.threads), str(0 if batches is None else len(batches)), job]
        self._check(link.run([*timer, *arguments], self._timeout_s), graph.name)
        if batches is None:
            return None
        return np.asarray(np.load(io.BytesIO(link.get("outputs.npy"))), np.float32)

    def _check(self, done: Completed, model: str) -> None:
        if done.status == 0:
            return
        said = " ".join(done.output.split())[-400:]
        if done.status == MODEL_REFUSED and not re.search("bad_alloc|Failed to allocate", said):
            message = f"{model}: ONNX Runtime cannot run it: {said} Mend the model's export."
            raise with_log(ModelFault(message), done.output)
        cause = f"ended with status {done.status} {said}"
        if done.status is None:
            cause = f"did not finish within {self._timeout_s:g} s (run_timeout_s)"
        message = f"{self._link.name}: ONNX Runtime {cause.strip()}. Check its free memory."
        raise with_log(UnclearFault(message), done.output)


def _cpu_name(link: Link) -> str:
    cpuinfo = "".join(link.read("/proc/cpuinfo").values())
    found = re.search(r"^model name\s*:\s*(.+)", cpuinfo, re.MULTILINE)
    name = " ".join(found[1].split()) if found else link.host.architecture
    return name if re.search("CPU|Processor", name) else f"{name} CPU"
