import json
import signal
import socket
import subprocess
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest

from harness import serve_dashboard
from tests.conftest import COMMAND
from tests.dashboard import made_up
from tests.samples import assert_refused


def status(url, path, method="GET", **headers):
    with closing(HTTPConnection(urlsplit(url).netloc, timeout=30)) as connection:
        connection.request(method, path, headers=headers)
        return connection.getresponse().status


def test_the_command_serves_the_runs_alone_and_changes_nothing(run):
    before = {path: path.read_bytes() for path in run.iterdir()}
    arguments = [COMMAND, "dashboard", run, "--json"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = json.loads("".join(server.stdout.readline() for _ in range(3)))["url"]
            assert url.startswith("http://127.0.0.1:") and status(url, "/") == 200
            outside = (
                "/run.sqlite",
                "/../run.sqlite",
                "/tiles/0/../../x",
                "/tiles/1/0",
                "/tiles/0/-1",
            )
            assert {status(url, path) for path in outside} == {404}
            assert {status(url, "/", method) for method in ("POST", "PUT", "DELETE")} == {501}
            assert status(url, "/content", Host="elsewhere.example") == 403
        finally:
            server.send_signal(signal.SIGINT)
    assert server.returncode == 0
    assert before == {path: path.read_bytes() for path in run.iterdir()}


def test_a_run_that_goes_away_is_an_error_until_it_is_back(tmp_path):
    folder = made_up.write_run(tmp_path / "run", [])
    with serve_dashboard([folder]) as url:
        folder.rename(tmp_path / "moved")
        assert status(url, "/content") == 503
        (tmp_path / "moved").rename(folder)
        assert status(url, "/content") == 200


def test_bad_input_is_refused(run, command, tmp_path):
    assert_refused(command("dashboard", "absent"), "absent", "not a run")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert_refused(command("dashboard", run, "--port", port), port, "in use")
    assert_refused(command("dashboard", run, "--html", "a.html", "--include-imagery"), "missing")


@pytest.mark.parametrize("earlier", ["dashboard", "notes"])
def test_only_a_dashboard_is_overwritten(run, command, tmp_path, earlier):
    if earlier == "dashboard":
        command("dashboard", run, "--html", "a.html")
        assert command("dashboard", run, "--html", "a.html").returncode == 0
    else:
        (tmp_path / "a.html").write_text("notes")
        assert_refused(command("dashboard", run, "--html", "a.html"), "a.html")
        assert (tmp_path / "a.html").read_text() == "notes"
