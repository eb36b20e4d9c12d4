"""The `fireharness` command."""

import io
import sys

import typer

from harness.cli import (
    bench,
    dashboard,
    data,
    detect,
    device,
    explain,
    export,
    regress,
    reproduce,
    search,
    train,
)
from harness.errors import HarnessError

app = typer.Typer(
    help="Find the most accurate wildfire detector that fits a device's budget.",
    epilog="Example: fireharness search --budget-ms 150 --max-mb 1",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(search.search)
app.command()(search.front)
app.command()(dashboard.dashboard)
app.command()(export.export)
app.command()(detect.detect)
app.command()(detect.validate)
app.add_typer(data.app, name="data")
app.add_typer(device.app, name="device")
app.command(epilog="Example: fireharness bench model.onnx --device nx1")(bench.bench)
app.command(epilog="Example: fireharness explain trtexec.log")(explain.explain)
app.add_typer(regress.app, name="regress")
app.command()(train.pretrain)
app.command()(train.train)
app.command()(train.evaluate)
app.command()(reproduce.reproduce)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="fireharness")
    except HarnessError as error:
        _fail(str(error))
    except MemoryError:
        _fail("Out of memory. Free some, or use smaller scenes, then run the same command again.")
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        _fail(f"{place}{error.strerror or error}. Mend that, then run the same command again.")


def _fail(message: str) -> None:
    print("Error:", " ".join(message.splitlines()), file=sys.stderr)
    sys.exit(2)
