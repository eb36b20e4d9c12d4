"""The log of trtexec, from TensorRT 7 to 11."""

import re
from collections import defaultdict

from harness.farm.records import LayerTime, Record

_NUMBER = r"(\d+(?:\.\d+)?(?:e[-+]?\d+)?)"
# What trtexec, and perhaps a CI service or a terminal, put before each message.
_PREFIX = re.compile(r"^.*?\[[IWEV]\] ?", re.MULTILINE)
# `tail -c` can leave "Latency: min = ..." of the line on D2H latency.
_CUT_FIRST_LINE = re.compile(r"\A(?:Host | )*Latency: .*(?=\n.*\[[IWEV]\])")
_METRICS = {
    "Latency": "latency",
    "Host Latency": "latency",
    "GPU Compute Time": "gpu_compute",
    "GPU Compute": "gpu_compute",
    "Enqueue Time": "enqueue",
    "H2D Latency": "h2d",
    "D2H Latency": "d2h",
}
# The warnings of sampleEngines.cpp and sampleInference.cpp, the last two with no space after the
# name. A pasted log may have a line break in place of any space.
_OVERRIDDEN_SHAPE = re.compile(
    r"(?:(?:required for input|with dynamic shape|input shape tensor): (\S+?)"
    r"(?:, but no shapes were provided\.)?\s*)?"
    r"Automatically (?:overriding|setting) (?:shape|values) to: (\d+(?:x\d+)*)".replace(
        " ", r"\s+"
    )
)
# The continuation of a summary line that was wrapped at a space.
_WRAPPED_SUMMARY = re.compile(r"[ \t]*\n\s*(?=(?:min|max|mean|median|percentile\S+)\s+=|= |ms\b)")
_PROFILE_TIMES = rf"{_NUMBER} +{_NUMBER}(?: +{_NUMBER})? +[\d.]+"


class TrtexecLog(Record):
    """The last run in a log."""

    runs: int
    verdict: str | None
    tensorrt_version: str | None
    selected_device: str | None
    sms: int | None
    precision: str | None
    opset: int | None
    build_s: float | None
    loaded_engine_mib: int | None
    timed_queries: int | None
    throughput_qps: float | None
    unstable_cv_pct: float | None
    overridden_shapes: dict[str, str]
    """By input name, the shapes that trtexec chose because it was given none that applied."""
    timings_ms: dict[str, dict[str, float]]
    """By metric (latency, gpu_compute, enqueue, h2d, d2h), then min, median, p99 and so on."""
    profile_iterations: int | None
    layers: tuple[LayerTime, ...]
    profile_total: LayerTime | None

    @property
    def batch_period_ms(self) -> float | None:
        """From one batch to the next; less than the latency, as copies overlap the compute."""
        return 1000 / self.throughput_qps if self.throughput_qps else self.median_ms("gpu_compute")

    def median_ms(self, metric: str) -> float | None:
        return self.timings_ms.get(metric, {}).get("median")


def last_run(text: str) -> str:
    return text[max(text.rfind("&&&& RUNNING"), 0) :]


def parse_log(text: str) -> TrtexecLog:
    run = last_run(text)
    messages = _PREFIX.sub("", _CUT_FIRST_LINE.sub("", run))

    def first(pattern: str) -> str | None:
        found = re.search(pattern, messages)
        return found[1].strip() if found else None

    rows = _profile_rows(messages)
    total = rows.pop() if rows and rows[-1].name == "Total" else None
    throughput = first(rf"[Tt]hroughput: {_NUMBER} qps")
    return TrtexecLog.model_validate(
        {
            "runs": max(text.count("&&&& RUNNING"), 1),
            "verdict": first(r"&&&& (PASSED|FAILED)"),
            "tensorrt_version": parse_version(run),
            "selected_device": first(r"Selected Device: (.+)"),
            "sms": first(r"\bSMs: (\d+)"),
            "precision": first(r"\nPrecision: (.+)"),
            "opset": first(r"Opset version: +(\d+)"),
            "build_s": first(rf"Engine built in {_NUMBER} sec"),
            "loaded_engine_mib": first(r"Loaded engine size: (\d+) Mi?B"),
            "timed_queries": first(r"Timing trace has (\d+) queries"),
            # TensorRT 7 prints 0 for every ONNX model.
            "throughput_qps": None if throughput == "0" else throughput,
            "unstable_cv_pct": first(rf"coefficient of variance = {_NUMBER}%"),
            "overridden_shapes": dict(_OVERRIDDEN_SHAPE.findall(messages)),
            "timings_ms": _summary_lines(messages) or _summary_blocks(messages),
            "profile_iterations": first(r"=== Profile \((\d+) iterations"),
            "layers": rows,
            "profile_total": total,
        }
    )


