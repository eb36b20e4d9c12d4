"""A search's timeout, on a clock that only trainings move."""

from statistics import fmean

import pytest

from harness.search import guided
from harness.search.pace import Pace
from harness.search.store import read_run
from harness.tasks.fire.task import FireTask

TIMEOUT_S = 900


@pytest.mark.parametrize("worthwhile_gain", [guided.WORTHWHILE_GAIN, 1e9], ids=["usual", "none"])
def test_trainings_fill_the_time_and_end_within_it(
    search, command, monkeypatch, tmp_path, worthwhile_gain
):
    spent_s, train = [], FireTask.train

    def charged_train(task, job, on_step):
        share = job.rungs[job.rung] - (0, *job.rungs)[job.rung]
        spent_s.append(share * 50 * job.params["channels"] / job.params["stride"] ** 2)
        return train(task, job, on_step).model_copy(update={"train_s": spent_s[-1]})

    monkeypatch.setattr(guided, "WORTHWHILE_GAIN", worthwhile_gain)
    monkeypatch.setattr(FireTask, "train", charged_train)
    monkeypatch.setattr(FireTask, "estimate_training_s", lambda *_: 100)
    monkeypatch.setattr(Pace, "elapsed_s", property(lambda _: sum(spent_s)))
    assert command(*search, "--trials", 99, "--timeout", f"{TIMEOUT_S}s").returncode == 0
    trials = read_run(tmp_path / "run").trials
    finished = [trial for trial in trials if trial.full]
    assert max(trial.trained_at_s for trial in finished) <= sum(spent_s) <= TIMEOUT_S
    # With no gain worth a training, the search may end because all 18 candidates are tried.
    if worthwhile_gain == 1e9 and sum(bool(trial.short) for trial in trials) == 18:
        return
    assert TIMEOUT_S - sum(spent_s) < fmean(trial.full.train_s for trial in finished)
    assert sum(spent_s) > 0.7 * TIMEOUT_S
    assert len(finished) > 1
