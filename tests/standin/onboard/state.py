"""The stand-in's files, as its tools and the tests see them. Runs on Python 3.6.

Sources:
- Over-current counters: the `soctherm_oc` hwmon drivers of NVIDIA's kernels, which name them
  `oc{1..6}_irq_cnt` on Tegra194 and `oc{1..3}_event_cnt` on Tegra234.
- GPU frequency steps: `available_frequencies` as owners of each module published it.
- Xavier NX modes: its nvpmodel.conf of JetPack 5. Of the Orin's gating masks, only the fact that
  they differ between modes is real. Its MODE_15W has the limit that an AGX Orin has listed.
- NvMapMemFree: the page pool of nvmap_pp.c, which keeps freed GPU pages and reuses them first.
"""

import os
import time

GPU = "/sys/class/devfreq/17000000.gv11b"
CPU = "/sys/devices/system/cpu"
EMC_LOCK = "/sys/kernel/debug/bpmp/debug/clk/emc/mrq_rate_locked"
EMC_RATE = "/sys/kernel/debug/bpmp/debug/clk/emc/rate"
GPU_MIN, CPU_MIN = GPU + "/min_freq", CPU + "/cpu0/cpufreq/scaling_min_freq"
PINS = (GPU_MIN, CPU_MIN, EMC_LOCK)
CPU_MIN_KHZ, CPU_MAX_KHZ = 115200, 1190400
EMC_MIN_HZ, EMC_MAX_HZ = 204000000, 1600000000
IDLE_MW, LOADED_MW = 3100, 8400
LOAD_MEMORY_KB = 500_000
NVMAP_POOL_KB = 400_000
# Each mode is its name, CPU cores, GPU limit and TPC_PG_MASK; its id is its index in the list.
MODULES = {
    "xavier-nx": {
        "compatible": "nvidia,p3509-0000+p3668-0001\0nvidia,tegra194",
        "default": 5,
        "modes": [
            ("MODE_15W_2CORE", 2, 1109250000, 1),
            ("MODE_15W_4CORE", 4, 1109250000, 1),
            ("MODE_15W_6CORE", 6, 1109250000, 1),
            ("MODE_10W_2CORE", 2, 803250000, 1),
            ("MODE_10W_4CORE", 4, 803250000, 1),
            ("MODE_10W_DESKTOP", 4, 510000000, 1),
        ],
        "gpu_steps_hz": "114750000 204000000 306000000 408000000 510000000 599250000 701250000 "
        "752250000 803250000 854250000 905250000 956250000 1007250000 1058250000 1109250000",
        "over_current_counter": "/sys/class/hwmon/hwmon2/oc3_irq_cnt",
    },
    "orin-nx": {
        "compatible": "nvidia,p3768-0000+p3767-0000\0nvidia,tegra234",
        "default": 2,
        "modes": [
            ("MAXN", 8, -1, 0),
            ("10W", 4, 612000000, 252),
            ("15W", 4, 612000000, 252),
            ("MODE_15W", 4, 420750000, 252),
        ],
        "gpu_steps_hz": "306000000 408000000 510000000 612000000 714000000 816000000 918000000",
        "over_current_counter": "/sys/class/hwmon/hwmon2/oc3_event_cnt",
    },
}


