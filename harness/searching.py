"""A search as users start it: it also leaves its dashboard in the run's folder."""

from harness.dashboard.page import write_dashboard
from harness.progress import SILENT, Progress
from harness.search import run
from harness.search.report import Front
from harness.search.request import SearchRequest

DASHBOARD_FILE = "dashboard.html"


def run_search(request: SearchRequest | None = None, progress: Progress = SILENT) -> Front:
    """Run or resume a search. After Ctrl-C it returns the front so far, marked as interrupted."""
    front = run.search(request or SearchRequest(), progress)
    if not front.interrupted:
        write_dashboard([front.run.folder], front.run.folder / DASHBOARD_FILE)
    return front
