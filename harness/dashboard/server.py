"""Serves the page on loopback. It answers three questions, reads no path from a request, and
changes nothing."""

import json
import re
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from harness.dashboard.content import run_content
from harness.dashboard.imagery import Imagery
from harness.dashboard.page import packed, page, run_folders
from harness.errors import HarnessError, InputError
from harness.search.store import DATABASE, read_run
from harness.storage import value_digest

# Any other name may be a foreign site that has pointed its own at this machine.
OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.IGNORECASE)
TILES_PATH = re.compile(r"/tiles/([0-9]{1,2})/([0-9]{1,7})")


@contextmanager
def serve_dashboard(runs: Sequence[Path | str], *, port: int = 0) -> Iterator[str]:
    """Serve in the background until the block ends, and yield the address. 0 takes a free port."""
    watched = _Watched(run_folders(runs))
    try:
        server = _Server(port, watched)
    except OSError as error:
        raise InputError(f"--port {port}: {error.strerror}. Give another, or none.") from None
    with server:
        threading.Thread(target=server.serve_forever, args=[0.1], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()


class _Watched:
    """The runs, read again only when their stores have changed."""

    def __init__(self, folders: list[Path]) -> None:
        self._folders, self._reading, self._drawing = folders, threading.Lock(), threading.Lock()
        self._version = self._content = ""
        self._imagery: list[Imagery] = []
        self.latest()

    def latest(self) -> tuple[str, str]:
        with self._reading:
            stores = [folder / DATABASE for folder in self._folders]
            version = value_digest([one.is_file() and one.stat().st_mtime_ns for one in stores])
            if version != self._version:
                runs = list(map(read_run, self._folders))
                self._content = packed(list(map(run_content, runs)), version)
                self._version, self._imagery = version, list(map(Imagery, runs))
            return self._version, self._content

    def tiles(self, run: int, trial: int) -> dict[str, list[str]]:
        imagery = self._imagery[run]
        with self._drawing:
            return imagery.of(imagery.run.trials[trial])


class _Server(ThreadingHTTPServer):
    def __init__(self, port: int, watched: _Watched) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.watched = watched

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    server: _Server

    def do_GET(self) -> None:
        path, _, query = self.path.partition("?")
        watched = self.server.watched
        try:
            if not OWN_HOST.fullmatch(self.headers.get("Host", "")):
                self.send_error(HTTPStatus.FORBIDDEN)
            elif path == "/":
                self._send("text/html", page(watched.latest()[1]))
            elif path == "/content":
                version, content = watched.latest()
                self._send("text/plain", "" if query == version else content)
            elif numbers := TILES_PATH.fullmatch(path):
                self._send_tiles(*map(int, numbers.groups()))
            else:
                self.send_error(HTTPStatus.NOT_FOUND)
        except HarnessError as error:
            self._send("text/plain", str(error), HTTPStatus.SERVICE_UNAVAILABLE)

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def _send_tiles(self, run: int, trial: int) -> None:
        try:
            answer: Any = self.server.watched.tiles(run, trial)
        except IndexError:
            self.send_error(HTTPStatus.NOT_FOUND)
            return
        except (HarnessError, OSError) as error:
            answer = str(error)
        self._send("application/json", json.dumps(answer))

    def _send(self, kind: str, text: str, status: HTTPStatus = HTTPStatus.OK) -> None:
        body = text.encode()
        self.send_response(status)
        self.send_header("Content-Type", f"{kind}; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", "no-store")
        self.send_header("X-Content-Type-Options", "nosniff")
        self.send_header("Cross-Origin-Resource-Policy", "same-origin")
        self.end_headers()
        self.wfile.write(body)
