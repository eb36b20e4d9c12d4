"""Copies of a run for other tools: an Optuna study and a CSV table."""

from collections.abc import Sequence
from typing import Any

import optuna
import pandas as pd
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState
from sqlalchemy import URL

from harness.search.records import Trial
from harness.search.report import Front
from harness.search.space import Point, Space
from harness.storage import atomic_path, write_text

DIRECTIONS = [StudyDirection.MAXIMIZE, StudyDirection.MINIMIZE]
STUDY_NAME = "fireharness"
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def as_optuna_trial(
    space: Space,
    point: Point,
    values: Sequence[float] | None,
    constraints: dict[str, float],
    **details: Any,
) -> FrozenTrial:
    params, distributions = space.optuna_form(point)
    return optuna.trial.create_trial(
        params=params,
        distributions=distributions,
        values=values,
        constraints=constraints,
        **details,
    )


def write_study(front: Front, space: Space) -> None:
    """Written anew each time, because Optuna cannot change a finished trial."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    with atomic_path(front.run.folder / "study.sqlite") as draft:
        url = URL.create("sqlite", database=str(draft)).render_as_string()
        storage = optuna.storages.RDBStorage(url)
        study = optuna.create_study(storage=storage, study_name=STUDY_NAME, directions=DIRECTIONS)
        study.set_user_attr("objectives", [f"val_{front.run.info.metric}", "latency_ms"])
        study.add_trials(_finished_trial(front, space, trial) for trial in front.run.trials)
        storage.engine.dispose()


def _finished_trial(front: Front, space: Space, trial: Trial) -> FrozenTrial:
    """Only models that could stand on the front are complete, so no tool calls another best."""
    status, measurement = trial.status(front.budget), trial.measurement
    uses = front.budget.uses(measurement) if measurement else []
    values, state = None, TrialState.FAIL if status == "failed" else TrialState.PRUNED
    if measurement and status == "trained":
        values, state = [front.score(trial), measurement.latency_ms], TrialState.COMPLETE
    return as_optuna_trial(
        space,
        Point(trial.variant, trial.params),
        values,
        {use.name: use.load - 1 for use in uses},
        state=state,
        user_attrs={"status": status},
    )


def write_csv(front: Front) -> None:
    on_front = {trial.number for trial in front.trials}
    table = pd.json_normalize(
        [
            front.record(trial) | {"on_front": trial.number in on_front}
            for trial in front.run.trials
        ]
    )
    if "warnings" in table:
        table["warnings"] = table["warnings"].map(" ".join)
    table = table.drop(columns=["parity", "robustness", "test_intervals"], errors="ignore")
    write_text(front.run.folder / "trials.csv", table.map(_inert).to_csv(index=False))


def _inert(cell: Any) -> Any:
    """Keeps a spreadsheet from running a name as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(FORMULA_STARTS) else cell
