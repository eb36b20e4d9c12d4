"""Logs of shapes that the captures lack, written here in the tools' formats."""

import textwrap

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.farm import explain
from harness.farm.parsers.telemetry import parse_tegrastats
from harness.farm.parsers.trtexec_json import parse_output
from harness.farm.parsers.trtexec_log import parse_log, parse_version

STAMP = "[01/02/2025-03:04:05] "
FAILED = "&&&& FAILED TensorRT.trtexec [TensorRT v100300] [b43] # trtexec"
PROTOBUF_ERROR = "Error parsing text-format onnx2trt_onnx.ModelProto: 1:9: "
POWER = "RAM 1/9MB (lfb 1x4MB) CPU [1%@1190,off] GR3D_FREQ 9% GPU@40C VDD_IN {}mW/1mW"


@pytest.fixture
def figures(tmp_path):
    def of(text, encoding="utf-8"):
        (tmp_path / "log").write_text(text, encoding)
        return explain(tmp_path / "log").figures

    return of


def summary(label, median_ms):
    return f"{STAMP}[I] {label}: min = 0 ms, max = 1e+09 ms, median = {median_ms:g} ms\n"


@settings(max_examples=50)
@given(st.lists(st.floats(1e-7, 1e7), min_size=4, max_size=4), st.sampled_from(["", "ci | "]))
def test_any_time_is_read_from_its_own_line(times_ms, prefix):
    labels = ("End-to-End Host Latency", "Latency", "GPU Compute Time", "D2H Latency")
    log = parse_log("".join(prefix + summary(*row) for row in zip(labels, times_ms, strict=True)))
    found = [log.median_ms(metric) for metric in ("latency", "gpu_compute", "d2h")]
    assert found == pytest.approx(times_ms[1:], rel=1e-5)


@settings(max_examples=50)
@given(st.lists(st.integers(0, 99_999), min_size=1), st.sampled_from(["\n", " ", "\nEpoch 1/9\n"]))
def test_any_power_is_read_however_samples_are_joined(readings_mw, separator):
    samples = parse_tegrastats(separator.join(map(POWER.format, readings_mw)))
    assert [sample.rails_mw for sample in samples] == [{"VDD_IN": mw} for mw in readings_mw]


@pytest.mark.parametrize(
    ("tag", "version"),
    [("8001", "8.0.1"), ("8510", "8.5.10"), ("101303", "10.13.3"), ("110201", "11.2.1")],
)
def test_versions(tag, version):
    assert parse_version(f"[TensorRT v{tag}] [b9]") == version


def test_a_board_with_no_input_rail_sums_its_rails(figures):
    rails = "GPU 100/1 CPU 200/1 SOC 300/1 CV 0/0 VDDRQ 400/1 SYS5V 1000/1"
    assert figures(f"RAM 1/9MB SWAP 5/9MB CPU [1%@1190] GPU@36C {rails}")["power_w"] == 2


@pytest.mark.parametrize("ending", ["Killed", "Terminated", "^C"])
def test_how_tegrastats_ended_changes_nothing(figures, ending):
    assert figures(f"$ tegrastats\n{POWER.format(5000)}\n{ending}\n")["power_w"] == 5


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_terminal_that_ran_both_tools_gives_both(figures, encoding):
    text = f"\x1b[32m{summary('Latency', 7)}\x1b[0m{POWER.format(5000)}\n&&&& PASSED\n"
    found = figures(text.replace("\n", "\r\n"), encoding)
    assert (found["verdict"], found["latency_ms"], found["power_w"]) == ("PASSED", 7, 5)


def test_a_line_from_a_web_page(figures):
    assert figures("[I] Latency: median = 7 ms".replace(" ", "\xa0"))["latency_ms"] == 7


def test_a_tensorrt_7_summary_with_headings_missing(figures):
    lines = ["median: 2 ms (end to end 9 ms)", "--", "median: 0.5 ms", "GPU Compute"]
    found = figures("".join(f"{STAMP}[I] {line}\n" for line in [*lines, "median: 1 ms"]))
    assert (found["latency_ms"], found["gpu_compute_ms"]) == (2, 1)


def test_only_the_last_run_counts(figures):
    found = figures(f"&&&& RUNNING\n{summary('Latency', 7)}&&&& PASSED\n&&&& RUNNING\n{FAILED}")
    assert (found["verdict"], found["latency_ms"]) == ("FAILED", None)


@pytest.mark.parametrize(
    ("error", "kind", "named"),
    [
        ("due to libcublas.so.12: cannot open shared object file", "missing_library", "cublas"),
        ("Model missing or format not recognized", "usage", "no model"),
        ("Could not find any implementation for node {Odd}.", "build", "{Odd}"),
        ("Error Code 1: Cuda Runtime (out of memory)", "out_of_memory", "memory"),
        ("Something new", "failed", "Something new"),
        (
            "x.cpp:1 In function importPad:\n[8] Assertion failed: constant\nParsing model failed",
            "parse",
            "Pad: Assertion failed: constant",
        ),
        (
            "While parsing node number 3 [Tile -> y]:\nIn function parseNode:\n"
            "[6] Invalid Node - t\nError Code 4: no shape\nFailed to parse onnx file",
            "parse",
            "Tile: Invalid Node - t; Error Code 4: no shape",
        ),
    ],
)
def test_the_cause_names_the_culprit(figures, error, kind, named):
    found = figures(f"{STAMP}[E] {error}\n{FAILED}")
    assert (found["verdict"], found["failure"]) == ("FAILED", kind)
    assert named in found["cause"] and bool(found["fix"]) == (kind != "failed")


