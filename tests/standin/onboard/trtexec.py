"""trtexec. Its times come from `true_latency_ms`, and every mistake in using it changes them."""

import os
import site
import sys
import time
import zlib

import trtexec_format as output
from onnx_outline import outline
from state import GPU, State
from trtexec_format import say

BOARD = State()
CONFIG, RELEASE = BOARD.config, BOARD.release
COPIES_MS = 0.5
MAX_ROWS = 200
TIMED_RUN_S = 3
# As TensorRT 7.1 to 8.2 log it on a Jetson, in one published log even with --workspace=2048.
WORKSPACE_LINE = (
    "[TRT] Some tactics do not have sufficient workspace memory to run. Increasing workspace size "
    "may increase performance, please check verbose output."
)
# TacticSource in NvInferRuntime.h of 8.5.2 says that edge mask tables cost memory. The size of
# the saving is arbitrary.
EDGE_MASK_BYTES = 15_000


def true_latency_ms(parameters, gpu_hz):
    return (4 + parameters / 5000) * 803.25e6 / gpu_hz * CONFIG["slowdown"] + COPIES_MS


def strikes(fault, model):
    return BOARD.consume_fault(fault, model["name"] == "reference")


def fail(*errors):
    for error in errors:
        say(error, "E")
    output.banner("FAILED", CONFIG["version"])
    sys.exit(1)


def build(options):
    with open(options["onnx"], "rb") as file:
        data = file.read()
    model = outline(data)
    BOARD.note("build")
    for op in set(model["ops"]) & set(CONFIG["unsupported_ops"]):
        fail(f"[TRT] 3: getPluginCreator could not find plugin: {op} version: 1")
    model["skips_norms"] = False
    if RELEASE == (7, 1) and "InstanceNormalization" in model["ops"]:
        check_instance_norms(model, data)
    misbehave(model)
    if strikes("small_workspace", model):
        say(WORKSPACE_LINE)
    time.sleep(CONFIG["build_s"])
    workspace = options.get("workspace") or options.get("memPoolSize", ":16").split(":")[1]
    is_fp16 = model["is_fp16"] if RELEASE >= (11, 0) else "fp16" in options
    model["handicap"] = (1 if is_fp16 else 2) * (1 if int(workspace) > 16 else 1.5)
    model["onnx"] = BOARD.path(f"/model{zlib.crc32(data)}.onnx")
    with open(model["onnx"], "wb") as file:
        file.write(data)
    size = CONFIG["engine_overhead_bytes"] + 2 * model["parameters"]
    if "-EDGE_MASK_CONVOLUTIONS" in options.get("tacticSources", "").upper().split(","):
        size -= EDGE_MASK_BYTES
    with open(options["saveEngine"], "w") as file:
        file.write(repr(model).ljust(size))
    if "timingCacheFile" in options:
        if os.path.exists(options["timingCacheFile"]):
            BOARD.note("cache_used")
        with open(options["timingCacheFile"], "w") as file:
            file.write("timings")
    if RELEASE >= (8, 0):
        say(f"Engine built in {CONFIG['build_s']:g} sec.")
    BOARD.note("built")


def check_instance_norms(model, data):
    site.main()
    import tensorrt_7

    if assertion := tensorrt_7.find_failed_assertion(data):
        fail(
            "While parsing node number 3 [InstanceNormalization]:\n"
            "ERROR: builtin_op_importers.cpp In function importInstanceNormalization:\n"
            f"[8] Assertion failed: {assertion}",
            "Failed to parse onnx file",
        )
    model["skips_norms"] = tensorrt_7.has_misread_norm(data)


def misbehave(model):
    if strikes("hang", model):
        BOARD.note("hung")
        time.sleep(600)
    if strikes("flood", model):
        print("[V] [TRT] Tactic: 1002 Time: 0.308517\n" * 140_000)
    if strikes("skip_kernels", model):
        say("[TRT] Tactic Device request: 2100MB Available: 1536MB.", "W")
    if strikes("disk_full", model):
        fail("Saving engine to file failed.", "Engine set up failed")
    if strikes("out_of_memory", model):
        fail("Error[1]: Error Code 1: Cuda Runtime (out of memory)", "Engine set up failed")
    if strikes("crash", model):
        os._exit(139)


