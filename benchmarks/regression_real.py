"""Real regression checks of ONNX Runtime over sshd: unchanged, upgraded, and slowed.

python -m benchmarks.regression_real MODEL.onnx... --older-python PYTHON
"""

import argparse
import os
import shlex
import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path

from harness import check_baseline, record_baseline
from harness.regression.reports import cells, layer_text
from tests.standin import Lab


def unoptimised_python(folder: Path) -> Path:
    shutil.copy("tests/standin/unoptimised.py", folder / "sitecustomize.py")
    python = folder / "python"
    python.write_text(f'#!/bin/sh\nPYTHONPATH={folder} exec {shlex.quote(sys.executable)} "$@"\n')
    python.chmod(0o755)
    return python


def main(options: argparse.Namespace, folder: Path, lab: Lab) -> None:
    sshd, common = lab.machine(), {"farm_file": lab.farm_file}
    pythons = {"now": sys.executable, "older": options.older_python}
    for name, python in (pythons | {"slowed": unoptimised_python(folder)}).items():
        lab.register(name, sshd, runtime="onnxruntime", python=str(python), threads=1)
    for name in pythons:
        record_baseline(options.models, folder / name, device=name, **common)

    def check(baseline: str, device: str) -> str:
        found, _ = check_baseline(folder / baseline, device=device, out=options.out, **common)
        print(f"{baseline} -> {device}: {found.verdict} {found.changed_versions}")
        for model in found.models:
            print(f"  {model.name}, {len(model.builds)} builds:", *cells(model.findings[1]))
            for change in model.slower_layers:
                print(f"    {layer_text(change)}")
        sys.stdout.flush()
        return found.verdict

    check("older", "now")
    check("now", "slowed")
    print("Unchanged:", Counter(check("now", "now") for _ in range(options.checks)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+")
    parser.add_argument("--older-python", required=True)
    parser.add_argument("--checks", type=int, default=20)
    parser.add_argument("--out", default="results/real-checks")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.update(HOME=scratch, FIREHARNESS_CACHE=scratch, SSH_AUTH_SOCK="")
        with Lab(Path(scratch)) as lab:
            main(options, Path(scratch), lab)
