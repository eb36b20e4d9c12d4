"""nvpmodel, jetson_clocks and tegrastats.

Sources:
- jetson_clocks: the script of JetPack 4. `--store` keeps the EMC lock and not its rate.
  `--restore` writes each `path:value` line, and exits 0 even after a write has failed.
- nvpmodel is closed source. Its messages are from logs that Orin owners published. When it asks
  for a reboot follows jtop/core/nvpmodel.py of jetson_stats, which unpins the clocks before a
  change and rejects a change of TPC_PG_MASK.
"""

import os
import sys
import time

from state import EMC_LOCK, EMC_RATE, GPU, GPU_MIN, IDLE_MW, PINS, State

BOARD = State()
AS_ROOT = "STANDIN_AS_ROOT" in os.environ


def is_reboot_required(number):
    changes_mask = BOARD.modes[number][3] != BOARD.modes[BOARD.mode][3]
    return number != BOARD.mode and (
        BOARD.config["mode_needs_reboot"]
        or (changes_mask and BOARD.read("/gpu_was_used") == "True")
        or (BOARD.config["module"] == "orin-nx" and BOARD.has_any_pinned_clock)
    )


def nvpmodel(option, number=None):
    if option == "-q":
        if BOARD.release < (8, 4):
            print("NV Fan Mode:quiet")
        print(f"NV Power Mode: {BOARD.modes[BOARD.mode][0]}\n{BOARD.mode}")
        if not AS_ROOT and BOARD.release == (8, 2):
            print("NVPM ERROR: Error opening /sys/kernel/nvpmodel_emc_cap/emc_iso_cap: 13")
    elif not AS_ROOT or (
        int(number) == BOARD.module["default"] and BOARD.consume_fault("default_mode_fails")
    ):
        sys.exit("NVPM ERROR: failed to set power mode!")
    elif is_reboot_required(int(number)):
        print(f"NVPM WARN: Reboot required for changing to this power mode: {number}")
        input("NVPM WARN: DO YOU WANT TO REBOOT NOW? enter YES/yes to confirm:\n")
        sys.exit("NVPM ERROR: bad input!")
    elif BOARD.config["mode_is_only_named"]:
        BOARD.write("/var/lib/nvpmodel/status", number)
    else:
        BOARD.set_mode(int(number))


def jetson_clocks(option=None, file=None):
    if not AS_ROOT:
        sys.exit("Error: Run this script(/usr/bin/jetson_clocks) as a root user")
    if option == "--show":
        low, high, now = (BOARD.read(f"{GPU}/{which}_freq") for which in ("min", "max", "cur"))
        print(f"GPU MinFreq={low} MaxFreq={high} CurrentFreq={now}")
        print(
            f"EMC MinFreq=204000000 MaxFreq=1600000000 CurrentFreq={BOARD.read(EMC_RATE)} "
            f"FreqOverride={BOARD.read(EMC_LOCK)}"
        )
    elif option == "--store":
        if os.path.exists(BOARD.path(file)):
            sys.exit(f"Error: file {file} already exists!")
        BOARD.write(file, "\n".join(f"{path}:{BOARD.read(path)}" for path in PINS))
    elif option == "--restore":
        restore_clocks(file)
    else:
        BOARD.pin()


def restore_clocks(file):
    if not os.path.exists(BOARD.path(file)):
        sys.exit(f"Error: {file} file not found !")
    settings = dict(line.split(":") for line in BOARD.read(file).split())
    for fault, path in {"gpu_restore_fails": GPU_MIN, "emc_restore_fails": EMC_LOCK}.items():
        if path in settings and BOARD.consume_fault(fault):
            print(f"Error: Failed to restore {path}")
            del settings[path]
    BOARD.write_clocks(settings)


def tegrastats(option, interval_ms):
    config, modern = BOARD.config, BOARD.release >= (8, 4)
    unit = "mW" if modern else ""
    names = ["VDD_IN", "VDD_CPU_GPU_CV", "VDD_SOC"]
    if config["rails"] == "swapped":
        names.reverse()
    if not config["rails"] or (config["rails"] == "root" and not AS_ROOT):
        names = []
    while True:
        time.sleep(int(interval_ms) / 1000 / config["speed"])
        total = int(BOARD.read("/power_mw"))
        if config["rails"] == "idle" and total != IDLE_MW:
            continue
        rails = [f"{name} {total // (1 + i)}{unit}/4000{unit}" for i, name in enumerate(names)]
        clock = f"@{BOARD.gpu_hz // 1_000_000}" if AS_ROOT else ""
        print(
            *([time.strftime("%m-%d-%Y %H:%M:%S")] if modern else []),
            "RAM 1748/7772MB (lfb 377x4MB) SWAP 0/3886MB (cached 0MB)",
            f"CPU [9%@1190,4%@1190,0%@1190,0%@1190,off,off] EMC_FREQ 0% GR3D_FREQ 99%{clock}",
            "AO@44C GPU@45C PMIC@100C CPU@44.5C",
            *rails,
            flush=True,
        )


def main():
    globals()[sys.argv[1]](*sys.argv[2:])
