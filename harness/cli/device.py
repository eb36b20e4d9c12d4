"""`fireharness device`: register boards and look after them."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from harness import farm
from harness.cli.options import FarmFile, Json
from harness.cli.output import print_json, print_table, shown_progress

if TYPE_CHECKING:
    from harness.farm import DeviceReport

app = typer.Typer(
    help="Register the boards that models are measured on.",
    epilog="Example: fireharness device add nx1 nvidia@192.168.55.1",
    no_args_is_help=True,
    rich_markup_mode=None,
)

Name = Annotated[str, Argument(metavar="NAME", help="What you call the device.")]
Selection = Annotated[str | None, Argument(metavar="[NAME|TAG]", help="Only these devices.")]


class Runtime(StrEnum):
    TENSORRT = "tensorrt"
    ONNXRUNTIME = "onnxruntime"


class PowerSource(StrEnum):
    TEGRASTATS = "tegrastats"
    JTOP = "jtop"


@app.command(epilog="Example: fireharness device add nx1 nvidia@192.168.55.1 --tag lab")
def add(
    name: Name,
    host: Annotated[
        str, Argument(metavar="[USER@]HOST[:PORT]", help="An address or a ~/.ssh/config alias.")
    ],
    identity: Annotated[Path | None, Option(metavar="KEY", help="A private key file.")] = None,
    runtime: Annotated[Runtime, Option(help="What runs the models.")] = Runtime.TENSORRT,
    python: Annotated[str, Option(metavar="PATH", help="Python on the device.")] = "python3",
    power_mode: Annotated[
        str | None,
        Option(metavar="NAME", help="nvpmodel's mode.", show_default="Xavier NX: MODE_10W_4CORE"),
    ] = None,
    power_source: Annotated[
        PowerSource | None,
        Option(help="What reads the power.", show_default="tegrastats if it shows rails"),
    ] = None,
    threads: Annotated[
        int | None, Option(help="ONNX Runtime's threads.", show_default="one a core, up to 4")
    ] = None,
    tag: Annotated[list[str] | None, Option(metavar="TAG", help="A group; repeatable.")] = None,
    accept_host_key: Annotated[
        bool, Option("--accept-host-key", help="Trust an unknown host key without asking.")
    ] = False,
    farm_file: FarmFile = None,
    as_json: Json = False,
) -> None:
    """Connect to a device, find out what it has, and store that. Run it again after an upgrade."""

    def confirm(host: str, fingerprint: str) -> bool:
        if accept_host_key:
            _say(f"Trusting the key of {host}: {fingerprint}")
            return True
        question = f"{host} is new. Its key is {fingerprint}. Trust it?"
        return sys.stdin.isatty() and typer.confirm(question, err=True)

    report = farm.add_device(
        name,
        host,
        identity=identity,
        runtime=runtime.value,
        python=python,
        power_mode=power_mode,
        power_source=power_source.value if power_source else None,
        threads=threads,
        tags=tag or (),
        confirm_key=confirm,
        farm_file=farm_file,
        say=_say,
    )
    if as_json:
        print_json(report.model_dump(mode="json"))
    else:
        _describe(report, "added")


@app.command("list", epilog="Example: fireharness device list --json")
def list_(device: Selection = None, farm_file: FarmFile = None, as_json: Json = False) -> None:
    """Show which devices are up, busy, drifted or down."""
    reports = farm.list_devices(device, farm_file=farm_file)
    if as_json:
        print_json([report.model_dump(mode="json") for report in reports])
    elif not reports:
        print("No device is registered, so models are timed on `local`: ONNX Runtime on this CPU.")
        print("Add a board with: fireharness device add NAME USER@HOST")
    else:
        headers = ["name", "state", "host", "tags", "set-up"]
        rows = [
            [
                one.name,
                one.state,
                one.host,
                " ".join(one.tags),
                one.setup.label if one.setup else "",
            ]
            for one in reports
        ]
        print_table(headers, rows, text=",".join(headers))
        for report in reports:
            for problem in report.problems:
                print(f"{report.name}: {problem}")


@app.command(epilog="Example: fireharness device check nx1")
def check(device: Selection = None, farm_file: FarmFile = None, as_json: Json = False) -> None:
    """List each problem with its fix. Exits 1 if one of them prevents measuring."""
    reports = farm.check_devices(device, farm_file=farm_file)
    if as_json:
        print_json([report.model_dump(mode="json") for report in reports])
    else:
        for report in reports:
            _describe(report, report.state)
    if not all(report.can_measure for report in reports):
        raise typer.Exit(1)


@app.command(epilog="Example: fireharness device selftest nx1")
def selftest(
    name: Name,
    out: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="The ZIP archive of raw tool output.",
            show_default="results/selftest-TIME.zip",
        ),
    ] = None,
    farm_file: FarmFile = None,
    as_json: Json = False,
) -> None:
    """Build a model of each family, and check timing, parity, power and restoring the mode.

    It makes six builds. Exits 1 if a check fails.
    """
    from harness.experiments.selftest.run import run_selftest

    with shown_progress() as progress:
        report, archive = run_selftest(name, out=out, farm_file=farm_file, progress=progress)
    if as_json:
        summary = {"device": name, "passed": report.has_passed, "archive": str(archive)}
        print_json(summary | report.model_dump(mode="json"))
    else:
        print(f"{name}: {report.setup.label}" if report.setup else name)
        headers = ["check", "result", "detail"]
        rows = [[check.name, check.result, check.detail] for check in report.checks]
        print_table(headers, rows, text=",".join(headers))
        print(
            f"{'Passed' if report.has_passed else 'Failed'}. The raw tool output is in {archive}"
        )
    if not report.has_passed:
        raise typer.Exit(1)


@app.command(epilog="Example: fireharness device remove nx1")
def remove(name: Name, farm_file: FarmFile = None, as_json: Json = False) -> None:
    """Forget a device and its host key."""
    farm.remove_device(name, farm_file=farm_file)
    if as_json:
        print_json({"removed": name})
    else:
        print(f"{name}: removed")


def _say(text: str) -> None:
    print(text, file=sys.stderr)


def _describe(report: "DeviceReport", state: str) -> None:
    print(f"{report.name}: {state}" + (f", {report.setup.label}" if report.setup else ""))
    if (found := report.found) and found.power_modes:
        power = f"{found.power_source} ({', '.join(found.rails)})" if found.rails else "unknown"
        print(f"  JetPack {found.jetpack or 'unknown'}, Python {found.python}")
        print(f"  Power modes: {', '.join(found.power_modes)}")
        print(f"  Power readings: {power}; sudo: {'yes' if found.sudo else 'no'}")
    for problem in report.problems:
        print(f"  {'Problem' if problem.blocking else 'Note'}: {problem.cause}")
        print(f"    {problem.fix}")
    if not report.problems:
        print("  Ready to measure.")
