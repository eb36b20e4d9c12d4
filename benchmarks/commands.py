"""Each command and its Python call, at a usual size and at ten times it, with peak memory.

python -m benchmarks.commands BUNDLE [--only detect front]

BUNDLE is of the default search. Every figure is of a new process with an empty cache. A call's
time leaves out Python's start, and has the imports that it sets off.
"""

import argparse
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from rasterio import Affine
from rasterio.windows import Window

from harness import detect, synthesise
from harness.data.grid import Grid
from harness.data.rasters import new_geotiff, open_image
from tests.dashboard.made_up import trial, write_run
from tests.data.test_goes import write_scan
from tests.samples import write_scenes
from tests.standin import Lab

SWATH = 20_000, 2050
# What grows, the command, and the call. {n} is 1 or 10.
CASES = {
    "--help": ("", "--help", None),
    "device list": ("1 board", "device list n{n}", "farm.list_devices('n{n}')"),
    "device add": (
        "",
        "device add new {host} --identity lab/client_key --accept-host-key",
        "farm.add_device('new', '{host}', identity=Path('lab/client_key'), "
        "confirm_key=lambda *_: True)",
    ),
    "device check": ("1 board", "device check n{n}", "farm.check_devices('n{n}')"),
    "device remove": ("", "device remove nx0", "farm.remove_device('nx0')"),
    "front": ("100 trials", "front run{n}", "h.front('run{n}').records()"),
    "dashboard": (
        "100 trials",
        "dashboard run{n} --html o.html",
        "h.write_dashboard(['run{n}'], 'o.html')",
    ),
    "export": ("100 trials", "export run{n} --out o", "h.export('run{n}', 'o')"),
    "data synth": (
        "10 scenes",
        "data synth o --scenes {n}0 --size 640",
        "h.synthesise('o', scenes={n}0)",
    ),
    "data check": ("10 scenes", "data check set{n}", "h.summarise(h.open_dataset('set{n}'))"),
    "data goes": ("10 scans", "data goes o --from noaa{n}", "h.goes_dataset('o', 'noaa{n}')"),
    "detect": (
        "41 M pixels",
        "detect bundle swath{n}.tif --out o",
        "h.detect('bundle', ['swath{n}.tif'], 'o')",
    ),
    "validate": (
        "50,000 rows",
        "validate alerts --firms firms{n}.csv",
        "h.validate(['alerts'], ['firms{n}.csv'])",
    ),
    "explain": ("10,000 lines", "explain stats{n}.log", "farm.explain(Path('stats{n}.log'))"),
    "bench": (
        "1 model",
        "bench {models} --fresh",
        "farm.bench([*map(Path, '{models}'.split())], fresh=True)",
    ),
    "evaluate": ("10 scenes", "evaluate bundle --data set{n}", "h.evaluate('bundle', 'set{n}')"),
    "train": (
        "100 steps",
        "train --data set1 family=unet --steps {n}00 --out o",
        "h.train('set1', dict(family='unet'), options=h.TaskOptions(steps={n}00), out='o')",
    ),
    "pretrain": (
        "20 steps",
        "pretrain --data set1 width=0.25 norm=batch --pretrain-steps {twenty} --out o",
        "h.pretrain('set1', dict(width=0.25, norm='batch'), out='o', "
        "options=h.TaskOptions(pretrain_steps={twenty}))",
    ),
    "reproduce": (
        "2 steps",
        "reproduce --data small --tile 64 --folds 2 --steps {two} --pretrain-steps {two} --out o",
        "h.reproduce('small', folds=2, out='o', "
        "options=h.TaskOptions(tile=64, steps={two}, pretrain_steps={two}))",
    ),
    "search": (
        "1 trial",
        "search --data set1 --steps 100 --trials {n} --out o",
        "h.run_search(h.SearchRequest(data='set1', options=h.TaskOptions(steps=100), "
        "trials={n}, out='o'))",
    ),
    "regress record": (
        "1 model",
        "regress record {models} --builds 3 --out base{n}",
        "h.record_baseline('{models}'.split(), 'o', builds=3)",
    ),
    "regress check": (
        "1 model",
        "regress check base{n} --max-builds 3 --out o",
        "h.check_baseline('base{n}', max_builds=3, out='o')",
    ),
}
CALL = """
import time; from pathlib import Path
started = time.perf_counter()
import harness as h; from harness import farm
{}
print(time.perf_counter() - started)
"""
# Linux counts a parent's memory into its child's peak, so a small one stands between.
MEASURE = """
import resource, subprocess, sys, time
started = time.perf_counter()
done = subprocess.run(sys.argv[1:], capture_output=True, text=True)
assert done.returncode != 2 and "Traceback" not in done.stderr, done.stderr
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1000)
print(done.stdout)
"""
STATS = "RAM 2000/7000MB CPU [5%@1190] GR3D_FREQ 99% GPU@50C VDD_IN 9000mW/8000mW\n"


