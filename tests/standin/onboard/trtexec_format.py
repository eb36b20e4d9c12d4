"""The options and the output of each trtexec, after samples/common in NVIDIA/TensorRT."""

import sys
import time

ALWAYS = "help onnx saveEngine loadEngine warmUp duration iterations avgRuns verbose loadInputs "
ALWAYS += "exportOutput exportTimes exportProfile dumpProfile dumpOutput useCudaGraph useSpinWait"
# The first and the last release that has each of the other options.
SOMETIMES = {
    "fp16": ((7, 0), (10, 99)),
    "workspace": ((7, 0), (8, 6)),
    "buildOnly": ((7, 0), (8, 6)),
    "explicitBatch": ((7, 0), (8, 6)),
    "timingCacheFile": ((8, 0), (99, 0)),
    "tacticSources": ((8, 0), (99, 0)),
    "separateProfileRun": ((8, 0), (99, 0)),
    "memPoolSize": ((8, 4), (99, 0)),
    "skipInference": ((8, 6), (99, 0)),
    "stronglyTyped": ((10, 0), (99, 0)),
    "includeDataTransfers": ((11, 0), (99, 0)),
    "noCudaGraph": ((11, 0), (99, 0)),
    "noSpinWait": ((11, 0), (99, 0)),
}
# From sampleOptions.cpp at the tags 8.0.1, 8.2.1, 8.4.1, 8.5.2, v8.6.1, v10.3.0 and v11.1.
TACTIC_SOURCES = {
    (8, 0): "CUBLAS CUBLASLT CUBLAS_LT CUDNN",
    (8, 4): "CUBLAS CUBLASLT CUBLAS_LT CUDNN EDGE_MASK_CONVOLUTIONS",
    (8, 5): "CUBLAS CUBLASLT CUBLAS_LT CUDNN EDGE_MASK_CONVOLUTIONS JIT_CONVOLUTIONS",
    (11, 0): "EDGE_MASK_CONVOLUTIONS JIT_CONVOLUTIONS",
}
ENQUEUE_MS = 0.4


def has_tactic_source(name, release):
    return name in TACTIC_SOURCES[max(key for key in TACTIC_SOURCES if key <= release)].split()


def has_option(name, release):
    first, last = SOMETIMES.get(name, ((99, 0), (0, 0)))
    return name in ALWAYS.split() or first <= release <= last


def say(text, level="I"):
    stream = sys.stderr if level in "EW" else sys.stdout
    print(time.strftime("[%m/%d/%Y-%H:%M:%S]"), f"[{level}]", text, file=stream, flush=True)


def banner(word, version):
    major, minor, patch = map(int, version.split("."))
    tag = f" [TensorRT v{major}{minor:0{1 + (major >= 10)}}{patch:02}]" if major >= 8 else ""
    print(f"&&&& {word} TensorRT.trtexec{tag} # trtexec", *sys.argv[1:], flush=True)


def print_opening(options, version, release):
    say("=== Model Options ===")
    say("=== Build Options ===")
    usual = "FP32+FP16" if "fp16" in options else "FP32"
    say(f"Precision: {'Strongly Typed' if 'stronglyTyped' in options else usual}")
    if release >= (8, 0):
        say(f"Selected Device: {'Orin' if release >= (8, 6) else 'Xavier'}")
        say(f"TensorRT version: {8001 if release == (8, 0) else version}")


def print_report(rows, warm_ups, runs_per_average, release):
    """Each row is a batch's start, latency and GPU time."""
    wall_s = sum(gpu for _, _, gpu in rows) / 1000
    say(f"Warmup completed {warm_ups} queries over 200 ms")
    say(f"Timing trace has {len(rows)} queries over {wall_s:g} s")
    say(f"Trace averages of {runs_per_average} runs:")
    for _, latency, gpu in rows[::runs_per_average]:
        ending = f"end to end {latency * 2:g} ms, " if release < (8, 4) else ""
        say(
            f"Average on {runs_per_average} runs - GPU latency: {gpu:g} ms - "
            f"Host latency: {latency:g} ms ({ending}enqueue {ENQUEUE_MS} ms)"
        )
    latencies, gpu_times = (sorted(row[column] for row in rows) for column in (1, 2))
    if release < (8, 0):
        _print_blocks(latencies, gpu_times, wall_s)
    else:
        _print_lines(latencies, gpu_times, wall_s, release)


