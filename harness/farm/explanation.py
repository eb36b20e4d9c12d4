"""What a log from a board says, in figures and in words."""

import re
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.errors import InputError
from harness.farm.git_lfs import reject_lfs_pointer
from harness.farm.parsers import system, trtexec_json
from harness.farm.parsers.telemetry import SUM, Sample, parse_jtop, parse_tegrastats
from harness.farm.parsers.trtexec_failure import NO_VERDICT, diagnose, skipped_kernels
from harness.farm.parsers.trtexec_log import TrtexecLog, parse_log
from harness.farm.records import LayerTime
from harness.user_files import read_text

TRTEXEC_DEFAULT_WARM_UP_MS = 200
SLOWEST_LAYERS = 5
_TERMINAL_COLOURS = re.compile(r"\x1b\[[\d;]*[A-Za-z]")
_TRTEXEC_SIGNS = re.compile(r"&&&& |\] \[[IWEV]\] |\[TRT\]|\[TensorRT\]")


@dataclass(frozen=True)
class Explanation:
    kind: str
    figures: dict[str, Any]
    lines: list[str]


def explain(log: Path) -> Explanation:
    """Reads trtexec's logs and exports, tegrastats, jtop, nvpmodel, jetson_clocks and releases."""
    # A log copied from a web page has no-break spaces.
    text = _TERMINAL_COLOURS.sub("", read_text(log)).replace("\xa0", " ")
    reject_lfs_pointer(log)
    try:
        found = _export(text) or _trtexec(text) or _telemetry(text) or _board_state(text)
    except (ValueError, LookupError, TypeError):
        raise InputError(
            f"{log}: is a damaged or cut export of trtexec. Export it again."
        ) from None
    if not found:
        raise InputError(
            f"{log}: is not the output of trtexec or tegrastats. "
            "Save that with `COMMAND 2>&1 | tee FILE`."
        )
    return found


def _trtexec(text: str) -> Explanation | None:
    log, failure = parse_log(text), diagnose(text)
    has_figures = bool(log.timings_ms or log.profile_total)
    # A "Killed" at the end of tegrastats' output is not trtexec's.
    if not (has_figures or _TRTEXEC_SIGNS.search(text) or (failure and not _telemetry(text))):
        return None
    if not log.verdict and has_figures:
        failure = None
    elif not (log.verdict or failure or (skipped_kernels(text) and "&&&& " not in text)):
        failure = NO_VERDICT
    shape_warnings = _describe_overridden_shapes(log)
    warnings = [*filter(None, [skipped_kernels(text)]), *_warnings(log)]
    figures = {
        "verdict": log.verdict,
        "latency_ms": log.median_ms("latency"),
        "latency_p95_ms": log.timings_ms.get("latency", {}).get("p95"),
        "gpu_compute_ms": log.median_ms("gpu_compute"),
        "failure": failure and failure.kind,
        "blame": failure and failure.blame,
        "cause": failure and failure.cause,
        "fix": failure and failure.fix,
        "warnings": shape_warnings + warnings,
    }
    about = [log.verdict or "no verdict", log.selected_device, log.precision]
    about.insert(1, log.tensorrt_version and f"TensorRT {log.tensorrt_version}")
    lines = [*shape_warnings, f"trtexec: {', '.join(filter(None, about))}"]
    for metric, title in (("latency", "Latency"), ("gpu_compute", "GPU compute")):
        if times := log.timings_ms.get(metric):
            lines.append(f"{title}, ms: " + ", ".join(f"{k} {v:g}" for k, v in times.items()))
    if log.build_s:
        lines.append(f"Built in {log.build_s:.0f} s")
    if log.profile_total:
        lines.append(f"Profiled layers take {log.profile_total.mean_ms:g} ms in all")
    lines += _slowest(log.layers)
    if failure:
        lines.append(f"Cause: {failure.cause}")
    if failure and failure.fix:
        lines.append(f"What to do: {failure.fix}")
    if beside := _telemetry(text):
        figures, lines = beside.figures | figures, lines + beside.lines
    return Explanation("trtexec", figures | log.model_dump(mode="json"), lines + warnings)


def _describe_overridden_shapes(log: TrtexecLog) -> list[str]:
    return [
        f"trtexec overrode the shape of {f'input {name}' if name else 'an input'} with {shape}, "
        "so the engine and its times are for that shape only. To choose it, build with "
        f"--optShapes={name or 'NAME'}:SIZES and run with the same --shapes."
        for name, shape in log.overridden_shapes.items()
    ]


def _warnings(log: TrtexecLog) -> list[str]:
    warnings = []
    if log.runs > 1:
        warnings.append(f"The log holds {log.runs} runs; this is the last.")
    if log.profile_total and not log.timings_ms:
        warnings.append("Profiling left out the timing summary: add --separateProfileRun.")
    if log.unstable_cv_pct:
        warnings.append(
            f"GPU time varied by {log.unstable_cv_pct:.1f}%: pin the clocks with jetson_clocks."
        )
    return warnings


def _slowest(layers: Sequence[LayerTime]) -> list[str]:
    slowest = sorted(layers, key=lambda layer: -layer.mean_ms)[:SLOWEST_LAYERS]
    return [f"{layer.mean_ms:9.4f} ms  {layer.name}" for layer in slowest]


