"""A disturbance while a search verifies its front loses no trained model."""

from concurrent.futures import Future
from dataclasses import replace

import numpy as np
import pytest
import torch

from harness import front
from harness.errors import ModelFault
from harness.farm import Farm
from harness.search.store import read_run
from harness.tasks.fire.task import FireTask
from harness.training import hardware, loop
from tests.samples import assert_refused

UNSTEADY = {"latency_p95_ms": 166.0, "steady": False}
UNIFORMLY_SLOW = {"latency_ms": 160.0, "latency_p95_ms": 166.0, "steady": True}


@pytest.fixture
def disturb(monkeypatch):
    """Returns a function that alters the next `count` timings of trained or untrained models."""
    submit, pending = Farm.submit, {"model.onnx": [], "untrained.onnx": []}

    def submit_disturbed(farm, path, **options):
        reading, future = submit(farm, path, **options).result(), Future()
        changes = pending[path.name].pop() if pending[path.name] else {}
        future.set_result(
            replace(reading, measurement=reading.measurement.model_copy(update=changes))
        )
        return future

    monkeypatch.setattr(Farm, "submit", submit_disturbed)
    return lambda changes, count, name="model.onnx": pending[name].extend([changes] * count)


@pytest.fixture
def search_once(search, command):
    return lambda *options: command(*search, "--trials", 1, *options)


def get_trial(tmp_path):
    return read_run(tmp_path / "run").trials[0]


@pytest.mark.parametrize("name", ["model.onnx", "untrained.onnx"])
def test_unstable_timing_is_repeated(search_once, disturb, tmp_path, name):
    disturb(UNSTEADY, 2, name)
    assert search_once().returncode == 0
    assert get_trial(tmp_path).parity and get_trial(tmp_path).measurement.latency_p95_ms < 150


@pytest.mark.parametrize("changes", [UNSTEADY, UNIFORMLY_SLOW])
def test_persistently_unstable_timing_is_repeated_on_resume(
    search_once, disturb, tmp_path, changes
):
    disturb(changes, 3)
    result = search_once()
    assert result.returncode == 0 and "timing of trial 0 was unstable" in result.stderr
    assert get_trial(tmp_path).parity is None and get_trial(tmp_path).fault is None
    assert search_once().returncode == 0 and get_trial(tmp_path).parity


def test_trial_that_an_earlier_release_dropped_is_measured_again(search_once, tmp_path):
    search_once()
    run = read_run(tmp_path / "run")
    (trial,) = run.trials
    trial.measurement = trial.measurement.model_copy(update=UNIFORMLY_SLOW)
    trial.is_timing_confirmed, run.info.finished_under = False, "150 ms, 1 MB, 1 trials, None s"
    run.save(trial)
    assert not front(run.folder).trials
    assert search_once().returncode == 0 and get_trial(tmp_path).full == trial.full


def test_finished_run_applies_a_new_parity_tolerance(search_once, tmp_path):
    search_once()
    run = read_run(tmp_path / "run")
    run.trials[0].parity = run.trials[0].parity.model_copy(update={"ap_change": -0.005})
    run.save(run.trials[0])
    assert search_once("--parity-tolerance", 0.001).returncode == 1
    assert "loses 0.005 AP" in get_trial(tmp_path).fault
    assert search_once("--parity-tolerance", 0.006).returncode == 0


def test_finished_run_searches_a_new_variant(search, command, tmp_path):
    space = '[parameters]\nfamily = "unet"\n[variants.a]\nchannels = 4\n'
    for variants in ("", "[variants.b]\nchannels = 8\n"):
        (tmp_path / "tiny.toml").write_text(space + variants)
        command(*search, "--steps", 10)
    assert [trial.variant for trial in read_run(tmp_path / "run").trials] == ["a", "b"]


def test_model_that_gives_nan_on_test_has_a_successor(search, command, tmp_path, monkeypatch):
    score, failed_paths = FireTask.score, []

    def fail_first_model(task, path, split, val=None):
        if failed_paths in ([], [path]):
            failed_paths[:] = [path]
            raise ModelFault("it gives NaN on the test scene s1")
        return score(task, path, split, val)

    monkeypatch.setattr(FireTask, "score", fail_first_model)
    for tolerance in (0.01, 0.02):
        assert (
            command(
                *search, "--trials=2", "--sampler=grid", f"--parity-tolerance={tolerance}"
            ).returncode
            == 0
        )
        result = front(tmp_path / "run")
        assert result.counts["failed"] == 1 and result.recommended.test


def test_truncated_model_and_checkpoint_are_made_again(search_once, tmp_path):
    search_once()
    paths = [tmp_path / "run/trials/0000" / name for name in ("model.onnx", "checkpoint.pt")]
    expected = paths[0].read_bytes()
    for path in paths:
        path.write_bytes(path.read_bytes()[:2000])
    assert search_once().returncode == 0 and paths[0].read_bytes() == expected


def test_truncated_run_database_gives_one_error(real_run, command, tmp_path):
    content = (real_run / "run.sqlite").read_bytes()
    for length in {0, *np.linspace(50, len(content) - 100, 40).astype(int).tolist()}:
        (tmp_path / "run.sqlite").write_bytes(content[:length])
        assert_refused(command("front", "."), "run.sqlite", "damaged")


@pytest.mark.parametrize(("foreign_gb", "exit_code"), [(0.5, 1), (12, 2)])
def test_out_of_memory_fails_a_model_only_if_it_had_the_gpu(
    search_once, tmp_path, monkeypatch, foreign_gb, exit_code
):
    def run_out_of_memory(*_):
        raise torch.OutOfMemoryError

    with monkeypatch.context() as patch:
        patch.setattr(FireTask, "estimate_training_s", lambda *_: 1)
        patch.setattr(loop._State, "advance", run_out_of_memory)
        patch.setattr(hardware.torch.cuda, "mem_get_info", lambda: (0, 16e9))
        patch.setattr(hardware.torch.cuda, "memory_reserved", lambda: 16e9 - foreign_gb * 1e9)
        assert search_once().returncode == exit_code
    assert (search_once().returncode == 0) == (exit_code == 2)
