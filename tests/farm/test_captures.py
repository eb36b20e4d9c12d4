"""Real output of NVIDIA's tools, against the values that come with it."""

import json
import random
import re
import subprocess

import pytest

from harness.errors import InputError
from harness.farm import explain
from harness.farm.jetson.profiles import profile_for
from harness.farm.parsers import system, trtexec_json
from harness.farm.parsers.telemetry import parse_tegrastats
from harness.farm.parsers.trtexec_failure import diagnose, skipped_kernels
from harness.farm.parsers.trtexec_log import parse_log

METRICS = ("latency", "gpu_compute", "enqueue", "h2d", "d2h")
PLAIN_FIGURES = (
    *("verdict", "selected_device", "sms", "opset", "build_s", "loaded_engine_mib", "failure"),
    *("timed_queries", "throughput_qps", "unstable_cv_pct", "profile_iterations"),
)


@pytest.fixture(scope="module")
def captures(shared):
    """Gives the path and the expected values of each capture that a pattern matches."""
    folder = shared / "jetson-captures"
    listing = json.loads((folder / "expected.json").read_text())
    listing = listing.get("files", listing)

    def matching(pattern):
        paths = sorted(folder.glob(pattern))
        assert paths
        return [(path, listing[str(path.relative_to(folder))]["expected"]) for path in paths]

    return matching


def test_trtexec_logs(captures):
    for path, expected in captures("trtexec/*.log"):
        found = explain(path).figures
        for key in expected.keys() & PLAIN_FIGURES:
            assert found[key] == expected[key], (path.name, key)
        timings = {name: expected.get(f"{name}_ms") for name in METRICS}
        assert found["timings_ms"] == {name: times for name, times in timings.items() if times}
        for name in METRICS[:2]:
            assert found[f"{name}_ms"] == (timings[name] or {}).get("median")
        if tag := expected.get("version_tag"):
            major, minor, patch = map(int, found["tensorrt_version"].split("."))
            assert tag == f"{major}{minor:0{len(str(major))}}{patch:02}"
        assert bool(found["cause"]) == bool(found["fix"]) == ("failure" in expected)
        for named in [*expected.get("options", ()), *filter(None, [expected.get("op")])]:
            assert named in found["cause"]
        if "profile_layers" in expected:
            assert len(found["layers"]) == expected["profile_layers"]
            assert found["profile_total"]["mean_ms"] == expected["profile_total_avg_ms"]
            assert found["profile_total"]["median_ms"] == expected["profile_total_median_ms"]


def test_single_error_lines(captures):
    ((path, expected),) = captures("trtexec/lines_*")
    kinds = [
        "tactic_skipped" if skipped_kernels(line) else diagnose(line).kind
        for line in path.read_text().splitlines()
    ]
    assert kinds == expected["per_line"]


def test_a_tail_or_a_head_of_a_log_gives_the_true_figure_or_none(captures):
    for path, expected in captures("trtexec/trt*.log"):
        text = path.read_text()
        summary = re.search(r"\] (Host Latency\n|Latency: min)", text)
        if not summary:
            continue
        text = text[summary.start() - 300 : summary.start() + 1500]
        for cut in range(len(text)):
            for part in (text[cut:], text[:cut]):
                for metric, times in parse_log(part).timings_ms.items():
                    assert times.items() <= expected[f"{metric}_ms"].items(), (path.name, cut)


def test_a_tail_of_lines_keeps_the_verdict_and_the_medians_in_it(captures, tmp_path):
    tail = tmp_path / "tail.log"
    for path, expected in captures("trtexec/trt*.log"):
        lines = f"{path.read_text().partition('&&&& PASSED')[0]}&&&& PASSED".splitlines()
        for count in (1, 3, 8, 12, 20, 40):
            tail.write_text("\n".join(lines[-count:]))
            found = explain(tail).figures
            assert (found["verdict"], found["cause"]) == ("PASSED", None)
            for key in ("latency_ms", "gpu_compute_ms"):
                median = (expected.get(key) or {}).get("median")
                if f"median = {median} " in tail.read_text().replace("median: ", "median = "):
                    assert found[key] == median, (path.name, count)


def test_trtexec_exports(captures):
    for path, expected in captures("trtexec-json/*Times.json"):
        found = explain(path).figures
        assert found["samples"] == expected["rows"] - expected["warmup_rows_before_200ms"]
        median_ms = expected["median_compute_ms_after_warmup"]
        assert found["gpu_compute_ms"] == pytest.approx(median_ms, abs=1e-6)
        assert trtexec_json.parse_times(path.read_text(), 0)[1][0] == expected["first_compute_ms"]
    for path, expected in captures("trtexec-json/*Profile.json"):
        found = explain(path).figures
        times = {layer["name"]: layer["mean_ms"] for layer in found["layers"]}
        assert (found["count"], len(found["layers"])) == (expected["count"], expected["layers"])
        assert sum(times.values()) == pytest.approx(expected["sum_average_ms"], abs=1e-5)
        assert max(times, key=times.get) == expected["slowest"]
    for path, expected in captures("trtexec-json/*LayerInfo.json"):
        found = explain(path).figures
        assert {**found, "layers": len(found["layers"])} == expected


def test_tegrastats(captures):
    for path, expected in captures("tegrastats/*"):
        found = explain(path).figures
        assert found["samples"] == expected["samples"]
        assert expected["first"].items() <= found["first"].items(), path.name
        for ours, theirs in (("power_w", "total_mw_mean"), ("power_max_w", "total_mw_max")):
            watts = expected[theirs] and pytest.approx(expected[theirs] / 1000, abs=1e-6)
            assert found[ours] == watts, path.name
        assert bool(found["warnings"]) == bool(re.search("mislabelled|no_rails", path.name))