def write_swath(path: Path, scene: Path, length: int) -> None:
    """A simulated scene of digital numbers, repeated."""
    with open_image(scene) as image:
        numbers = np.nan_to_num(image.whole()[0]).astype(np.uint16)
    block = np.tile(numbers, (1, 4))[:, : SWATH[1]]
    grid = Grid("EPSG:3857", Affine(200, 0, 0, 0, -200, 2_000_000))
    with new_geotiff(
        path, (1, length, SWATH[1]), np.uint16, grid, nodata=0, compress="lzw"
    ) as file:
        for top in range(0, length, len(block)):
            part = block[: length - top]
            file.write(part, 1, window=Window(0, top, SWATH[1], len(part)))


def prepare(bundle: Path, cases: list[str]) -> None:
    shutil.copytree(bundle, "bundle")
    write_scenes(Path("small"))
    rng = np.random.default_rng(1)
    for n in (1, 10):
        scene = synthesise(f"set{n}", scenes=10 * n, seed=1) / "images/scene_00003.tif"
        if n == 1 or "detect" in cases:
            write_swath(Path(f"swath{n}.tif"), scene, SWATH[0] * n)
        run = write_run(Path(f"run{n}"), map(trial, range(100 * n)))
        for number in range(100 * n):
            shutil.copytree(
                "bundle",
                Path(run, f"trials/{number:04}"),
                copy_function=os.link,
                dirs_exist_ok=True,
            )
        for day in range(1, 10 * n + 1):
            write_scan(Path(f"noaa{n}"), day, fires=[(20, day % 80)])
        rows = rng.uniform([-60, -180], [60, 180], (50_000 * n, 2))
        lines = (f"{north:.5f},{east:.5f},330.1,2024-07-01,1030\n" for north, east in rows)
        Path(f"firms{n}.csv").write_text(
            "latitude,longitude,bright_ti4,acq_date,acq_time\n" + "".join(lines)
        )
        Path(f"stats{n}.log").write_text(STATS * 10_000 * n)
        for number in range(n):
            shutil.copy("bundle/model.onnx", f"m{number}.onnx")
    if "validate" in cases:
        detect("bundle", ["swath1.tif"], "alerts", taken_at="2024-07-01T10:30")


def measured(argv: list, farm: str) -> tuple[float, float, str]:
    Path("farm.toml").write_text(farm)
    with tempfile.TemporaryDirectory(dir=".") as cache:
        env = os.environ | {"FIREHARNESS_CACHE": cache, "FIREHARNESS_FARM": "farm.toml"}
        printed = subprocess.check_output(
            [sys.executable, "-c", MEASURE, *argv], env=env, text=True
        )
    shutil.rmtree("o", ignore_errors=True)
    figures, _, output = printed.partition("\n")
    seconds, peak_mb = map(float, figures.split())
    return seconds, peak_mb, output


def main(bundle: Path, cases: list[str], lab: Lab) -> None:
    prepare(bundle, cases)
    boards = [lab.jetson(f"nx{n}", tags=["n10"] if n else ["n1", "n10"]) for n in range(10)]
    program = Path(sys.executable).with_name("fireharness")
    print("| command | usual size | s | call, s | MB | ten times: s | call, s | MB |")
    for name in cases:
        size, command, call = CASES[name]
        farm = lab.farm_file.read_text() if name.startswith("device") else "format = 1\n"
        cells = [f"`{name}`", size]
        for n in (1, 10) if size else (1,):
            values = {"n": n, "two": 2 * n, "twenty": 20 * n, "host": boards[0].sshd.address}
            values["models"] = " ".join(f"m{i}.onnx" for i in range(n))
            seconds, peak_mb, output = measured(
                [program, *shlex.split(command.format(**values))], farm
            )
            if name == "detect":
                print(output, file=sys.stderr)
            said = (
                measured([sys.executable, "-c", CALL.format(call.format(**values))], farm)[2]
                if call
                else ""
            )
            cells += [
                f"{seconds:.1f}",
                said and f"{float(said.split()[-1]):.1f}",
                f"{peak_mb:.0f}",
            ]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=lambda text: Path(text).resolve())
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Lab(Path(folder)) as lab:
        os.chdir(folder)
        main(options.bundle, options.only, lab)
