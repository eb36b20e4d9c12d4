"""Why a trtexec run failed, whose fault that is, and what to do."""

import re
from typing import Literal, NamedTuple

from harness.farm.parsers.trtexec_log import last_run

Blame = Literal["model", "device", "unclear"]

# TensorRT logs these as errors, and then carries on with other kernels.
_SKIPPED_KERNEL = re.compile(r"Tactic Device request|Skipping tactic|Some tactics do not have")
_SKIPPED_FOR_MEMORY = re.compile(
    r"Tactic Device request|Skipping tactic.*(oom|memory)|Some tactics do not have", re.IGNORECASE
)
_FREE_MEMORY = (
    "Stop the desktop and other programs, drop the page cache or reboot, or use a smaller batch."
)


class Failure(NamedTuple):
    kind: str
    blame: Blame
    cause: str
    fix: str | None
    """None where the log does not identify the cause well enough for advice."""

    def __str__(self) -> str:
        return f"{self.cause} {self.fix}" if self.fix else self.cause


_OPTION_ADVICE = {
    "--workspace": "From TensorRT 10, write --memPoolSize=workspace:N for --workspace.",
    "--buildOnly": "From TensorRT 10, write --skipInference for --buildOnly.",
    "--explicitBatch": "From TensorRT 10, drop --explicitBatch.",
    "--memPoolSize": "Before TensorRT 8.4, write --workspace=N for --memPoolSize.",
    "--skipInference": "Before TensorRT 8.6, write --buildOnly for --skipInference.",
    "--fp16": "TensorRT 11 has no --fp16: convert the ONNX graph to FP16.",
}
_NOT_PROTOBUF = r"Error parsing text-format \S*ModelProto: "
_PARSE_FAILED = r"Failed to parse (?:onnx file|ONNX model)|Parsing model failed"
_DOES_NOT_PARSE = "The ONNX file does not parse{detail}."
_DOES_NOT_BUILD = "The engine does not build{detail}."

