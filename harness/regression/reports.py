"""A check in words, as JUnit XML, and as a page with the history of its baseline."""

import re
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from harness.dashboard import frame
from harness.errors import InputError
from harness.regression.records import FORMAT, Check, Finding, LayerChange, ModelCheck
from harness.storage import read_record, write_bytes, write_json, write_text

INDEX_FILE = "index.html"
COLUMNS = ("check", "verdict", "before", "now", "change", "note")
JUNIT_TAGS = {
    "regression": "failure",
    "board differs": "error",
    "inconclusive": "error",
    "not checked": "skipped",
}
NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


@dataclass(frozen=True)
class ReportPaths:
    history: Path
    html: Path | None
    junit: Path | None

    @property
    def pages(self) -> list[Path]:
        """`html`, then index.html unless `html` is given and index.html is another's file."""
        index = self.history / INDEX_FILE
        if not self.html:
            return [index]
        try:
            frame.refuse_other_file(index)
        except InputError:
            return [self.html]
        return [self.html, index]

    def prepare(self, baseline: Path) -> None:
        """Validate the paths before any build, so that hours of them are not lost to a bad one."""
        _check_path(self.history / INDEX_FILE, baseline)
        remove_stale_reports(baseline, self.pages, self.junit)
        for path in filter(None, [self.history / INDEX_FILE, self.html, self.junit]):
            path.parent.mkdir(parents=True, exist_ok=True)
        _earlier(self.history)


def remove_stale_reports(baseline: Path, pages: list[Path], junit: Path | None) -> None:
    """Delete earlier reports, which CI would publish as the result of a check that fails."""
    paths = [*pages, *filter(None, [junit])]
    for path in paths:
        _check_path(path, baseline)
    for page in pages:
        frame.refuse_other_file(page)
    for path in filter(Path.is_file, paths):
        path.unlink()


def _check_path(path: Path, baseline: Path) -> None:
    if path.resolve().is_relative_to(baseline.resolve()):
        raise InputError(f"{path}: is in the baseline, which never changes. Write elsewhere.")
    if path.is_dir():
        raise InputError(f"{path}: is a directory. Name a file.")


def describe_changes(check: Check) -> str:
    versions = "; ".join(check.changed_versions)
    if not check.changed_board:
        return versions or "no version"
    board = f"the board differs ({check.changed_board})"
    if versions:
        return f"{versions}; {board}, so a change in speed may come from either"
    return f"{board}; the software versions are the same"


def cells(finding: Finding) -> list[str]:
    """In the order of COLUMNS."""
    before, after = (
        "" if value is None else f"{value:.4g} {finding.unit}".strip()
        for value in (finding.before, finding.after)
    )
    change = ""
    if finding.change is not None and finding.interval:
        digits = 1 if finding.change_unit else 3
        middle, low, high = (f"{end:+z.{digits}f}" for end in (finding.change, *finding.interval))
        change = f"{middle}{finding.change_unit} [{low}, {high}]"
        if finding.aspect.endswith("budget") and finding.verdict == "pass":
            change = f"{-finding.change:z.1f}% to spare"
    return [finding.aspect, finding.verdict, before, after, change, finding.reason]


def layer_text(change: LayerChange) -> str:
    before, after = (", ".join(names) or "nothing" for names in (change.before, change.after))
    was = "" if before == after else f" (was {before})"
    return f"{after}{was}: {change.before_ms:.3g} -> {change.after_ms:.3g} ms"


def write(check: Check, paths: ReportPaths) -> None:
    name = f"check-{check.checked_at:%Y%m%d-%H%M%S-%f}.json"
    write_json(paths.history / name, check.model_dump(mode="json"))
    if paths.junit:
        write_bytes(paths.junit, _junit(check))
    history = [
        one for one in _earlier(paths.history) if one.baseline_digest == check.baseline_digest
    ]
    assets = files("harness.regression") / "assets"
    content = frame.pack({"columns": COLUMNS, "checks": list(map(_content, history))})
    page = frame.page(assets / "body.html", [assets / "history.js"], content)
    for path in paths.pages:
        write_text(path, page)


def _earlier(history: Path) -> list[Check]:
    paths = sorted(history.glob("check-*.json"))
    return [read_record(path, Check, FORMAT, "Delete it.") for path in paths]


def _content(check: Check) -> dict[str, Any]:
    def model_content(model: ModelCheck) -> dict[str, Any]:
        return model.model_dump(include={"name", "verdict", "findings"}) | {
            "builds": len(model.builds),
            "rows": list(map(cells, model.findings)),
            "layers": list(map(layer_text, model.slower_layers)),
        }

    setup = check.setup
    return check.model_dump(exclude={"models"}) | {
        "changes": describe_changes(check),
        "setup": setup.label,
        "baseline_setup": check.baseline_setup.label,
        "version": setup.runtime_version + (f", L4T {setup.l4t}" if setup.l4t else ""),
        "models": list(map(model_content, check.models)),
    }


def _junit(check: Check) -> bytes:
    suites = ElementTree.Element("testsuites", name="fireharness regress")
    for model in check.models:
        tags = [JUNIT_TAGS.get(finding.verdict) for finding in model.findings]
        counts = {"failures": "failure", "errors": "error", "skipped": "skipped"}
        totals = {key: str(tags.count(tag)) for key, tag in counts.items()}
        suite = ElementTree.SubElement(
            suites, "testsuite", totals, name=model.name, tests=str(len(tags))
        )
        for finding, tag in zip(model.findings, tags, strict=True):
            case = ElementTree.SubElement(
                suite, "testcase", classname=model.name, name=finding.aspect
            )
            _, verdict, before, after, change, note = cells(finding)
            message = " ".join(
                filter(None, [f"{verdict}:", before and f"{before} -> {after}", change, note])
            )
            layers = map(layer_text, model.slower_layers if finding.aspect == "latency" else ())
            detail = ElementTree.SubElement(
                case, tag or "system-out", {"message": message} if tag else {}
            )
            detail.text = "\n".join([message, *layers, f"Changed: {describe_changes(check)}"])
    ElementTree.indent(suites)
    text = NOT_IN_XML.sub("", ElementTree.tostring(suites, encoding="unicode"))
    return f'<?xml version="1.0" encoding="utf-8"?>\n{text}\n'.encode()
