"""A stand-in Jetson: a folder that poses as its file system, with NVIDIA's tools imitated."""

import os
import shlex
import signal
import sys
import uuid
from contextlib import suppress
from pathlib import Path

from tests.standin.onboard.state import EMC_LOCK, MODULES, State
from tests.standin.sshd import Sshd

ONBOARD = Path(__file__).parent / "onboard"
# TensorRT release: its full version, the L4T that ships it, and the module.
RELEASES = {
    "7.1": ("7.1.3", "32.4.3", "xavier-nx"),
    "8.0": ("8.0.1", "32.6.1", "xavier-nx"),
    "8.2": ("8.2.1", "32.7.1", "xavier-nx"),
    "8.5": ("8.5.2", "35.4.1", "xavier-nx"),
    "8.6": ("8.6.2", "36.3.0", "orin-nx"),
    "10": ("10.3.0", "36.4.3", "orin-nx"),
    "11": ("11.1.0", "39.2.0", "orin-nx"),
}
DEFAULTS = {
    "sudo": True,
    "rails": True,  # or False, "root" (for root alone), "idle" (none under load) or "swapped"
    "stuck_rails": False,  # they show the idle power under load too
    "jtop": False,  # or True, "old", "slow" or "inactive"
    "speed": 30,  # how much faster than real time runs and samplers go
    "build_s": 0,
    "slowdown": 1,
    "slow_ops": {},  # added milliseconds, by operator
    "fuses": False,
    "engine_overhead_bytes": 20_000,
    "free_disk_mb": 10_000,
    "mode_needs_reboot": False,
    "mode_is_only_named": False,
    "shows_unrounded_limit": False,  # max_freq is the mode's limit, not the step below it
    "unsupported_ops": ["SplitToSequence"],
}
HOSTNAME = "payload-bench-7"
SUDO = """
[ -e "$STANDIN_ROOT/sudo_warning" ] && read -r text < "$STANDIN_ROOT/sudo_warning" && echo "$text"
read -r board < "$STANDIN_ROOT/board.txt"
case "$1 $board" in
    -n*"'sudo': True"*) shift; STANDIN_AS_ROOT=1 exec "$@";;
esac
echo "sudo: a password is required" >&2; exit 1"""


class StandInJetson:
    """The agent runs under FIREHARNESS_TEST_PYTHON36, if that is set, up to TensorRT 8.2."""

    def __init__(self, folder, client_key, tensorrt="8.5", **options):
        self.root = folder / "root"
        self.state = State(str(self.root))
        self.state.write("/board.txt", {})
        self.configure(**DEFAULTS | options, faults={})
        for tool in ("/usr/sbin/nvpmodel", "/usr/bin/jetson_clocks", "/usr/bin/tegrastats"):
            self._install(tool, "tools", Path(tool).name)
        self._write_script("/usr/bin/sudo", SUDO)
        self._install("/usr/src/tensorrt/bin/trtexec", "trtexec")
        (self.root / "var/tmp").mkdir(parents=True)
        self.flash(tensorrt)
        environment = {
            "STANDIN_ROOT": self.root,
            "PATH": self.root / "usr/bin",
            "PYTHONPATH": ONBOARD,
        }
        self.sshd = Sshd(folder, client_key, environment)

    def configure(self, **options):
        """Change any of DEFAULTS."""
        self.state.update(**options)

    def fail(self, fault, times=1, reference_too=False):
        """Arm a fault of trtexec or another tool. By default it spares the reference model."""
        self.configure(faults=self.state.config["faults"] | {fault: [times, reference_too]})

    def flash(self, tensorrt):
        version, l4t, module = RELEASES[tensorrt]
        self.configure(version=version, module=module)
        major, revision = l4t.split(".", 1)
        write = self.state.write
        write("/etc/nv_tegra_release", f"# R{major} (release), REVISION: {revision}, GCID: 1\n")
        write("/proc/device-tree/model", "Some carrier board\0")
        write("/proc/device-tree/compatible", MODULES[module]["compatible"] + "\0")
        write(f"/usr/lib/aarch64-linux-gnu/libnvinfer.so.{version}", "")
        write("/etc/nvpmodel.conf", self.state.nvpmodel_conf())
        old_python = l4t.startswith("32") and os.environ.get("FIREHARNESS_TEST_PYTHON36")
        python = self.root / "usr/bin/python3"
        python.unlink(missing_ok=True)
        python.symlink_to(Path(old_python or sys.executable).resolve())
        self.state.write("/var/lib/nvpmodel/status", MODULES[module]["default"])
        self._boot()

    def reboot(self):
        """A power cut: processes die at once, pinning ends, and the power mode stays."""
        self.sshd.is_reachable = False
        self.kill_processes()
        self.sshd.cut()
        self._boot()
        self.sshd.is_reachable = True

    def pin_by_hand(self, mode="MODE_10W_4CORE"):
        self.state.set_mode(self.state.mode_id(mode))
        self.state.pin()

    @property
    def is_as_found(self):
        """In its default mode with free clocks, and no working folder left."""
        default = MODULES[self.state.config["module"]]["default"]
        left = list(self.root.glob("var/tmp/*/work"))
        return self.state.mode == default and not self.state.has_any_pinned_clock and not left

    def events(self, kind):
        """When trtexec noted something, such as build, built, run or ran; monotonic seconds."""
        rows = map(str.split, self.state.read("/events", "").splitlines())
        return [float(at) for at, what in rows if what == kind]

    def processes(self):
        """Those started through this board's sshd, which alone carry its root."""
        marker = f"STANDIN_ROOT={self.root}\0".encode()
        found = []
        for environ in Path("/proc").glob("[0-9]*/environ"):
            with suppress(OSError):
                if marker in environ.read_bytes():
                    found.append(int(environ.parent.name))
        return sorted(found)

    def kill_processes(self):
        for number in (signal.SIGSTOP, signal.SIGKILL):
            for pid in self.processes():
                with suppress(ProcessLookupError):
                    os.kill(pid, number)

    def close(self):
        self.sshd.close()
        self.kill_processes()

    def _boot(self):
        self.state.write("/proc/sys/kernel/random/boot_id", uuid.uuid4())
        self.state.write("/proc/uptime", "600.00 1200.00")
        self.state.write("/proc/sys/kernel/hostname", HOSTNAME)
        self.state.write("/gpu_was_used", False)
        self.state.write(self.state.module["over_current_counter"], 0)
        self.state.write(EMC_LOCK, 0)
        self.state.set_mode(self.state.mode)
        self.state.set_load(False)

    def _install(self, path, module, *arguments):
        # -E and -S keep sitecustomize out, and start in a few milliseconds.
        code = f"import sys; sys.path[0] = {str(ONBOARD)!r}; import {module}; {module}.main()"
        command = shlex.join([sys.executable, "-ES", "-c", code, *arguments])
        self._write_script(path, f'exec {command} "$@"')

    def _write_script(self, path, script):
        self.state.write(path, f"#!/bin/sh\n{script}")
        Path(self.state.path(path)).chmod(0o755)
