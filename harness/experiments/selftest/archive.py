"""The self-test's ZIP archive: raw tool output, with names and addresses replaced."""

import ipaddress
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

from harness.experiments.selftest.checks import SelftestReport
from harness.farm.transcript import TranscriptEntry

FORMAT = 1
_IP_CANDIDATE = r"(?<![\w:])[0-9a-fA-F]*(?::[0-9a-fA-F]*){2,}(?![\w:])|\b\d+(?:\.\d+){3}\b"
_REPLACEMENTS = {
    r"\b[0-9a-fA-F]{2}(?::[0-9a-fA-F]{2}){5}\b": "ADDRESS",
    r"\b[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}\b": "UUID",
    r"(?<=/home/)[\w.@-]+|(?<=/Users/)[\w.@-]+": "USER",
}


class Redactor:
    """Replaces whole words in their exact letter case, so that tool output still parses."""

    def __init__(self, host_names: Iterable[str], user_names: Iterable[str]) -> None:
        full_names = [name for name in host_names if not _is_ip_address(name)]
        hosts = [*full_names, *(name.partition(".")[0] for name in full_names)]
        names = dict.fromkeys(hosts, "HOST") | dict.fromkeys(user_names, "USER")
        self._names = {name: names[name] for name in names if name and not name.isdigit()}

    def redact_text(self, text: str) -> str:
        for name in sorted(self._names, key=len, reverse=True):
            # `nvidia` is the usual user name, and also the vendor in `nvidia,tegra194`.
            pattern = rf"(?<!\w){re.escape(name)}(?!\w|,(?:tegra|p\d|jetson))"
            text = re.sub(pattern, self._names[name], text)
        for pattern, replacement in _REPLACEMENTS.items():
            text = re.sub(pattern, replacement, text)
        return re.sub(_IP_CANDIDATE, _redact_ip_address, text)

    def redact_value(self, value: object) -> object:
        """Redact the strings of a JSON value. Keys are our own, or paths of system files."""
        if isinstance(value, Mapping):
            return {key: self.redact_value(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.redact_value(item) for item in value]
        return self.redact_text(value) if isinstance(value, str) else value


def write_archive(
    path: Path,
    report: SelftestReport,
    steps: Sequence[tuple[str, TranscriptEntry]],
    redactor: Redactor,
) -> None:
    """Write each (step, entry) as one file, and `selftest.json` with the report and an index."""
    index = []
    with ZipFile(path, "w", ZIP_DEFLATED) as archive:
        for number, (step, entry) in enumerate(steps):
            name = f"{number:03}-{step}-{entry.file_name}"
            if isinstance(entry.content, str):
                archive.writestr(name, redactor.redact_text(entry.content))
            else:
                archive.writestr(name, json.dumps(redactor.redact_value(entry.content), indent=1))
            argv = redactor.redact_value(entry.argv)
            index.append({"file": name, "argv": argv, "exit_status": entry.exit_status})
        results = report.model_dump(mode="json")
        results["checks"] = redactor.redact_value(results["checks"])
        for measurement in results["measurements"].values():
            measurement["device"] = "HOST"
        summary = {"format": FORMAT, "version": version("fireharness"), **results, "files": index}
        archive.writestr("selftest.json", json.dumps(summary, indent=1))


def _redact_ip_address(match: re.Match[str]) -> str:
    """A candidate may end in the colon of `ADDRESS: message`."""
    if _is_ip_address(match[0]):
        return "ADDRESS"
    return "ADDRESS:" if _is_ip_address(match[0].removesuffix(":")) else match[0]


def _is_ip_address(text: str) -> bool:
    try:
        ipaddress.ip_address(text)
    except ValueError:
        return False
    return True
