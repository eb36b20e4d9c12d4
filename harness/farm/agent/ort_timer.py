"""Times model.onnx with ONNX Runtime, in a process of its own so that a crash harms nothing.

Arguments: the thread count, how many batches inputs.bin holds, and the job: time, profile (time
and layers) or compute (neither). Writes result.json, and outputs.npy if there are inputs.
"""

import json
import os
import resource
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Callable, Dict, List, Optional

# ONNX Runtime could not load or run the model, as opposed to not being there at all.
MODEL_REFUSED = 3

WARM_UP_S = 0.05
USUAL_S = 0.4
LONGEST_S = 1.5
STEADY_P95_OVER_MEDIAN = 1.2
PROFILED_RUNS = 7
CALIBRATION_INTERVAL_S = 0.02


def is_steady(samples_ms: List[float]) -> bool:
    p95_ms = sorted(samples_ms)[int(0.95 * len(samples_ms))]
    return p95_ms <= STEADY_P95_OVER_MEDIAN * statistics.median(samples_ms)


class Calibrator:
    """Times a fixed NumPy workload between batches. It shows how fast the machine is just then."""

    def __init__(self, threads: int) -> None:
        import numpy as np

        self.samples_ms: List[float] = []
        self._pool, self._due_at = ThreadPoolExecutor(threads), 0.0
        self._arrays = [np.ones((2, 625, 625), np.float32) for _ in range(threads)]

    def run_if_due(self) -> None:
        if time.perf_counter() >= self._due_at:
            self.samples_ms.append(statistics.mean(self._pool.map(self._time_ms, self._arrays)))
            self._due_at = time.perf_counter() + CALIBRATION_INTERVAL_S

    @staticmethod
    def _time_ms(arrays: Any) -> float:
        """Like a network, the workload is limited partly by arithmetic and partly by memory."""
        import numpy as np

        matrix, start = arrays[0, :256, :256], time.perf_counter()
        for _ in range(4):
            np.dot(matrix, matrix)
        for _ in range(16):
            np.maximum(arrays[0], 0.5, out=arrays[1])
        return (time.perf_counter() - start) * 1000


def sample(infer: Callable[[], object], calibrator: Optional[Calibrator] = None) -> List[float]:
    def timed_ms() -> float:
        start = time.perf_counter()
        infer()
        return (time.perf_counter() - start) * 1000

    def repeat(duration_s: float, count: int) -> List[float]:
        end = time.perf_counter() + duration_s
        taken: List[float] = []
        while len(taken) < count or time.perf_counter() < end:
            taken.append(timed_ms())
            if calibrator:
                calibrator.run_if_due()
        return taken

    # The second run is slow too: it is the first with memory planned from the first one's sizes.
    first_ms = timed_ms()
    if first_ms < 1000:
        repeat(WARM_UP_S, 1)
    samples_ms = repeat(USUAL_S, 5 if first_ms < 200 else 3)
    end = time.perf_counter() + LONGEST_S - sum(samples_ms) / 1000
    while not is_steady(samples_ms) and time.perf_counter() < end:
        samples_ms += repeat(USUAL_S / 2, 1)
    return samples_ms


def peak_memory_bytes() -> int:
    scale = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * scale


def layer_times(session: Any, feed: Any) -> List[Dict[str, Any]]:
    for _ in range(PROFILED_RUNS):
        session.run(None, feed)
    times_ms: Dict[str, List[float]] = {}
    with open(session.end_profiling()) as file:
        for event in json.load(file):
            name, suffix, _ = event["name"].rpartition("_kernel_time")
            if suffix:
                times_ms.setdefault(name, []).append(event["dur"] / 1000)
    # The first two runs allocate their memory.
    return [
        dict(name=name, mean_ms=statistics.mean(ms[2:] or ms), median_ms=statistics.median(ms))
        for name, ms in times_ms.items()
    ]


def main(threads: int, batches: int, job: str) -> None:
    os.environ.update(ORT_DISABLE_TELEMETRY="1", OPENBLAS_NUM_THREADS="1")
    import numpy as np
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    # Spinning threads make timings erratic as soon as anything else wants a core.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    with open("feeds.json") as file:
        feeds = json.load(file)
    random = np.random.RandomState(0)
    feed = {name: random.uniform(-1, 1, shape).astype(dtype) for name, shape, dtype in feeds}
    feed.update({feeds[int(index)][0]: array for index, array in np.load("values.npz").items()})

    def load() -> Any:
        providers = ["CPUExecutionProvider"]
        return onnxruntime.InferenceSession("model.onnx", options, providers=providers)

    try:
        start = time.perf_counter()
        session = load()
        result: Any = dict(build_s=time.perf_counter() - start)
        if job != "compute":
            calibrator = Calibrator(threads) if job == "profile" else None
            samples_ms = sample(lambda: session.run(None, feed), calibrator)
            if calibrator:
                # Another NumPy runs the workload at another speed.
                median_ms = statistics.median(calibrator.samples_ms)
                result["calibration_ms"] = {"numpy " + np.__version__: median_ms}
            result.update(
                samples_ms=samples_ms, steady=is_steady(samples_ms), peak_bytes=peak_memory_bytes()
            )
        outputs = []
        if batches:
            name, shape, dtype = feeds[0]
            for batch in np.fromfile("inputs.bin", dtype).reshape(batches, *shape):
                outputs.append(session.run(None, {name: batch})[0])
        if job == "profile":
            options.enable_profiling = True
            result["layers"] = layer_times(load(), feed)
    except Exception as error:
        print(error)
        sys.exit(MODEL_REFUSED)
    if outputs:
        np.save("outputs.npy", np.concatenate(outputs))
    with open("result.json", "w") as file:
        json.dump(result, file)


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3])
