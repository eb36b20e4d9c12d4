import pytest

from harness.farm.pool import Farm
from harness.tasks.fire.task import FireTask


@pytest.mark.parametrize("is_this_machine", [True, False])
def test_measuring_overlaps_training_only_on_another_machine(
    search, command, monkeypatch, is_this_machine
):
    submitted, seen_by_training = [], []
    submit, train = Farm.submit, FireTask.train

    def noting_submit(farm, *arguments, **options):
        farm.shares_this_machine = is_this_machine
        submitted.append(submit(farm, *arguments, **options))
        return submitted[-1]

    def noting_train(*arguments):
        was_idle = all(future.done() for future in submitted)
        trained = train(*arguments)
        seen_by_training.append((len(submitted), was_idle))
        return trained

    monkeypatch.setattr(Farm, "submit", noting_submit)
    monkeypatch.setattr(FireTask, "train", noting_train)
    assert command(*search, "--sampler", "grid", "--trials", 2).returncode == 0
    if is_this_machine:
        assert seen_by_training == [(1, True), (2, True)]
    else:
        assert seen_by_training[0][0] == 2
