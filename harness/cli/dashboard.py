"""`dashboard`."""

import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from harness.cli import options
from harness.cli.output import print_json


def dashboard(
    runs: Annotated[list[Path], Argument(metavar="RUN...", help="Folders that searches wrote.")],
    html: Annotated[
        Path | None, Option(metavar="FILE", help="Write one file that works offline, and stop.")
    ] = None,
    include_imagery: Annotated[
        bool, Option("--include-imagery", help="Put tiles of your scenes into that file.")
    ] = False,
    port: Annotated[
        int, Option(min=0, max=65535, help="Port on loopback.", show_default="a free one")
    ] = 0,
    as_json: options.Json = False,
) -> None:
    """Show runs on a page that follows a search as it goes.

    Example: fireharness dashboard results/my-run
    """

    def report(key: str, value: str, sentence: str) -> None:
        print_json({key: value}) if as_json else print(sentence)
        sys.stdout.flush()

    if html:
        from harness.dashboard.page import write_dashboard

        write_dashboard(runs, html, include_imagery=include_imagery)
        imagery = "tiles of your scenes" if include_imagery else "no imagery"
        report("html", str(html), f"Wrote {html}, which holds {imagery}.")
        return
    from harness.dashboard.server import serve_dashboard

    with serve_dashboard(runs, port=port) as url, suppress(KeyboardInterrupt):
        report("url", url, f"Open {url} in a browser. Ctrl-C stops.")
        threading.Event().wait()
