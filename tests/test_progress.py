"""The time that is said to be left, on a clock that the test moves."""

from types import SimpleNamespace

import pytest

from harness import progress


@pytest.mark.parametrize(("waited_s", "resumed_at"), [(0, 0), (500, 0), (0, 80)])
def test_time_left_is_true_after_a_wait_a_resume_or_another_stage(
    monkeypatch, waited_s, resumed_at
):
    now_s, told = 0, []
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: now_s))
    listener = SimpleNamespace(update=lambda _activity, _fraction, left_s: told.append(left_s))
    report = progress.step_reporter(listener, "Training")
    now_s += waited_s
    for first, step_s in [(resumed_at + 1, 2), (1, 5)]:
        told.clear()
        for step in range(first, 101):
            now_s += step_s
            report(step / 100)
        assert told[0] is None
        assert told[1:] == pytest.approx([(100 - done) * step_s for done in range(first + 1, 101)])