def write_times(path, rows, release):
    def fields(at, latency, gpu):
        copy = (latency - gpu) / 2
        spans = {"Enq": (0, ENQUEUE_MS), "H2d": (-copy, 0), "Compute": (0, gpu)}
        spans["D2h"] = (gpu, gpu + copy)
        row = {}
        for name, (start, end) in spans.items():
            row.update({f"start{name}Ms": at + start, f"end{name}Ms": at + end})
        row.update(h2dMs=copy, computeMs=gpu, d2hMs=copy, latencyMs=latency)
        return dict(row, endToEndMs=2 * latency) if release < (8, 4) else row

    _write_list(path, [fields(*row) for row in rows])


def write_profile(path, layers_ms, release):
    rows = [{"name": name, "timeMs": ms * 10, "averageMs": ms} for name, ms in layers_ms.items()]
    if release >= (8, 4):
        rows = [{**row, "medianMs": row["averageMs"]} for row in rows]
    _write_list(path, [{"count": 10}, *({**row, "percentage": 100 / len(rows)} for row in rows)])


def write_outputs(path, outputs):
    with open(path, "w") as file:
        file.write("[\n")
        for index, (name, array) in enumerate(outputs):
            values = ", ".join(f"{value:g}" for value in array.ravel().tolist())
            file.write(
                f'{", " if index else "  "}{{ "name" : "{name}"\n'
                f'  , "dimensions" : "{"x".join(map(str, array.shape))}"\n'
                f'  , "values" : [ {values.replace("nan", "-nan")} ]\n  }}\n'
            )
        file.write("]\n")


def _figures(times):
    mean, median = sum(times) / len(times), times[len(times) // 2]
    return {"min": times[0], "max": times[-1], "mean": mean, "median": median}


def _print_lines(latencies, gpu_times, wall_s, release):
    say("=== Performance summary ===")
    say(f"Throughput: {len(latencies) / wall_s:g} qps")
    copies = [(latencies[0] - gpu_times[0]) / 2]
    metrics = {
        "Latency": latencies,
        "End-to-End Host Latency": [2 * ms for ms in latencies],
        "Enqueue Time": [ENQUEUE_MS],
        "H2D Latency": copies,
        "GPU Compute Time": gpu_times,
        "D2H Latency": copies,
    }
    if release >= (8, 4):
        del metrics["End-to-End Host Latency"]
    for title, times in metrics.items():
        parts = [f"{name} = {ms:g} ms" for name, ms in _figures(times).items()]
        for percent in (90, 95, 99) if release >= (8, 5) else (99,):
            parts.append(f"percentile({percent}%) = {times[len(times) * percent // 100]:g} ms")
        say(f"{title}: {', '.join(parts)}")
    say(f"Total Host Walltime: {wall_s:g} s")
    say(f"Total GPU Compute Time: {wall_s:g} s")


def _print_blocks(latencies, gpu_times, wall_s):
    say("Host Latency")
    for name, ms in _figures(latencies).items():
        say(f"{name}: {ms:g} ms (end to end {2 * ms:g} ms)")
    say(f"percentile: {latencies[-1]:g} ms at 99% (end to end {2 * latencies[-1]:g} ms at 99%)")
    say("throughput: 0 qps")
    say(f"walltime: {wall_s:g} s")
    say("Enqueue Time")
    for name in ("min", "max", "median"):
        say(f"{name}: {ENQUEUE_MS} ms")
    say("GPU Compute")
    for name, ms in _figures(gpu_times).items():
        say(f"{name}: {ms:g} ms")
    say(f"percentile: {gpu_times[-1]:g} ms at 99%")
    say(f"total compute time: {wall_s:g} s")


def _write_list(path, rows):
    def field(key, value):
        return f'"{key}" : "{value}"' if isinstance(value, str) else f'"{key}" : {value:g}'

    objects = [f"{{ {', '.join(field(*item) for item in row.items())} }}\n" for row in rows]
    with open(path, "w") as file:
        file.write("[\n  " + ", ".join(objects) + "]\n")
