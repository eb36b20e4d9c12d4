"""Keeps every test away from the user's home, and makes skips fail in CI."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

import harness
from harness.cli.app import main
from tests.browser import CHROMIUM, chromium, settled
from tests.samples import TINY_SPACE, write_scenes
from tests.standin import Lab
from tests.standin.models import write_model

ROOT = Path(__file__).parent.parent
COMMAND = str(Path(sys.executable).with_name("fireharness"))

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# A shell's background job ignores Ctrl-C, and so would the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)

os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    RAY_USAGE_STATS_ENABLED="0",
    HF_HUB_DISABLE_TELEMETRY="1",
    HF_HUB_OFFLINE="1",
    # Read from the real home, before each test gets one of its own.
    HF_HUB_CACHE=os.environ.get("HF_HUB_CACHE") or str(Path.home() / ".cache/huggingface/hub"),
    ORT_DISABLE_TELEMETRY="1",
    # Test workers run side by side, and spinning thread pools would starve each other.
    OMP_NUM_THREADS="1",
)


def _move_home(patch, home):
    patch.setenv("HOME", str(home))
    patch.setenv("XDG_CONFIG_HOME", str(home / ".config"))
    patch.setenv("XDG_CACHE_HOME", str(home / ".cache"))
    for name in ("SSH_AUTH_SOCK", "FIREHARNESS_FARM", "FIREHARNESS_CACHE"):
        patch.delenv(name, raising=False)


@pytest.fixture(scope="session", autouse=True)
def _session_home(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        _move_home(patch, tmp_path_factory.mktemp("home"))
        yield


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("home")
    _move_home(monkeypatch, folder)
    return folder


@pytest.fixture(scope="session")
def shared():
    folder = (ROOT / os.environ.get("FIREHARNESS_TEST_DATA", "../shared")).resolve()
    if not folder.is_dir():
        pytest.skip("set FIREHARNESS_TEST_DATA to the folder of third-party test data")
    return folder


@pytest.fixture
def cli(tmp_path):
    """Runs the installed command in the test's own folder."""

    def run(*arguments, **options):
        command = [COMMAND, *map(str, arguments)]
        options = {"cwd": tmp_path, "timeout": 400, **options}
        return subprocess.run(command, capture_output=True, text=True, **options)

    return run


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Like `cli`, but in this process, which saves importing torch again."""

    def run(*arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", ["fireharness", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main()
        return subprocess.CompletedProcess(arguments, stop.value.code, *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    """A small data set that no test may change."""
    return write_scenes(tmp_path_factory.mktemp("scenes"))


@pytest.fixture
def lab(tmp_path, monkeypatch):
    with Lab(tmp_path) as lab:
        monkeypatch.setenv("FIREHARNESS_FARM", str(lab.farm_file))
        yield lab


@pytest.fixture
def model(tmp_path):
    return write_model(tmp_path / "model.onnx")


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("install chromium")
    with chromium() as started:
        yield started


@pytest.fixture
def visit(browser):
    """Opens an address. The test fails on any console error or request to another place."""
    problems, contexts = [], []

    def visit(url, width=1440):
        is_file = url.startswith("file:")
        contexts.append(
            browser.new_context(viewport={"width": width, "height": 900}, offline=is_file)
        )
        page, own = contexts[-1].new_page(), (url, "data:", "blob:")
        page.on("pageerror", problems.append)
        page.on("console", lambda line: line.type == "error" and problems.append(line.text))
        page.on("request", lambda sent: sent.url.startswith(own) or problems.append(sent.url))
        page.goto(url)
        return settled(page)

    visit.leave = lambda: [context.close() for context in contexts]
    yield visit
    visit.leave()
    assert not problems


@pytest.fixture(scope="session")
def real_run(tmp_path_factory, scenes):
    folder = tmp_path_factory.mktemp("real")
    (folder / "tiny.toml").write_text(TINY_SPACE)
    options = harness.TaskOptions(tile=64, batch=2, steps=100)
    request = harness.SearchRequest(
        data=scenes, space=folder / "tiny.toml", options=options, trials=3, out=folder / "my run"
    )
    return harness.run_search(request).run.folder


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and os.environ.get("CI") and not item.get_closest_marker("hardware"):
        report.outcome = "failed"
        report.longrepr = f"a skip fails in CI: {report.longrepr}"
    return report
