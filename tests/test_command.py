import inspect
import os
import pty
import re
import subprocess
import sys
import termios

import pytest
from typer.main import get_command

import harness
from harness import farm
from harness.cli.app import app
from tests.conftest import COMMAND
from tests.samples import STORED


@pytest.mark.parametrize(
    "arguments",
    [["--help"], ["search", "--help"], ["device", "list"], ["device", "check"], ["front", "none"]],
)
def test_light_commands_do_not_import_torch(cli, arguments):
    result = cli(*arguments, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "harness.cli.app" in imported and "torch" not in imported
    assert "Traceback" not in result.stderr


def test_importing_the_package_turns_telemetry_off():
    script = "import harness, os; print(os.environ['ORT_DISABLE_TELEMETRY'])"
    assert subprocess.check_output([sys.executable, "-c", script], env={}) == b"1\n"


def leaves(command, path=()):
    yield path
    for name, child in getattr(command, "commands", {}).items():
        yield from leaves(child, (*path, name))


@pytest.mark.parametrize("path", [*leaves(get_command(app))], ids=" ".join)
def test_each_help_fits_80_columns_and_has_an_example_with_real_options(command, path):
    text = command(*path, "--help").stdout
    assert max(map(len, text.splitlines())) <= 80
    example = " ".join(text.partition("Example: fireharness")[2].split("\n\n")[0].split())
    assert example.startswith(" ".join(path)) and example
    words = example.split()
    its_help = command(*words[: 1 + (words[0] in ("data", "device", "regress"))], "--help").stdout
    assert all(word in its_help for word in words if word.startswith("--"))


CALLS = {
    "search": [harness.SearchRequest, harness.Budget, harness.TaskOptions],
    "train": [harness.train, harness.TaskOptions],
    "pretrain": [harness.pretrain, harness.TaskOptions],
    "evaluate": [harness.evaluate, harness.TaskOptions],
    "reproduce": [harness.reproduce, harness.reproduce_wise, harness.TaskOptions],
    "detect": [harness.detect],
    "validate": [harness.validate],
    "device add": [farm.add_device],
    "regress record": [harness.record_baseline],
    "regress check": [harness.check_baseline, harness.Tolerances],
}


@pytest.mark.parametrize("name", CALLS)
def test_a_command_has_the_defaults_of_its_python_call(name):
    command = get_command(app)
    for word in name.split():
        command = command.commands[word]
    in_python = {
        key.replace("_pct", "_tolerance"): parameter.default
        for call in CALLS[name]
        for key, parameter in inspect.signature(call).parameters.items()
    }
    defaults = {option.name: option.default for option in command.params}
    shared = {name: default for name, default in defaults.items() if default or name == "units"}
    shared = {key: value for key, value in shared.items() if key in in_python}
    assert shared and shared.items() <= in_python.items()


def test_tables_are_plain_when_piped_and_fit_a_narrow_terminal(cli):
    piped = cli("front", STORED / "run").stdout
    assert "\x1b" not in piped and " \n" not in piped
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    subprocess.run(
        [COMMAND, "front", "run"], cwd=STORED, stdout=theirs, env=os.environ | {"COLUMNS": "80"}
    )
    shown = re.sub(r"\x1b\[[\d;]*m", "", os.read(ours, 10_000).decode())
    table = [line for line in shown.splitlines() if line.startswith(("model", "trial", "no lea"))]
    assert len(table) == 3 and max(map(len, table)) <= 80 and "0.980" in table[1]
