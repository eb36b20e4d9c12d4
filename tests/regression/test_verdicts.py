import json
from itertools import chain, cycle

import numpy as np
import onnx
import pytest
from scipy import stats

from benchmarks.regression_rates import simulate
from harness.farm.parsers.trtexec_json import parse_profile
from harness.regression.layers import slower_layers
from harness.regression.records import Build, RecordedModel, Tolerances
from harness.regression.resolution import RecordingPlan
from harness.regression.verdicts import BETTER_END, WORSE_END, build_until_clear, mean_interval
from harness.search.budget import Budget


def build(ms=10, **more):
    usual = {"device": "nx", "latency_ms": ms, "latency_p95_ms": ms, "size_mb": 0.5}
    return Build(**usual | more)


def judged(old, new, max_builds=8, **options):
    later = iter(new)
    recorded = [RecordedModel(name="m", input_shape=(), builds=old)]
    (check,) = build_until_clear(
        recorded, lambda _: [next(later)], Budget(), Tolerances(), max_builds, **options
    )
    return check, {finding.aspect: finding.verdict for finding in check.findings}


@pytest.mark.parametrize("seed", range(5))
def test_the_interval_is_scipys_welch_interval(seed):
    rng = np.random.default_rng(seed)
    new, old = rng.normal(1, rng.random(), 3 + seed), rng.normal(0, rng.random(), 8)
    welch = stats.ttest_ind(new, old, equal_var=False)
    low, high = (welch.confidence_interval(2 * end - 1) for end in (BETTER_END, WORSE_END))
    assert mean_interval(new, old) == pytest.approx((new.mean() - old.mean(), low.low, high.high))


@pytest.mark.parametrize("spread", [0.02, 0.05])
def test_simulated_checks_keep_the_promised_rates(spread):
    unchanged, slowed = simulate(60, spread, 0), simulate(20, spread, 15)
    assert unchanged["regression"] <= 0.01 and unchanged["pass"] >= 0.9
    assert slowed["regression"] >= 0.95 and unchanged["mann_whitney"] > 0.5


def test_builds_are_added_only_while_the_answer_is_unclear():
    steady = [build(10 + number / 100) for number in range(8)]
    for times_ms, verdict, builds in [
        ([10, 10.1, 10], "pass", 3),
        ([8, 8.1, 8], "improved", 3),
        ([12, 12.01, 12], "regression", 3),
        ([9, 12] * 4, "inconclusive", 8),
        ([10, 15, *[10] * 6], "pass", 8),
        ([12, 20, *[12] * 6], "regression", 8),
    ]:
        check, _ = judged(steady, map(build, times_ms))
        assert (check.verdict, len(check.builds)) == (verdict, builds)


@pytest.mark.parametrize("disturbed", [build(17), build(10.4, steady=False)])
def test_disturbed_baseline_build_does_not_change_the_interval(disturbed):
    stable, new = [build(10 + index / 100) for index in range(7)], [build(10.1)] * 8
    assert judged([*stable, disturbed], new)[0] == judged(stable, new)[0]


def test_frequent_slow_builds_are_not_excluded():
    check, _ = judged([build(10)] * 8, map(build, [10, 14, 14, 10, 10] * 4), max_builds=20)
    assert check.verdict != "pass"


@pytest.mark.parametrize(
    ("times_ms", "verdict", "build_count"),
    [
        ([10, 10.1, 10], "pass", 3),
        ([15, 15, 15, 15, 15, 10.3], "pass", 6),
        ([12, 12.1] * 8, "regression", 16),
        ([12, 14, 16, 18] * 5, "inconclusive", 20),
        ([30, 35, 40, 45] * 5, "regression", 16),
    ],
)
def test_cpu_is_judged_by_its_fastest_builds(times_ms, verdict, build_count):
    old = list(map(build, [20, 19, 21, 18, 20, 10, 10.1, 10, 10.1]))
    check, _ = judged(old, map(build, times_ms), max_builds=20, runtime="onnxruntime")
    assert (check.verdict, len(check.builds)) == (verdict, build_count)


def test_cpu_slowdown_that_the_baseline_often_showed_is_inconclusive():
    old = list(map(build, [10, 10.1] * 4 + [15] * 16))
    check, _ = judged(old, [build(14)] * 20, max_builds=20, runtime="onnxruntime")
    assert check.verdict == "inconclusive"


def test_disturbed_cpu_baseline_does_not_hide_a_slowdown():
    old = list(map(build, [10, 10, 20]))
    check, _ = judged(old, [build(12)] * 8, runtime="onnxruntime")
    assert check.verdict == "inconclusive"


def test_missing_reading_costs_no_extra_builds():
    check, _ = judged([build(energy_mj=80)] * 8, [build()] * 8)
    assert (check.verdict, len(check.builds)) == ("inconclusive", 3)


def test_budget_that_the_baseline_did_not_resolve_is_not_checked():
    builds = [build(ms) for ms in (149, 150.5, 149.5) * 3]
    check, verdicts = judged(builds, builds)
    assert (check.verdict, verdicts["latency budget"]) == ("pass", "not checked")