def test_a_cut_tegrastats_line_never_gives_another_power(captures, tmp_path):
    for path, expected in captures("tegrastats/*"):
        line = path.read_text().splitlines()[0]
        for cut in range(len(line)):
            for sample in parse_tegrastats(line[:cut]) + parse_tegrastats(line[cut:]):
                assert sample.rails_mw.items() <= expected["first"]["rails_mw"].items()
        for cut in range(len(line) - 60, len(line), 7):
            (tmp_path / "cut.log").write_text(f"{line}\n{line[:cut]}")
            total_mw = expected["first"]["total_mw"]
            assert explain(tmp_path / "cut.log").figures["power_w"] == (
                total_mw and pytest.approx(total_mw / 1000)
            )


def test_jtop(captures):
    (power_path, power), (stats_path, stats) = captures("jtop/*")
    found = explain(power_path).figures["first"]
    assert (found["total_mw"], found["total_from"]) == (power["total_mw"], power["total_rail"])
    assert power["rails_mw"].items() <= found["rails_mw"].items()
    assert found["gpu_mhz"] * 1000 == power["gpu_khz"]
    assert found["gpu_temp_c"] and not found["temperatures_c"].keys() & power["offline_sensors"]
    found = explain(stats_path).figures["first"]
    assert stats.items() <= (found | {"jetson_clocks": found["clocks_pinned"]}).items()


def test_power_modes(captures):
    for path, expected in captures("system/nvpmodel_conf_*"):
        found = explain(path).figures
        assert found["default_id"] == expected["default_id"]
        for mode, (number, values) in zip(found["modes"], expected["modes"].items(), strict=True):
            assert (values | {"id": int(number)}).items() <= mode.items()
    for path, expected in captures("system/nvpmodel_p_*"):
        modes = explain(path).figures["modes"]
        assert {str(mode["id"]): mode["name"] for mode in modes} == expected["modes"]
    for path, expected in captures("system/nvpmodel_q_*"):
        found = explain(path).figures
        assert all(found[key.removeprefix("mode_")] == value for key, value in expected.items())


def test_clocks(captures):
    for path, expected in captures("system/jetson_clocks_show_*"):
        found = explain(path).figures
        assert expected.items() <= (found | {"gpu_locked": found["gpu_pinned"]}).items()
        assert found["memory_pinned"] == expected["gpu_locked"]
    for path, expected in captures("system/jetson_clocks_store_*"):
        assert explain(path).figures == expected


def test_releases_and_modules(captures):
    (path, expected), (r36_path, r36) = captures("system/nv_tegra_release_*")
    releases = [system.parse_l4t(line) for line in path.read_text().splitlines()]
    assert releases == expected["l4t"]
    assert list(map(system.jetpack_of, releases)) == expected["jetpack"]
    assert explain(r36_path).figures == r36
    ((path, expected),) = captures("system/device_tree_*")
    modules = [profile_for(line, "").module for line in path.read_text().splitlines()]
    assert modules == [f"Jetson {family}" for family in expected["family"]]


def test_a_mangled_capture_is_read_or_refused_and_never_crashes(captures, tmp_path):
    chance, mangled, read = random.Random(0), tmp_path / "mangled.log", 0
    for path, _ in captures("*/*"):
        text = path.read_text()[-6000:]
        for _ in range(8):
            start = chance.randrange(len(text))
            end = start + chance.choice([1, 5, 50, 5000])
            mangled.write_text(text[:start] + chance.choice(["", "\n", "0", " -"]) + text[end:])
            try:
                json.dumps(explain(mangled).figures, allow_nan=False)
                read += 1
            except InputError as error:
                assert str(mangled) in str(error)
    assert read > 200


def _outline(log):
    """The messages from the timed run on, with their numbers taken out."""
    messages = re.findall(r"\[I\] (.+)", log[log.index("Starting inference") :])
    return list(dict.fromkeys(re.sub(r"\b\d[\d.e-]*\b", "N", text) for text in messages))


@pytest.mark.parametrize(
    ("release", "pattern"),
    [("7.1", "7.1"), ("8.0", "8.0_nano_d"), ("8.2", "8.2"), ("8.5", "8.5_x86"), ("10", "10.7")],
)
def test_the_stand_in_prints_what_the_real_trtexec_prints(captures, lab, model, release, pattern):
    board = lab.jetson(tensorrt=release)

    def trtexec(*flags):
        command = [board.root / "usr/src/tensorrt/bin/trtexec", *flags]
        place = {"cwd": model.parent, "env": {"STANDIN_ROOT": str(board.root)}}
        return subprocess.run(command, capture_output=True, text=True, **place)

    assert trtexec("--onnx=model.onnx", "--saveEngine=engine").returncode == 0
    ours = _outline(trtexec("--loadEngine=engine", "--exportTimes=times.json").stdout)
    ((path, _),) = captures(f"trtexec/trt{pattern}*")
    assert len(ours) > 12 and set(ours) <= set(_outline(path.read_text()))
    if release == "8.5":
        keys = captures("trtexec-json/*Times.json")[0][1]["keys"]
        assert list(json.loads((model.parent / "times.json").read_text())[0]) == keys
    foreign = "--workspace=1" if release == "10" else "--skipInference"
    assert "Unknown option" in trtexec("--onnx=model.onnx", foreign).stderr
