"""The README's commands, run from a wheel, and the manual's Python and links."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import zipfile

import pytest
from rasterio import Affine

from tests.conftest import ROOT
from tests.samples import ground, write_tif

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# Added to the README's commands, so that they end soon and ask nothing.
BRIEF = {
    "search": "--tile 64 --steps 100 --trials 1",
    "device add": "--accept-host-key",
    "dashboard": "--html page.html",
    "regress record": "--builds 3",
}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


@pytest.fixture
def desk(scenes, lab, home, tmp_path, monkeypatch):
    """A folder with the files that the examples name, and a board called nx1.local."""
    sshd = lab.jetson().sshd
    (home / ".ssh").mkdir()
    (home / ".ssh/config").write_text(
        f"Host nx1.local\nHostName 127.0.0.1\nPort {sshd.port}\nIdentityFile {lab.key}\n"
    )
    shutil.copytree(scenes, tmp_path / "scenes")
    grid = {"crs": 32610, "transform": Affine(200, 0, 500_000, 0, -200, 4_300_000)}
    write_tif(
        tmp_path / "scene.tif",
        ground((90, 90), [(9, 9)]),
        tags={"start_time": "2024-07-01T10:30"},
        **grid,
    )
    (tmp_path / "firms.csv").write_text(
        "latitude,longitude,acq_date,acq_time\n38.83,-122.98,2024-07-01,1030"
    )
    monkeypatch.chdir(tmp_path)
    return lambda text: text.replace("nvidia@nx1.local", f"{sshd.user}@nx1.local")


def test_the_readmes_commands_run_from_a_whole_wheel(desk, tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "--target=wheel", "-d", tmp_path / "dist"]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("dist/*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
        packed = set(wheel.namelist())
    for folder, prefix in (
        ("harness", ""),
        ("search_spaces", "harness/"),
        ("devices", "harness/"),
    ):
        files = (path for path in (ROOT / folder).rglob("*.*") if "__pycache__" not in path.parts)
        assert {f"{prefix}{path.relative_to(ROOT)}" for path in files} <= packed

    env = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    entry = "import harness.cli.app as app; assert '/site/' in app.__file__; app.main()"
    lines = "".join(blocks(ROOT / "README.md", "sh")).splitlines()
    commands = [desk(line[12:]) for line in lines if line.startswith("fireharness ")]
    assert len(commands) >= 9
    for command in commands:
        arguments = shlex.split(command, comments=True)
        arguments += next(
            (more for start, more in BRIEF.items() if command.startswith(start)), ""
        ).split()
        done = subprocess.run(
            [sys.executable, "-c", entry, *arguments], env=env, capture_output=True, text=True
        )
        assert done.returncode == 0, (command, done.stdout, done.stderr)


def test_the_manuals_python_runs(desk, capsys):
    for page in PAGES:
        names = {"__name__": "__main__", "input": lambda _: "yes"}
        for code in blocks(page, "python"):
            exec(
                desk(code)
                .replace("steps=5000", "steps=100, tile=64")
                .replace("trials=100", "trials=1"),
                names,
            )
    printed = capsys.readouterr().out
    assert "model.onnx" in printed and "pass " in printed and "1 joint" in printed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings
            ]
