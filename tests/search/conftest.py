import os
import subprocess
import time

import pytest

from harness.errors import InputError
from harness.search.store import read_run
from tests.conftest import COMMAND
from tests.samples import SMALL, TINY_SPACE


@pytest.fixture
def search(scenes, tmp_path):
    """The arguments of a quick search into `run`. Of two equal options, the later counts."""
    (tmp_path / "tiny.toml").write_text(TINY_SPACE)
    quick = ["--steps", 60, "--trials", 3, "--out", "run"]
    return ["search", "--data", scenes, "--space", "tiny.toml", *SMALL, *quick]


@pytest.fixture
def start(tmp_path):
    """Starts the command in the background, and returns once its run's trials satisfy `until`."""
    started = []

    def start(*arguments, until):
        process = subprocess.Popen(
            [COMMAND, *map(str, arguments)],
            cwd=tmp_path,
            env=os.environ,
            text=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
        started.append(process)
        deadline = time.monotonic() + 300
        while not until(stored_trials(tmp_path / "run")):
            assert process.poll() is None, process.communicate()[1]
            assert time.monotonic() < deadline
            time.sleep(0.02)
        return process

    yield start
    for process in started:
        process.kill()
        process.communicate()


def stored_trials(folder):
    try:
        return read_run(folder).trials
    except InputError:
        return []
