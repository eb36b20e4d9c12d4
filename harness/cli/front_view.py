"""A front, for people."""

import shlex
from collections import defaultdict
from pathlib import Path

from harness.cli.output import figure, print_table
from harness.farm.records import Measurement
from harness.scores import Scores
from harness.search.records import Reference, Trial
from harness.search.report import Front
from harness.tasks.task import MODEL_FILE

SHOWN_TEST_METRICS = 2


def print_front(front: Front) -> None:
    info = front.run.info
    counts = ", ".join(f"{count} {name.replace('_', ' ')}" for name, count in front.counts.items())
    if front.recommended and (warnings := front.get_warnings(front.recommended)):
        print("\nWarning about the recommended model:", *warnings, sep="\n  ")
    print(f"\nFront{' so far' if front.interrupted else ''} within {front.budget}")
    print(f"Data: {info.data.label}")
    print(f"Device: {_devices(front)}: {info.setup.label}")
    print(f"Batch: {' x '.join(map(str, info.input_shape))}")
    print(f"Candidates: {counts or 'none'}\n")
    _print_models(front)
    print()
    if info.baseline:
        print(f"No learning: {info.baseline.name}, the best such detector on validation.")
    _print_caveats(front)
    for model in info.compared:
        for note in model.notes:
            print(f"{model.name}: {note}")
        excess = front.budget.excess(model.measurement) if model.measurement else []
        if excess:
            print(f"{model.name} is over budget: {'; '.join(map(str, excess))}.")
    if recommended := front.recommended:
        _print_recommendation(front, recommended)
    else:
        print(why_empty(front))
    _print_next_step(front)


def why_empty(front: Front) -> str:
    closest, counts = front.closest, front.counts
    if counts["measured"] or counts["stopped_early"] or not front.run.trials:
        return "No model within this budget has been trained in full yet."
    if closest and closest.measurement:
        excess = "; ".join(map(str, front.budget.excess(closest.measurement)))
        return f"Nothing fits. Closest: trial {closest.number} ({_choices(closest)}): {excess}."
    fault = next((trial.fault for trial in front.run.trials if trial.fault), None)
    return f"Every candidate failed. The first: {fault}" if fault else "Nothing is measured yet."


def _print_models(front: Front) -> None:
    info, recommended = front.run.info, front.recommended
    tested = list(dict.fromkeys([info.metric, *info.metric_names]))[:SHOWN_TEST_METRICS]
    measurements = [trial.measurement for trial in front.trials]
    # Heading -> measurement field and decimals.
    costs = {"ms": ("latency_ms", 2), "p95 ms": ("latency_p95_ms", 2), "MB": ("size_mb", 3)}
    if info.setup.runtime == "tensorrt":
        costs["weights MB"] = "weight_mb", 3
    if any(measurement and measurement.power_w is not None for measurement in measurements):
        costs["W"] = "power_w", 2

    def row(name: str, timed: Measurement | None, val: Scores, test: Scores | None) -> list[str]:
        return [
            name,
            *(figure(getattr(timed, key, None), digits) for key, digits in costs.values()),
            figure(val.values[info.metric], 3),
            *(figure(test.values[metric] if test else None, 3) for metric in tested),
        ]

    def reference_row(name: str, model: Reference) -> list[str]:
        return [*row(name, model.measurement, model.val, model.test), "-"]

    rows = [
        [
            *row(
                f"trial {t.number}{' *' * (t is recommended)}", t.measurement, t.full.val, t.test
            ),
            _summarise_checks(t),
        ]
        for t in front.trials
        if t.full
    ]
    rows += [reference_row(Path(model.name).name, model) for model in info.compared]
    rows += [reference_row("no learning", info.baseline)] if info.baseline else []
    headers = ["model", *costs, f"val {info.metric_names[info.metric]}"]
    headers += [f"test {info.metric_names[metric]}" for metric in tested]
    print_table([*headers, "robustness"], rows, text="model,robustness")


def _summarise_checks(trial: Trial) -> str:
    if not trial.robustness:
        return "not checked"
    return f"fails {len(trial.failed_checks)}" if trial.failed_checks else "passes"


def _print_caveats(front: Front) -> None:
    for trial in front.trials:
        for name in trial.failed_checks:
            print(f"Trial {trial.number} fails {name}: {trial.robustness[name].detail}.")
    trials_by_note = defaultdict(list)
    for trial in front.trials:
        assert trial.measurement is not None
        for note in trial.measurement.caveats:
            trials_by_note[note].append(str(trial.number))
    for note, numbers in trials_by_note.items():
        print(f"Trial {', '.join(numbers)}: {note}")


def _print_recommendation(front: Front, trial: Trial) -> None:
    assert trial.measurement is not None
    scope = "" if front.contenders == front.trials else " of the most robust"
    print(
        f"* Recommended: trial {trial.number}, "
        f"the fastest within a standard error of the best{scope}."
    )
    print(f"  {_choices(trial)}")
    print(f"  {'; '.join(map(str, front.budget.uses(trial.measurement)))}")
    print(f"  {front.run.trial_dir(trial) / MODEL_FILE}")
    if unverified := [str(one.number) for one in front.trials if one.parity is None]:
        print(f"Measured before training only, and not yet on test: {', '.join(unverified)}.")


def _print_next_step(front: Front) -> None:
    run, recommended = shlex.quote(str(front.run.folder)), front.recommended
    is_open = front.counts["measured"] or any(trial.parity is None for trial in front.trials)
    if front.interrupted:
        print("Next: run the same command to resume.")
    elif is_open or not recommended:
        budget = "this budget" if is_open or not front.closest else "a wider budget"
        print(f"Next: run the search again with --out {run} and {budget}.")
    elif front.budget == front.run.info.budget:
        print(f"Next: fireharness dashboard {run}")
    else:
        print(f"Next: fireharness export {run} --trial {recommended.number} --out bundle")


def _devices(front: Front) -> str:
    names = {trial.measurement.device for trial in front.run.trials if trial.measurement}
    return ", ".join(sorted(names)) or "none yet"


def _choices(trial: Trial) -> str:
    return ", ".join(
        f"{key}={value:.3g}" if isinstance(value, float) else f"{key}={value}"
        for key, value in trial.params.items()
    )