class State:
    def __init__(self, root=None):
        self.root = root or os.environ["STANDIN_ROOT"]

    def path(self, path):
        return path if path.startswith(self.root) else self.root + path

    def read(self, path, missing=None):
        if missing is not None and not os.path.exists(self.path(path)):
            return missing
        with open(self.path(path)) as file:
            return file.read().strip()

    def write(self, path, value):
        path = self.path(path)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        draft = f"{self.root}/draft{os.getpid()}"
        with open(draft, "w") as file:
            file.write(f"{value}\n")
        os.replace(draft, path)

    def note(self, event):
        with open(self.path("/events"), "a") as file:
            file.write(f"{time.monotonic()} {event}\n")

    @property
    def config(self):
        # Importing json would double the time that each tool takes to start.
        return eval(self.read("/board.txt"))

    def update(self, **options):
        self.write("/board.txt", {**self.config, **options})

    def consume_fault(self, fault, is_reference=False):
        """Return True, and count one occurrence, if the fault is armed."""
        faults = self.config["faults"]
        times, reference_too = faults.get(fault, (0, False))
        if not times or (is_reference and not reference_too):
            return False
        self.update(faults={**faults, fault: [times - 1, reference_too]})
        return True

    @property
    def module(self):
        return MODULES[self.config["module"]]

    @property
    def release(self):
        return tuple(map(int, self.config["version"].split(".")[:2]))

    @property
    def modes(self):
        return self.module["modes"]

    @property
    def mode(self):
        return int(self.read("/var/lib/nvpmodel/status"))

    def mode_id(self, name):
        return [mode[0] for mode in self.modes].index(name)

    def nvpmodel_conf(self):
        lines = ["# < POWER_MODEL ID=id_num NAME=mode_name >"]
        for number, (name, cpus, gpu_hz, mask) in enumerate(self.modes):
            lines.append(f"< POWER_MODEL ID={number} NAME={name} >")
            lines += [f"CPU_ONLINE CORE_{core} {int(core < cpus)}" for core in range(8)]
            lines.append(f"TPC_POWER_GATING TPC_PG_MASK {mask}")
            lines += ["GPU MIN_FREQ 0", f"GPU MAX_FREQ {gpu_hz}", "EMC MAX_FREQ 1600000000"]
        return "\n".join(lines)

    def round_to_gpu_step(self, hz):
        steps = list(map(int, self.module["gpu_steps_hz"].split()))
        return max([steps[0]] + [step for step in steps if step <= int(hz)])

    def set_mode(self, number):
        """Write the mode's limits. As in nvpmodel.conf, they do not include the EMC lock."""
        _, cpus, limit_hz, _ = self.modes[number]
        if limit_hz < 0 or not self.config["shows_unrounded_limit"]:
            limit_hz = self.round_to_gpu_step(2e9 if limit_hz < 0 else limit_hz)
        self.write("/var/lib/nvpmodel/status", number)
        self.write(CPU + "/online", f"0-{cpus - 1}")
        self.write(CPU + "/cpu0/cpufreq/cpuinfo_min_freq", CPU_MIN_KHZ)
        self.write(CPU + "/cpu0/cpufreq/scaling_max_freq", CPU_MAX_KHZ)
        self.write(GPU + "/available_frequencies", self.module["gpu_steps_hz"])
        self.write(GPU + "/max_freq", limit_hz)
        self.write_clocks({GPU_MIN: self.round_to_gpu_step(0), CPU_MIN: CPU_MIN_KHZ})

    def write_clocks(self, settings):
        """Write each value to its path. An unlocked memory clock falls to its idle rate."""
        for path, value in settings.items():
            self.write(path, value)
        self.write(GPU + "/cur_freq", self.round_to_gpu_step(self.read(GPU + "/min_freq")))
        if self.read(EMC_LOCK, "0") == "0":
            self.write(EMC_RATE, EMC_MIN_HZ)

    def pin(self):
        gpu_hz = self.read(GPU + "/max_freq")
        self.write_clocks(
            {GPU_MIN: gpu_hz, CPU_MIN: CPU_MAX_KHZ, EMC_LOCK: 1, EMC_RATE: EMC_MAX_HZ}
        )

    @property
    def is_pinned(self):
        return self.read(GPU + "/min_freq") == self.read(GPU + "/max_freq")

    @property
    def has_any_pinned_clock(self):
        return (
            self.is_pinned or self.read(CPU_MIN) == str(CPU_MAX_KHZ) or self.read(EMC_LOCK) == "1"
        )

    @property
    def gpu_hz(self):
        return int(self.read(GPU + "/cur_freq"))

    def set_load(self, loaded, temperature_c=45):
        self.write(
            "/power_mw", LOADED_MW if loaded and not self.config["stuck_rails"] else IDLE_MW
        )
        # Only the kernels of JetPack 4 are modelled with the pool, which a build leaves full.
        pool_kb = NVMAP_POOL_KB if self.release < (8, 4) else 0
        lines = [f"MemAvailable: {6_000_000 - loaded * (LOAD_MEMORY_KB - pool_kb)} kB"]
        if pool_kb:
            lines.append(f"NvMapMemFree: {0 if loaded else pool_kb} kB")
        self.write("/proc/meminfo", "\n".join(lines))
        zones = [("GPU-therm", temperature_c), ("PMIC-Die", 100)]
        for number, (kind, celsius) in enumerate(zones):
            self.write(f"/sys/class/thermal/thermal_zone{number}/type", kind)
            self.write(f"/sys/class/thermal/thermal_zone{number}/temp", celsius * 1000)
