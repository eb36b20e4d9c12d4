"""Starting from what earlier runs found, as far as it still holds."""

import shutil
from collections.abc import Sequence
from dataclasses import replace

from harness.progress import Progress
from harness.search.guided import WarmStart
from harness.search.loop import as_candidate
from harness.search.records import RunInfo, Trial
from harness.search.report import Front
from harness.search.space import Point, Space
from harness.search.store import Run
from harness.search.strategy import Candidate


def warm_start(run: Run, space: Space, earlier: Sequence[Run], progress: Progress) -> WarmStart:
    """Adopt the trials of a run whose figures are comparable; from others, take hints."""
    points: list[Point] = []
    evidence: list[Candidate] = []
    for old in earlier:
        inside = [t for t in old.trials if t.measurement and space.codes(_point(t)) is not None]
        if _is_comparable(old.info, run.info):
            _adopt(run, space, old, inside)
            progress.say(f"Warm start: {len(inside)} trials of {old.folder} hold here.")
            continue
        best = [trial for trial in Front(old, old.info.budget).trials if trial in inside]
        points += map(_point, best)
        progress.say(f"Warm start: trying the {len(best)} best of {old.folder} first.")
        if (old.info.setup, old.info.input_shape) == (run.info.setup, run.info.input_shape):
            measured = (as_candidate(t, run.info.budget, old.info.metric) for t in inside)
            evidence += [replace(one, short_score=None, full_score=None) for one in measured]
    return WarmStart(points, evidence)


def _is_comparable(old: RunInfo, new: RunInfo) -> bool:
    may_differ = {"seed": new.seed, "metric": new.metric, "space_summary": new.space_summary}
    same_families = all(
        new.space_summary.get(key) == value
        for key, value in old.space_summary.items()
        if ".py:" in key
    )
    return same_families and not old.model_copy(update=may_differ).differences(new)


def _adopt(run: Run, space: Space, old: Run, trials: Sequence[Trial]) -> None:
    known = {space.identity(_point(trial)) for trial in run.trials}
    for trial in trials:
        if space.identity(_point(trial)) not in known:
            origin = {"number": len(run.trials), "adopted_from": str(old.folder)}
            copy = trial.model_copy(update=origin | {"trained_at_s": 0 if trial.full else None})
            shutil.copytree(old.trial_dir(trial), run.trial_dir(copy), dirs_exist_ok=True)
            run.trials.append(copy)
            run.save(copy)


def _point(trial: Trial) -> Point:
    return Point(trial.variant, trial.params)