def parse_version(text: str) -> str | None:
    """v8201 is 8.2.1, v8510 is 8.5.10 and v100300 is 10.3.0. TensorRT 7 prints no tag."""
    if tag := re.search(r"\[TensorRT v(?:(\d)(\d)|(\d\d)(\d\d))(\d\d)\]", text):
        return ".".join(str(int(part)) for part in tag.groups() if part)
    stated = re.search(r"TensorRT version: (\d+\.\d+\.\d+)", text)
    return stated[1] if stated else None


def parse_single_runs(text: str) -> tuple[list[float], list[float]]:
    """The latency and the GPU time of each batch, as `--avgRuns=1` prints them."""
    pattern = rf"Average on 1 runs - GPU latency: {_NUMBER} ms - Host latency: {_NUMBER} ms"
    rows = re.findall(pattern, text)
    return [float(host) for _, host in rows], [float(gpu) for gpu, _ in rows]


def _summary_lines(messages: str) -> dict[str, dict[str, float]]:
    """From TensorRT 8: `Latency: min = 1 ms, ..., percentile(99%) = 2 ms`."""
    figure = rf"(?:(min|max|mean|median)|percentile\(([\d.]+)%\)) = {_NUMBER} ms"
    messages = re.sub(r"=[ \t]*\n\s*(?=\d)", "= ", _WRAPPED_SUMMARY.sub(" ", messages))
    return {
        _METRICS[label]: {
            name or f"p{percent}": float(ms) for name, percent, ms in re.findall(figure, rest)
        }
        for label, rest in re.findall(r"^[ \t]*([\w -]+): (m\w+ = .*)", messages, re.MULTILINE)
        if label in _METRICS
    }


def _summary_blocks(messages: str) -> dict[str, dict[str, float]]:
    """TensorRT 7: a heading, then a line for each figure. A tail may lack the heading."""
    names = r"min|max|mean|median|percentile(?=.*%)"
    figure = re.compile(rf"({names}): {_NUMBER} ms(?: at ([\d.]+)%)?")
    timings: defaultdict[str, dict[str, float]] = defaultdict(dict)
    metric = ""
    for line in map(str.strip, messages.splitlines()):
        if line in _METRICS:
            metric = _METRICS[line]
        elif found := figure.match(line):
            # Only the host's lines end so, which tells them apart where headings are missing.
            if "(end to end" in line:
                metric = "latency"
            elif metric == "latency":
                metric = ""
            timings[metric][f"p{found[3]}" if found[3] else found[1]] = float(found[2])
        elif line.startswith("total compute time") and not metric and timings[""]:
            timings["gpu_compute"] = timings[""]
    return {metric: figures for metric, figures in timings.items() if metric}


def _profile_rows(messages: str) -> list[LayerTime]:
    """The name comes first up to 8.5, and last from 8.6."""
    rows = []
    table = messages.partition("=== Profile (")[2].splitlines()[1:]
    for line in map(str.strip, table or _tail_of_table(messages)):
        if found := re.fullmatch(rf"{_PROFILE_TIMES} +(\S.*)", line):
            _, mean, median, name = found.groups()
        elif found := re.fullmatch(rf"(.*?\S) +{_PROFILE_TIMES}", line):
            name, _, mean, median = found.groups()
        else:
            continue
        rows.append(LayerTime.model_validate({"name": name, "mean_ms": mean, "median_ms": median}))
        if name == "Total":
            break
    return rows


def _tail_of_table(messages: str) -> list[str]:
    """With the heading cut off, only the total can be trusted to describe the whole."""
    return re.findall(r"^ *(?:Total [\d. ]+|[\d.][\d. ]+ Total) *$", messages, re.MULTILINE)
