"""How the farm's rate grows with boards, and what it adds to the time spent inside trtexec.

Run from the repository's root: python -m benchmarks.farm_scaling

The boards are the tests' stand-ins behind real sshd, so the figures describe fireharness and say
nothing of a Jetson's speed.
"""

import argparse
import os
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from harness.farm import open_farm
from tests.standin import Lab
from tests.standin.models import write_model

# Half a megabyte of ONNX, as a candidate has.
WIDTH = 7000


@dataclass(frozen=True)
class PerCandidate:
    wall_s: float
    trtexec_s: float
    workstation_cpu_s: float


def run(folder: Path, boards: int, each: int, build_s: float) -> PerCandidate:
    """From connecting to the last board restored, with the reference model's builds included."""
    count = boards * each
    with Lab(folder) as lab:
        jetsons = [lab.jetson(f"nx{number}", build_s=build_s) for number in range(boards)]
        models = [write_model(folder / f"{seed}.onnx", WIDTH, seed=seed) for seed in range(count)]
        start, start_cpu = time.perf_counter(), time.process_time()
        with open_farm(farm_file=lab.farm_file) as farm:
            for future in [farm.submit(model, fresh=True) for model in models]:
                future.result()
        wall_s, cpu_s = time.perf_counter() - start, time.process_time() - start_cpu
        trtexec_s = sum(
            sum(jetson.events(ended)) - sum(jetson.events(began))
            for jetson in jetsons
            for began, ended in (("build", "built"), ("run", "ran"))
        )
    return PerCandidate(wall_s / count, trtexec_s / count, cpu_s / count)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--boards", type=int, default=4)
    parser.add_argument("--each", type=int, default=25, help="candidates for each board")
    parser.add_argument("--build-s", type=float, default=5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.update(HOME=scratch, FIREHARNESS_CACHE=scratch, SSH_AUTH_SOCK="")
        one = run(Path(scratch, "one"), 1, options.each, options.build_s)
        many = run(Path(scratch, "many"), options.boards, options.each, options.build_s)
    rows = {
        "Rate of one board": f"{3600 / one.wall_s:.0f} an hour",
        f"Rate of {options.boards} boards": f"{3600 / many.wall_s:.0f} an hour, "
        f"{one.wall_s / many.wall_s:.2f} times one board's",
        "Overhead for a candidate": f"{one.wall_s - one.trtexec_s:.2f} s; in all, "
        f"{one.wall_s / one.trtexec_s:.2f} times trtexec alone",
        "Workstation CPU for a candidate": f"{many.workstation_cpu_s:.3f} s",
    }
    print("| Figure | Result |\n| --- | --- |")
    for name, result in rows.items():
        print(f"| {name} | {result} |")


if __name__ == "__main__":
    main()