def _export(text: str) -> Explanation | None:
    figures: dict[str, Any]
    if re.match(r'\s*\[\s*{ *"start', text):
        latencies, gpu_times = trtexec_json.parse_times(text, TRTEXEC_DEFAULT_WARM_UP_MS)
        latency, gpu = statistics.median(latencies), statistics.median(gpu_times)
        figures = {"samples": len(latencies), "latency_ms": latency, "gpu_compute_ms": gpu}
        line = f"{len(latencies)} batches after 200 ms of warm-up: median latency {latency:g} ms"
        return Explanation("trtexec times", figures, [f"{line}, GPU compute {gpu:g} ms"])
    if re.match(r'\s*\[\s*{ *"count"', text):
        count, layers = trtexec_json.parse_profile(text)
        figures = {"count": count, "layers": [layer.model_dump() for layer in layers]}
        line = f"{len(layers)} layers take {sum(layer.mean_ms for layer in layers):g} ms in all"
        return Explanation("trtexec profile", figures, [line, *_slowest(layers)])
    if re.match(r'\s*{\s*"Layers"', text):
        names, bindings = trtexec_json.parse_layer_info(text)
        line = f"An engine of {len(names)} layers; inputs and outputs: {', '.join(bindings)}"
        return Explanation("trtexec layers", {"layers": names, "bindings": bindings}, [line])
    return None


def _telemetry(text: str) -> Explanation | None:
    kind, samples = "tegrastats", parse_tegrastats(text)
    if not samples:
        kind, samples = "jtop", parse_jtop(text)
    if not samples:
        return None
    powered = _with_whole_total(samples)
    watts = [sample.total_mw / 1000 for sample in powered if sample.total_mw is not None]
    loads = [sample.gpu_load_pct for sample in samples if sample.gpu_load_pct is not None]
    figures: dict[str, Any] = {
        "samples": len(samples),
        "power_w": statistics.fmean(watts) if watts else None,
        "power_max_w": max(watts, default=None),
        "power_from": powered[0].total_from if powered else None,
        "gpu_load_pct": statistics.fmean(loads) if loads else None,
        "gpu_max_c": max(filter(None, (sample.gpu_temp_c for sample in samples)), default=None),
        "ram_max_mb": max(filter(None, (sample.ram_used_mb for sample in samples)), default=None),
        "warnings": [],
        "first": samples[0].model_dump() | {"gpu_temp_c": samples[0].gpu_temp_c},
    }
    if not watts:
        figures["warnings"].append(_describe_missing_rails(kind, samples))
    if any(sample.is_mislabelled for sample in samples):
        figures["warnings"].append(
            "A rail reads more than the input that feeds it: the labels look swapped, so do not "
            "trust this power."
        )
    templates = {
        "power_w": "Power: mean {power_w:.2f} W, peak {power_max_w:.2f} W ({power_from})",
        "gpu_load_pct": "GPU load: mean {gpu_load_pct:.0f}%",
        "gpu_max_c": "GPU temperature: peak {gpu_max_c:.1f} C",
        "ram_max_mb": "Memory in use: peak {ram_max_mb} MB",
    }
    lines = [line.format(**figures) for key, line in templates.items() if figures[key] is not None]
    heading = f"{kind}: {len(samples)} sample{'s' * (len(samples) > 1)}"
    return Explanation(kind, figures, [heading, *lines, *figures["warnings"]])


def _describe_missing_rails(kind: str, samples: list[Sample]) -> str:
    """tegrastats prints the rails after the temperatures, and the GPU clock only as root."""
    message = "No power rails, so power is unknown"
    if kind == "tegrastats" and not any(sample.temperatures_c for sample in samples):
        return f"{message}: the lines end before the temperatures, so they look truncated."
    if kind == "tegrastats" and not any(sample.gpu_mhz is not None for sample in samples):
        return f"{message}: run it with sudo."
    return f"{message}."


def _with_whole_total(samples: list[Sample]) -> list[Sample]:
    """A line that is cut short may have lost its input rail, or some of the rails to sum."""
    if from_input := [sample for sample in samples if sample.total_from not in (None, SUM)]:
        return from_input
    most = max(len(sample.rails_mw) for sample in samples)
    return [sample for sample in samples if 0 < len(sample.rails_mw) == most]


def _board_state(text: str) -> Explanation | None:
    if clocks := system.parse_clocks(text):
        line = f"GPU from {clocks.gpu_min_hz / 1e6:g} to {clocks.gpu_max_hz / 1e6:g} MHz"
        pinned = "pinned" if clocks.gpu_pinned else "not pinned"
        figures = clocks.model_dump() | {"gpu_pinned": clocks.gpu_pinned}
        return Explanation("jetson_clocks", figures, [f"{line}: {pinned}"])
    if stored := system.parse_stored_clocks(text):
        return Explanation("jetson_clocks", stored, [f"{stored['entries']} stored settings"])
    if mode := system.parse_current_mode(text):
        return Explanation("nvpmodel", mode.model_dump(), [f"Power mode {mode.id}: {mode.name}"])
    if modes := system.parse_modes(text):
        figures = {"modes": [mode.model_dump() for mode in modes]}
        figures["default_id"] = system.parse_default_mode_id(text)
        return Explanation("nvpmodel", figures, [f"{mode.id}: {mode.name}" for mode in modes])
    if l4t := system.parse_l4t(text):
        jetpack = system.jetpack_of(l4t)
        line = f"L4T {l4t}, JetPack {jetpack or 'unknown'}"
        return Explanation("release", {"l4t": l4t, "jetpack": jetpack}, [line])
    return None
