"""Record a run's front on `local` with a burst of CPU load, then check it unchanged.

python benchmarks/regression_burst.py RUN
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

COMMAND = str(Path(sys.executable).with_name("fireharness"))
LOAD = "import sys, time\nend = time.time() + float(sys.argv[1])\nwhile time.time() < end: pass"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("--checks", type=int, default=5)
    parser.add_argument("--delay-s", type=float, default=3, help="From the first build's start.")
    parser.add_argument("--burst-s", type=float, default=8)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        baseline = Path(directory, "baseline")
        record = [COMMAND, "regress", "record", options.run, "--device=local", "--out", baseline]
        start = time.monotonic()
        with subprocess.Popen(record) as recording:
            while recording.poll() is None and not (baseline / "baseline.json").exists():
                time.sleep(0.1)
            time.sleep(options.delay_s)
            load = [sys.executable, "-c", LOAD, str(options.burst_s)]
            for process in [subprocess.Popen(load) for _ in os.sched_getaffinity(0)]:
                process.wait()
        print(f"Recorded in {time.monotonic() - start:.0f} s", flush=True)
        check = [COMMAND, "regress", "check", baseline, "--device=local", "--out", directory]
        for _ in range(options.checks):
            start = time.monotonic()
            result = subprocess.run(check, capture_output=True, text=True)
            print(f"Exit {result.returncode} after {time.monotonic() - start:.0f} s")
            for line in result.stdout.splitlines():
                if line.startswith(("trial-", "latency  ", "Verdict")):
                    print(f"  {line}", flush=True)


if __name__ == "__main__":
    main()