def record_builds(builds, max_builds=64):
    plan, model = (
        RecordingPlan(1, 8, max_builds, Tolerances()),
        RecordedModel(name="", input_shape=()),
    )
    while plan.get_pending_indices([model]):
        model.builds.append(next(builds))
    return len(model.builds), plan.find_unresolved_aspects(model.builds)


def test_recording_repeats_disturbed_builds_and_stops_at_the_limit():
    assert record_builds(cycle([build(10), build(10.1)])) == (8, [])
    disturbed = [build(10), build(15), build(10, steady=False)]
    assert record_builds(chain(disturbed, cycle([build(10), build(10.1)]))) == (10, [])
    assert record_builds(map(build, cycle([8, 10, 12])), max_builds=20) == (20, ["latency"])
    count, unresolved = record_builds(map(build, cycle([9.5, 10, 10.5])))
    assert 8 < count < 64 and not unresolved


def test_stated_detectable_slowdown_is_detected():
    rng, plan, verdicts = np.random.default_rng(0), RecordingPlan(1, 8, 64, Tolerances()), []
    for _ in range(60):
        old = list(map(build, 10 * rng.lognormal(0, 0.03, 16)))
        slowed_ms = 10 * (1 + plan.compute_detectable_slowdown_pct(old) / 100)
        assert slowed_ms < 11.5
        new = map(build, slowed_ms * rng.lognormal(0, 0.03, 64))
        verdicts.append(judged(old, new, max_builds=64)[0].verdict)
    assert verdicts.count("regression") >= 54


@pytest.mark.parametrize(
    ("old", "new", "aspect", "verdict"),
    [
        ({"ms": 149}, {"ms": 152}, "latency budget", "regression"),
        ({"size_mb": 2}, {"size_mb": 2}, "size budget", "not checked"),
        ({"ap": 0.8}, {"ap": 0.78}, "AP", "regression"),
        ({"ap": 0.8}, {"ap": 0.83}, "AP", "improved"),
        ({"output_error": 0.001}, {"output_error": 0.05}, "outputs", "regression"),
        ({"energy_mj": 80}, {"energy_mj": 90}, "energy", "regression"),
        ({"energy_mj": 80}, {}, "energy", "inconclusive"),
        ({}, {"ms": 20, "steady": False}, "latency", "inconclusive"),
    ],
)
def test_each_aspect_has_its_own_verdict(old, new, aspect, verdict):
    _, verdicts = judged([build(**old)] * 8, [build(**new)] * 8)
    assert verdicts.pop(aspect) == verdict
    assert set(verdicts.values()) <= {"pass", "not checked"}


def test_layers_are_matched_across_a_real_profiles_fusions(shared):
    path = next(shared.glob("jetson-captures/*/trt8.4_a100_exportProfile.json"))
    fused = {layer.name: layer.mean_ms for layer in parse_profile(path.read_text())[1]}
    names = ["Conv_0", "Relu_1", "MaxPool_2", "Conv_3", "Relu_4", "Conv_5", "Add_6", "Relu_7"]
    nodes = [
        onnx.helper.make_node(name.split("_")[0], [str(number)], [str(number + 1)], name)
        for number, name in enumerate(names)
    ]
    split = {name: ms for name, ms in fused.items() if name != "Conv_3 + Relu_4"}
    split |= {"Conv_3": 0.05, "PWN(Relu_4)": 0.04}
    graph = onnx.helper.make_graph(nodes, "", [], [])
    (change,) = slower_layers(graph, [build(layers_ms=fused)], [build(layers_ms=split)])
    assert (change.before, change.after) == (["Conv_3 + Relu_4"], ["Conv_3", "PWN(Relu_4)"])
    assert change.before_ms == json.loads(path.read_text())[4]["averageMs"]


@pytest.mark.parametrize(("slowdown", "expected"), [(1, "pass"), (1.15, "regression")])
@pytest.mark.parametrize("machine_factor", [0.75, 1.4])
def test_calibration_separates_a_cpus_drift_from_the_software(machine_factor, slowdown, expected):
    rng = np.random.default_rng(0)

    def make_build(machine_factor, slowdown):
        speed = machine_factor * rng.lognormal(0, 0.15)
        latency_ms = 10 * slowdown * speed * rng.lognormal(0, 0.03)
        figures = {"latency_ms": latency_ms, "latency_p95_ms": 1.1 * latency_ms, "size_mb": 0.1}
        return Build(device="local", calibration_ms={"workload": 3 * speed}, **figures)

    builds = [make_build(1, 1) for _ in range(20)]
    model = RecordedModel(name="model", input_shape=(1,), takes_inputs=False, builds=builds)
    (check,) = build_until_clear(
        [model],
        lambda _: [make_build(machine_factor, slowdown)],
        Budget(),
        Tolerances(),
        64,
        runtime="onnxruntime",
    )
    assert check.verdict == expected