# The first pattern to match wins, and the text of its groups replaces {}. The messages are from
# TensorRT's samples/common and onnx-tensorrt. Lines that follow any failure come last.
_FAILURES = {
    r"Unknown option: (\S+)": Failure(
        "unknown_option",
        "device",
        "trtexec was given an unknown option: {}.",
        "See trtexec --help.",
    ),
    r"The --batch and --maxBatch flags should not be used": Failure(
        "usage",
        "device",
        "trtexec takes no --batch or --maxBatch with an ONNX model.",
        "Drop them, and give the batch size in --shapes or in the export.",
    ),
    r"only supports TensorRT INetworkDefinitions with an explicit batch": Failure(
        "usage", "device", "The ONNX parser needs an explicit batch.", "Add --explicitBatch."
    ),
    r"Model missing or format not recognized": Failure(
        "usage", "device", "trtexec was given no model.", "Add --onnx=FILE or --loadEngine=FILE."
    ),
    r"No space left on device|Saving engine to file failed|Cannot (?:write|open).* engine file": (
        Failure(
            "disk",
            "device",
            "The engine could not be written: the disk is full or the directory is not writable.",
            "Free some space, or choose another directory.",
        )
    ),
    r"Unknown embedded device detected(?!.*Using \d+MiB)": Failure(
        "unknown_board",
        "device",
        "This TensorRT does not know the board, as with a 16 GB Xavier NX on JetPack 4.6.1.",
        "Flash a later JetPack.",
    ),
    r"SM \w+ is not supported by this TensorRT|Unsupported SM|no kernel image is available": (
        Failure(
            "unsupported_gpu",
            "device",
            "This TensorRT does not support the GPU{detail}.",
            "The model is not the cause: install a TensorRT that supports this GPU. On a Jetson, "
            "that is the one from its JetPack.",
        )
    ),
    r"(lib[\w.+-]+): cannot open shared object file": Failure(
        "missing_library",
        "device",
        "The library {} is missing.",
        "Put its directory in LD_LIBRARY_PATH. On a Jetson, `sudo apt install nvidia-jetpack` "
        "installs NVIDIA's libraries.",
    ),
    r"(?:Unable to open|Could not load(?: plugin)?) library:? ([^\s,]+)": Failure(
        "missing_library",
        "device",
        "The library {} does not load.",
        "Check its path, and that it was compiled for this TensorRT and this machine.",
    ),
    r"CUDA driver version is insufficient|CUDA initialization failure with error:? 35\b": Failure(
        "no_gpu",
        "device",
        "The GPU driver is missing, or older than the CUDA that this TensorRT needs.",
        "Install a TensorRT built for the driver's CUDA version, or update the driver. In a "
        "container, use the NVIDIA runtime.",
    ),
    r"no CUDA-capable device|CUDA initialization failure(?! with error:? 2\b)"
    r"|NvRmMemInit\w* failed": Failure(
        "no_gpu",
        "device",
        "CUDA cannot reach the GPU.",
        "Add the user to the `video` group and log in again, or reboot. In a container, use the "
        "NVIDIA runtime.",
    ),
    r"(?i:out ?of ?memory)|bad_alloc|NvMapMemAlloc\w*.* error 12|_STATUS_ALLOC_FAILED"
    r"|CUDA initialization failure with error:? 2\b|(?m:\bKilled *$)": Failure(
        "out_of_memory", "unclear", "It ran out of memory.", _FREE_MEMORY
    ),
    r"Could not open file (\S+)|Error opening engine file: (\S+)|Input file cannot be found"
    r".*: (\S+)": Failure("missing_file", "device", "The file {} is missing.", "Check the path."),
    r"Failed to open file: (\S+)": Failure(
        "missing_file",
        "model",
        "The model's external weight file {} is missing.",
        "Copy it beside the ONNX file, or export the model as one file.",
    ),
    r"Cannot deserialize plugin": Failure(
        "missing_plugin",
        "device",
        "The engine needs a plugin that is not loaded{detail}.",
        "Name the plugin's library with --plugins.",
    ),
    r"Version tag does not match|magicTag|incompatible serialization|deserialization failed"
    r"|engine plan file is (?:not compatible|generated on an incompatible)": Failure(
        "deserialize",
        "device",
        "The engine does not deserialize: another TensorRT version or GPU built it, or it is "
        "damaged.",
        "Rebuild it from the ONNX file on this board.",
    ),
    r"could not find plugin:? (\w+)|No importer registered for op: (\w+)(?!\w|\. Attempting)"
    r"|No importer registered for op: (\w+)(?=(?s:.){0,4000}?Plugin not found)"
    r"|While parsing node number \d+ \[(\w+) ->[^\n]*+(?=(?s:.){0,4000}?Plugin not found)"
    r"|operator: (\w+) \(checkFallbackPluginImporter": Failure(
        "unsupported_op",
        "model",
        "The model has an unsupported operator: {}.",
        "Export with a lower opset (13, or 11 for TensorRT 7), replace the operator, or load a "
        "plugin for it.",
    ),
    r"Unsupported ONNX data type: (\w+)|does not support (\w+) types for intermediate"
    r"|Found unsupported datatype \((\d+)\)": Failure(
        "unsupported_type",
        "model",
        "This TensorRT does not support the model's data type {}.",
        "Export the model with float32 for those tensors, and convert inputs before inference.",
    ),
    r'Cannot find input tensor with name \\?"?([^\s"\\]+)': Failure(
        "shapes",
        "model",
        "An option names the input {}, which the model does not have.",
        "Use the model's own input names in --shapes, --minShapes, --optShapes, --maxShapes and "
        "--loadInputs.",
    ),
    r"no optimization profile has been defined|Static model does not take explicit"
    r"|provided shapes do not match the static shapes": Failure(
        "shapes",
        "model",
        "The shapes given do not suit the model's inputs.",
        "Give --shapes for dynamic inputs, and none for static ones.",
    ),
    r"does not satisfy any optimization profile": Failure(
        "shapes",
        "model",
        "The input shape is outside the range that the engine was built for.",
        "Give --shapes within that range, or rebuild with other --minShapes and --maxShapes.",
    ),
    r"Unexpected file size for input file: (\S+?)\.?\s": Failure(
        "usage",
        "device",
        "The size of {} does not match its input.",
        "Give --loadInputs raw values of the input's shape and data type, with no header.",
    ),
    # A pointer file's first word is "version".
    _NOT_PROTOBUF + r'1:\d+: .*no field named "version"': Failure(
        "parse",
        "model",
        "The file is a Git LFS pointer, not the ONNX model.",
        "Run `git lfs install` and `git lfs pull` in its repository.",
    ),
    _NOT_PROTOBUF + r"|Failed to parse ONNX model from file|Failed to parse the ONNX model[.!]": (
        Failure(
            "parse",
            "model",
            "The file is not an ONNX model, or is incomplete.",
            "Check its size and its format, then download or export it again.",
        )
    ),
    r"(?i:must be an? (?:initializer|constant))|Assertion failed: .*is_weights\(\)": Failure(
        "parse",
        "model",
        _DOES_NOT_PARSE,
        "That node needs a constant input. Export with static shapes, and fold constants with "
        "`polygraphy surgeon sanitize --fold-constants`.",
    ),
    r"While parsing node number|In function import(?!Input|Model|Local)\w+:": Failure(
        "parse",
        "model",
        _DOES_NOT_PARSE,
        "This TensorRT's parser rejects that node: change it in the model, and export again.",
    ),
    _PARSE_FAILED: Failure("parse", "model", _DOES_NOT_PARSE, None),
    r"Cannot create DLA engine": Failure(
        "usage",
        "device",
        "The DLA core given with --useDLACore is not available.",
        "Drop --useDLACore, or name a core that this module has.",
    ),
    r"could not find any supported formats": Failure(
        "build", "model", _DOES_NOT_BUILD, "Change that layer's types, or replace it."
    ),
    r"Could not find any implementation for node": Failure(
        "build",
        "unclear",
        _DOES_NOT_BUILD,
        "Give it more workspace and free memory, or replace that layer.",
    ),
    r"Building engine failed|Engine creation failed|Engine could not be created"
    r"|Failed to create engine|Engine set up failed": Failure(
        "build", "unclear", _DOES_NOT_BUILD, None
    ),
    r"(Assertion [`'].*failed|Segmentation fault|terminate called.*|Aborted|Bus error"
    r"|Illegal instruction|Cuda failure.*)": Failure(
        "crash",
        "unclear",
        "trtexec crashed: {}.",
        "If it crashes again, run it with --verbose: the last lines show what it was doing.",
    ),
    r"&&&& FAILED|\[E\] ": Failure("failed", "unclear", "trtexec failed{detail}.", None),
}
NO_VERDICT = Failure(
    "crash",
    "unclear",
    "The log ends with no verdict: trtexec crashed or was killed, or the log is cut short.",
    "Look in `dmesg` for the out-of-memory killer, and run it again.",
)