def infer(options):
    with open(options["loadEngine"]) as file:
        model = eval(file.read())
    profiling = "dumpProfile" in options or "exportProfile" in options
    if RELEASE == (7, 1):
        profiling = "dumpProfile" in options or "exportTimes" in options
        if "exportProfile" in options and not profiling:
            os._exit(139)
    throttled = strikes("throttle", model)
    BOARD.write_clocks({})
    if throttled:
        BOARD.write(GPU + "/cur_freq", 420750000)
    if strikes("change_mode", model):
        BOARD.write("/var/lib/nvpmodel/status", 1)
    latency_ms = true_latency_ms(model["parameters"], BOARD.gpu_hz) * model["handicap"]
    latency_ms += sum(CONFIG["slow_ops"].get(op, 0) for op in model["ops"])
    latency_ms *= (1.4 if profiling else 1) * (0.5 if model["skips_norms"] else 1)
    if RELEASE >= (11, 0) and {"includeDataTransfers", "noCudaGraph", "noSpinWait"} - set(options):
        latency_ms -= COPIES_MS
    warm_up_ms, duration_s = int(options.get("warmUp", 200)), int(options.get("duration", 3))
    count = max(int(options.get("iterations", 10)), min(int(duration_s * 1000 / latency_ms), 200))
    drift = 0.5 if strikes("unsteady", model) else 0
    times = [latency_ms * (1 + drift * i / count + (i % 3 - 1) / 500) for i in range(count)]
    rows = [(warm_up_ms + i * latency_ms, ms, ms - COPIES_MS) for i, ms in enumerate(times)]

    BOARD.note("run")
    BOARD.set_load(True, 95 if strikes("overheat", model) else 55)
    run_kind = "timed" if duration_s == TIMED_RUN_S else "load"
    if strikes("over_current", model) or strikes(f"over_current_in_{run_kind}_run", model):
        counter = BOARD.module["over_current_counter"]
        BOARD.write(counter, int(BOARD.read(counter)) + 1)
    say("Starting inference threads" if RELEASE < (8, 0) else "Starting inference")
    time.sleep((duration_s + warm_up_ms / 1000) / CONFIG["speed"])
    if not profiling or not (8, 4) <= RELEASE < (11, 0):
        output.print_report(rows, MAX_ROWS, int(options.get("avgRuns", 10)), RELEASE)
    BOARD.set_load(False)
    export(options, model, rows)
    BOARD.note("ran")


def layers(ops, total_ms):
    added = [CONFIG["slow_ops"].get(op, 0) for op in ops]
    times = {}
    for number, op in enumerate(ops):
        name, ms = f"{op}_{number}", (total_ms - sum(added)) / len(ops) + added[number]
        if CONFIG["fuses"] and op == "Relu":
            before = list(times)[-1]
            name, ms = f"{before} + {name}", ms + times.pop(before)
        times[name] = ms
    return times


def export(options, model, rows):
    if "exportTimes" in options:
        warm_up = [(0, 99, 98)] * MAX_ROWS if RELEASE <= (8, 4) else []
        output.write_times(options["exportTimes"], warm_up + rows, RELEASE)
        if strikes("cut_export", model):
            os.truncate(options["exportTimes"], 300)
    if "exportProfile" in options:
        output.write_profile(options["exportProfile"], layers(model["ops"], rows[0][2]), RELEASE)
    if "exportOutput" in options:
        output.write_outputs(options["exportOutput"], compute(options, model))


def compute(options, model):
    """Really runs the model, with its input and outputs rounded to FP16."""
    site.main()
    os.environ.update(ORT_DISABLE_TELEMETRY="1", OPENBLAS_NUM_THREADS="1")
    import numpy as np
    import onnxruntime

    np.seterr(all="ignore")
    name, _, path = options["loadInputs"].rpartition(":")
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model["onnx"], settings)
    batch = np.fromfile(path, np.float32).reshape(session.get_inputs()[0].shape)
    arrays = session.run(None, {name: batch.astype(np.float16).astype(np.float32)})
    for fault, wrong_gain in {"nan_outputs": np.nan, "overflow": 1e9, "inverted": -1}.items():
        # An engine that strikes once is spoilt for every batch.
        if strikes(fault, model):
            BOARD.write(model["onnx"] + ".gain", wrong_gain)
    gain = float(BOARD.read(model["onnx"] + ".gain", "1"))
    names = [value.name for value in session.get_outputs()]
    # trtexec keeps its outputs in a hash map, so their order is not the model's.
    return [(names[i], (array * gain).astype(np.float16)) for i, array in enumerate(arrays)][::-1]


def main():
    options = dict(argument[2:].partition("=")[::2] for argument in sys.argv[1:])
    output.banner("RUNNING", CONFIG["version"])
    if "help" in options:
        return print("=== Model Options ===")
    if unknown := [name for name in options if not output.has_option(name, RELEASE)]:
        fail(*(f"Unknown option: --{name} {options[name]}" for name in unknown))
    for source in filter(None, options.get("tacticSources", "").upper().split(",")):
        if source[0] not in "+-" or not output.has_tactic_source(source[1:], RELEASE):
            fail(f"Unknown tactic source: {source[1:]}")
    BOARD.write("/gpu_was_used", True)
    output.print_opening(options, CONFIG["version"], RELEASE)
    (build if "onnx" in options else infer)(options)
    return output.banner("PASSED", CONFIG["version"])
