"""The dashboard of some runs, as a page and as a file."""

from collections.abc import Sequence
from pathlib import Path

from harness.dashboard import frame
from harness.dashboard.content import PUBLISHED, Content, run_content
from harness.errors import InputError
from harness.search.report import Front
from harness.search.store import Run, read_run
from harness.storage import write_text

MAX_RUNS = 8
DETAILS = {"curve", "recallPrecision", "histogram", "powerTrace", "layers", "tiles"}
# In the order in which they build on each other.
SCRIPTS = (
    "front",
    "answer",
    "controls",
    "plot",
    "model",
    "table",
    "search",
    "main",
)


def write_dashboard(
    runs: Sequence[Path | str], html: Path | str, *, include_imagery: bool = False
) -> Path:
    """Write one file that works offline. `include_imagery` adds tiles for each front's models."""
    path = Path(html)
    frame.refuse_other_file(path)
    stored = [read_run(folder) for folder in run_folders(runs)]
    contents = [run_content(run) for run in stored]
    if include_imagery:
        for run, content in zip(stored, contents, strict=True):
            _add_imagery(run, content)
    write_text(path, page(packed(contents)))
    return path


def run_folders(runs: Sequence[Path | str]) -> list[Path]:
    folders = list({Path(run).resolve(): Path(run) for run in runs}.values())
    if not 1 <= len(folders) <= MAX_RUNS:
        raise InputError(f"{len(folders)} runs were named. Name 1 to {MAX_RUNS}.")
    return folders


def packed(contents: list[Content], version: str | None = None) -> str:
    """Two lines, of which the first screen needs only one. Only a served page has a `version`."""
    if len({run["task"] for run in contents}) > 1:
        named = ", ".join(f"{run['name']} ({run['task']})" for run in contents)
        raise InputError(f"{named}: have no score in common. Show each task by itself.")
    runs = [run | {"trials": [_part(t, False) for t in run["trials"]]} for run in contents]
    details = [[_part(trial, True) for trial in run["trials"]] for run in contents]
    published = [
        row for row in PUBLISHED if row["val"].keys() <= contents[0]["metricNames"].keys()
    ]
    first = {"runs": runs, "published": published, "version": version}
    return f"{frame.pack(first)}\n{frame.pack(details)}"


def page(content: str) -> str:
    scripts = [frame.ASSETS / f"{name}.js" for name in SCRIPTS]
    return frame.page(frame.ASSETS / "body.html", scripts, content)


def _part(trial: Content, is_detail: bool) -> Content:
    return {key: value for key, value in trial.items() if (key in DETAILS) == is_detail}


def _add_imagery(run: Run, content: Content) -> None:
    # Reading rasters and running models take a second to import.
    from harness.dashboard.imagery import Imagery

    imagery = Imagery(run)
    for trial in Front(run, run.info.budget).trials:
        content["trials"][trial.number]["tiles"] = imagery.of(trial)