def diagnose(text: str) -> Failure | None:
    """None if the last run passed, or the text names no failure."""
    run = last_run(text)
    if "&&&& PASSED" in run:
        return None
    fatal = "\n".join(line for line in run.splitlines() if not _SKIPPED_KERNEL.search(line))
    for pattern, failure in _FAILURES.items():
        if matches := list(re.finditer(pattern, fatal)):
            named = dict.fromkeys(part for found in matches for part in found.groups() if part)
            subject = ", ".join(named)[:300]
            if failure.kind == "unknown_option":
                advice = filter(None, (_OPTION_ADVICE.get(name.split("=")[0]) for name in named))
                failure = failure._replace(fix=" ".join([*advice, str(failure.fix)]))
            return failure._replace(cause=failure.cause.format(subject, detail=_detail(fatal)))
    return None


def skipped_kernels(text: str) -> str | None:
    if _SKIPPED_FOR_MEMORY.search(last_run(text)):
        return (
            "TensorRT skipped some kernels for lack of memory or workspace, so this engine may "
            "be slower than it could be."
        )
    return None


def _detail(run: str) -> str:
    """The parser's own reason if it gives one, and else the first error."""
    node = re.search(r"While parsing node number \d+ \[(\w+)|In function import(\w+):", run)
    if node and (reason := re.search(r"In function \w+:\s+\[\d+\] (.{1,300})", run)):
        after = re.match(r"\n(.*Error Code.{1,200})", run[reason.end() :])
        return f" ({node[1] or node[2]}: {reason[1].strip()}{f'; {after[1]}' if after else ''})"
    error = re.search(r"\[E\] (?:\[TRT\] )?(.{1,300})", run)
    return f" ({error[1].strip()})" if error else ""
