import pytest

from harness import write_dashboard
from tests.dashboard import made_up


@pytest.fixture
def show(visit, tmp_path):
    """Opens runs as an offline file."""

    def show(*runs, width=1440, **options):
        return visit(write_dashboard(runs, tmp_path / "page.html", **options).as_uri(), width)

    return show


@pytest.fixture(scope="session")
def run(tmp_path_factory):
    return made_up.write_run(tmp_path_factory.mktemp("run"), map(made_up.trial, range(120)))