@pytest.mark.parametrize(
    ("error", "blame", "expected_text"),
    [
        ("(Target GPU SM 87 is not supported by this TensorRT release.)", "device", "this GPU"),
        ("Internal Error (Assertion failed. Unsupported SM: 0x809)", "device", "this GPU"),
        ("CUDA initialization failure with error: 35", "device", "driver"),
        (
            'Cannot find input tensor with name "tile" in the network inputs!',
            "model",
            "input tile,",
        ),
        ("Unsupported ONNX data type: DOUBLE (11)\nParsing model failed", "model", "type DOUBLE"),
        ("TensorRT does not support UINT8 types for intermediate tensors!", "model", "type UINT8"),
        (
            PROTOBUF_ERROR + 'Message type "x" has no field named "version".',
            "model",
            "git lfs pull",
        ),
        (PROTOBUF_ERROR + "Expected identifier, got: <", "model", "not an ONNX model"),
        (
            "Failed to open file: m.onnx.data\nParsing model failed",
            "model",
            "m.onnx.data is missing",
        ),
        ("Resize scales must be an initializer!\nParsing model failed", "model", "fold constants"),
        ("could not find plugin: Nms\nCannot deserialize plugin since", "device", "--plugins"),
        ("Cannot create DLA engine, 2 not available", "device", "--useDLACore"),
        ("Unknown option: --skipInference ", "device", "write --buildOnly"),
    ],
)
def test_advice_fits_the_cause(figures, error, blame, expected_text):
    result = figures(f"{STAMP}[E] {error}\n{STAMP}[E] Engine set up failed\n{FAILED}")
    text = f"{result['cause']} {result['fix']}"
    assert result["blame"] == blame and expected_text in text
    assert "opset" not in text and "replace it" not in text and "--workspace" not in text


@pytest.mark.parametrize("last_error", ["Building engine failed", "Parsing model failed"])
def test_unknown_cause_gets_no_advice(command, tmp_path, last_error):
    (tmp_path / "log").write_text(f"{STAMP}[E] Error 77\n{STAMP}[E] {last_error}\n{FAILED}")
    output = command("explain", "log").stdout
    assert "Error 77" in output and "What to do" not in output


@pytest.mark.parametrize(
    "warning",
    [
        "Dynamic dimensions required for input: in:0, but no shapes were provided. "
        "Automatically overriding shape to: 1x3x1x1",
        "Shape missing for input with dynamic shape: in:0Automatically setting shape to: 1x3x1x1",
    ],
)
@pytest.mark.parametrize("width", [200, 60, 35])
def test_overridden_shape_is_reported_first(tmp_path, warning, width):
    lines = [f"{STAMP}[W] {warning}", summary("Latency", 7), "&&&& PASSED"]
    (tmp_path / "log").write_text("\n".join(textwrap.fill(line, width) for line in lines))
    result = explain(tmp_path / "log")
    assert "in:0 with 1x3x1x1" in result.lines[0] == result.figures["warnings"][0]
    assert result.figures["latency_ms"] == 7


def wrap_like_terminal(text, width):
    return [text[start : start + width] for start in range(0, len(text), width)]


def assert_wrapping_changes_nothing(line):
    expected = parse_tegrastats(f"{line}\n{line}\n")
    for wrap in (textwrap.wrap, wrap_like_terminal):
        for width in range(40, 160):
            wrapped = "".join(f"> {part}\n" for part in wrap(line, width))
            samples = parse_tegrastats(f"{wrapped}Epoch 1/9\n{wrapped}")
            assert samples == expected, wrapped


def test_wrapped_tegrastats_sample_is_read_whole():
    assert_wrapping_changes_nothing(
        "01-02-2025 03:04:05 RAM 900/7000MB (lfb 9x4MB) SWAP 0/3000MB (cached 0MB) "
        "CPU [1%@1190,20%@1190,off,off] EMC_FREQ 3%@204 GR3D_FREQ 39%@[305,0] NVENC off APE 174 "
        "cpu@43.5C soc012@40C gpu@41.25C VDD_GPU_SOC 2798mW/2700mW VIN_SYS_5V0 3315mW/3300mW"
    )


def test_wrapped_tegrastats_captures_are_read_whole(shared):
    for path in shared.glob("jetson-captures/tegrastats/*"):
        assert_wrapping_changes_nothing(path.read_text().splitlines()[0])


@pytest.mark.parametrize(
    ("fields", "needs_sudo"),
    [("GR3D_FREQ 9% GPU@40C", True), ("GR3D_FREQ 9%@803 GPU@40C", False), ("CPU [1%@", False)],
)
def test_sudo_is_advised_only_for_a_whole_sample_without_root(figures, fields, needs_sudo):
    (warning,) = figures(f"RAM 1/9MB {fields}")["warnings"]
    assert ("sudo" in warning) == needs_sudo


def test_an_exported_output_must_be_whole():
    text = '[ { "name" : "y"\n  , "dimensions" : "1x3"\n  , "values" : [ 1e+03, -inf, 2 ]\n  } ]'
    assert parse_output(text, "y") == ((1, 3), [1000, float("-inf"), 2])
    with pytest.raises(ValueError, match="2 values"):
        parse_output(text.replace(", 2", ""), "y")
