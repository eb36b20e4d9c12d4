"""Setting the power mode and pinning the clocks, verifying both, and recording how to undo it."""

from collections.abc import Mapping
from functools import cached_property

from harness.errors import DeviceFault, InputError
from harness.farm.agent.lease import SETTLED_AFTER_BOOT_S
from harness.farm.faults import with_log
from harness.farm.jetson.profiles import Profile
from harness.farm.jetson.sensors import CLOCK_FILES, MIN_CLOCK_FILES, Sensors
from harness.farm.link import Link
from harness.farm.parsers.system import (
    Clocks,
    PowerMode,
    parse_clocks,
    parse_current_mode,
    parse_modes,
)
from harness.farm.records import Problem
from harness.user_files import suggest

# How far a clock reading may be from a frequency and still count as that frequency.
CLOCK_TOLERANCE = 0.03
EMC_DIRECTORY = "/sys/kernel/debug/bpmp/debug/clk/emc"


def as_root(link: Link, *argv: str) -> list[str]:
    return list(argv) if link.host.is_root else ["sudo", "-n", *argv]


class PowerControl:
    def __init__(
        self, link: Link, tools: Mapping[str, str | None], profile: Profile, wanted: str | None
    ) -> None:
        self._link, self._tools = link, tools
        nvpmodel, jetson_clocks = tools["nvpmodel"], tools["jetson_clocks"]
        if not (nvpmodel and jetson_clocks):
            raise InputError(
                f"{link.name}: has no nvpmodel or no jetson_clocks, so its power mode cannot be "
                "fixed. Use a Jetson's own system, not a container."
            )
        self._nvpmodel, self._jetson_clocks = nvpmodel, jetson_clocks
        self.modes = parse_modes("".join(link.read("/etc/nvpmodel.conf").values())) or parse_modes(
            link.run([nvpmodel, "-p", "--verbose"]).output
        )
        self.mode = self._choose((wanted,) if wanted else profile.power_modes)

    @property
    def clocks_label(self) -> str:
        """Names the mode's limit, or the GPU's real step where that is not the same frequency."""
        if not (limit_hz := self.mode.gpu_max_hz):
            return "clocks pinned"
        step_hz = self._read_clocks().round_to_gpu_step(limit_hz)
        label_hz = limit_hz if abs(step_hz / limit_hz - 1) <= CLOCK_TOLERANCE else step_hz
        return f"GPU pinned at {label_hz // 1_000_000} MHz"

    @cached_property
    def has_sudo(self) -> bool:
        """Tried for real: `sudo -l` also lists commands that would ask for a password."""
        return bool(self._link.host.is_root or self._tools["sudo"]) and all(
            self._link.run(as_root(self._link, *argv)).status == 0
            for argv in ((self._nvpmodel, "-q"), (self._jetson_clocks, "--show"))
        )

    @property
    def sudoers_fix(self) -> str:
        tools = filter(None, [self._nvpmodel, self._jetson_clocks, self._tools["tegrastats"]])
        return (
            "On the board, run `sudo visudo -f /etc/sudoers.d/fireharness` and add the line "
            f"`{self._link.host.user} ALL=(root) NOPASSWD: {', '.join(tools)}`."
        )

    def problems(self) -> list[Problem]:
        current = self._current_mode()
        reboot_problem = self._find_reboot_problem(current)
        problems = [reboot_problem] if reboot_problem else []
        if self.has_sudo:
            return problems
        if mismatch := self.mismatch(current):
            by_hand = f"sudo nvpmodel -m {self.mode.id} && sudo jetson_clocks"
            fix = f"{self.sudoers_fix} Or run `{by_hand}` there after each boot."
            cause = f"There is no sudo without a password, and {mismatch}."
            return [Problem(cause=cause, fix=fix), *problems]
        cause = "There is no sudo without a password, so it measures only while it stays pinned."
        return [Problem(cause=cause, fix=self.sudoers_fix, blocking=False)]

    def pin(self) -> None:
        """Lasts until the lease ends, when the agent runs the undo commands."""
        link = self._link
        # Storing again under one lease would take our own settings for the owner's.
        if link.call("glob", pattern=self._get_settings_path("original"))["paths"]:
            self.verify()
            return
        self.wait_until_booted()
        original_mode = self._current_mode()
        if not self.has_sudo:
            if self.mismatch(original_mode):
                raise InputError(f"{link.name}: {self.problems()[0]}")
            return
        if original_mode is None:
            raise DeviceFault(f"{link.name}: `nvpmodel -q` names no mode. Set one, and reboot.")
        if problem := self._find_reboot_problem(original_mode):
            raise InputError(f"{link.name}: {problem}")
        log = self._change_mode_and_pin(original_mode)
        if mismatch := self.mismatch() or self._memory_mismatch():
            message = f"{link.name}: after setting {self.mode.name}, {mismatch}. {self._by_reboot}"
            raise with_log(DeviceFault(message), log)

    def wait_until_booted(self) -> None:
        uptime = "".join(self._link.read("/proc/uptime").values()).split()
        self._link.pause(SETTLED_AFTER_BOOT_S - float(uptime[0]) if uptime else 0)

    def read_state(self) -> dict[str, str]:
        """Return the mode and the clock settings, which must be the same after a lease."""
        mode = self._current_mode()
        state = {path: text.strip() for path, text in self._read_clocks().files.items()}
        state["power mode"] = mode.name if mode else "unknown"
        if self.has_sudo and (clocks := self._show_clocks()):
            state["memory clock pinned"] = str(clocks.memory_pinned)
        return state

    def verify(self) -> None:
        if mismatch := self.mismatch():
            raise DeviceFault(
                f"{self._link.name}: changed during the measurement: {mismatch}. "
                "Stop whatever else sets its mode or clocks."
            )

    def mismatch(self, current: PowerMode | None = None) -> str | None:
        """A board can name a mode that it never applied, so the real limits are read too."""
        mode, current = self.mode, current or self._current_mode()
        if not current or current.name != mode.name:
            return f"the mode is {current.name if current else 'unknown'}, not {mode.name}"
        sensors = self._read_clocks()
        if not (actual_hz := sensors.gpu_limit_hz):
            return "the GPU's clock cannot be read"
        expected_hz = sensors.round_to_gpu_step(mode.gpu_max_hz or actual_hz)
        if abs(actual_hz / expected_hz - 1) > (0 if sensors.gpu_steps_hz else CLOCK_TOLERANCE):
            return f"the GPU's limit is {actual_hz / 1e6:.0f} MHz, not {expected_hz / 1e6:.0f}"
        if mode.cpus and sensors.cpus_online not in (None, mode.cpus):
            return f"{sensors.cpus_online} CPU cores are online, not {mode.cpus}"
        return None if sensors.gpu_pinned and sensors.cpu_pinned else "the clocks are not pinned"

    def _find_reboot_problem(self, current: PowerMode | None) -> Problem | None:
        """nvpmodel changes a gating mask only until the GPU is first used after a boot."""
        masks = {mode.name: mode.gating_masks for mode in self.modes}
        if not current or masks.get(current.name) in (None, self.mode.gating_masks):
            return None
        return Problem(
            cause=f"It is in {current.name}, and {self.mode.name} powers other parts of the GPU, "
            "so changing to that mode or back needs a reboot.",
            fix=self._by_reboot,
        )

    def _change_mode_and_pin(self, original_mode: PowerMode) -> str:
        """Return the tools' output. Each change is made only after its undo command is saved."""
        link, clocks, log = self._link, self._show_clocks(), ""
        is_memory_pinned = bool(clocks and clocks.memory_pinned)
        undo = [self._store_clocks("original")]
        if clocks and is_memory_pinned and clocks.memory_hz:
            # `--store` keeps the memory clock's lock, but not its rate.
            rate = {f"{EMC_DIRECTORY}/rate": clocks.memory_hz}
            undo.append(self._write_settings("memory-rate", rate))
        checks = self._build_restore_checks(original_mode, clocks)

        def save_undo() -> None:
            link.call("note_undo", undo=[as_root(link, *argv) for argv in undo], checks=checks)

        if original_mode.name == self.mode.name:
            save_undo()
        else:
            undo.insert(0, [self._nvpmodel, "-m", str(original_mode.id)])
            save_undo()
            # An Orin asks for a reboot if its mode is changed while the clocks are pinned.
            sensors = self._read_clocks()
            if sensors.gpu_pinned or sensors.cpu_pinned or is_memory_pinned:
                settings = sensors.lowest_clock_settings | {f"{EMC_DIRECTORY}/mrq_rate_locked": 0}
                log += self._run_as_root(self._write_settings("lowest", settings))
            log += self._run_as_root([self._nvpmodel, "-m", str(self.mode.id)])
            undo.insert(0, self._store_clocks("unpinned"))
            save_undo()
        return log + self._run_as_root([self._jetson_clocks])

    def _build_restore_checks(self, mode: PowerMode, clocks: Clocks | None) -> dict[str, object]:
        """`--restore` exits 0 after a failure, so the agent reads back what was changed."""
        link = self._link
        outputs = [([self._nvpmodel, "-q"], f"NV Power Mode: {mode.name}")]
        if clocks and clocks.memory_pinned is not None:
            show = as_root(link, self._jetson_clocks, "--show")
            outputs.append((show, f"FreqOverride={clocks.memory_pinned:d}"))
        fix = f"Run `sudo nvpmodel -m {mode.id}` on the board; a reboot unpins its clocks."
        return {"files": link.read(*MIN_CLOCK_FILES), "outputs": outputs, "fix": fix}

    def _get_settings_path(self, name: str) -> str:
        return f"{self._link.host.work_dir}/{name}.conf"

    def _store_clocks(self, name: str) -> list[str]:
        """Save the present clock settings, and return the command that restores them."""
        self._run_as_root([self._jetson_clocks, "--store", self._get_settings_path(name)])
        return [self._jetson_clocks, "--restore", self._get_settings_path(name)]

    def _write_settings(self, name: str, settings: Mapping[str, int]) -> list[str]:
        """Write a file in the format of `--store`, and return the command that applies it."""
        lines = "".join(f"{path}:{value}\n" for path, value in settings.items())
        self._link.put(f"{name}.conf", lines.encode())
        return [self._jetson_clocks, "--restore", self._get_settings_path(name)]

    @property
    def _by_reboot(self) -> str:
        return f"Run `sudo nvpmodel -m {self.mode.id}` on the board, and reboot it if it asks."

    def _read_clocks(self) -> Sensors:
        return Sensors(self._link.read(*CLOCK_FILES))

    def _show_clocks(self) -> Clocks | None:
        """Only root can see the memory's clock."""
        return parse_clocks(self._run_as_root([self._jetson_clocks, "--show"]))

    def _memory_mismatch(self) -> str | None:
        clocks = self._show_clocks()
        return (
            "the memory clock is not pinned" if clocks and clocks.memory_pinned is False else None
        )

    def _current_mode(self) -> PowerMode | None:
        return parse_current_mode(self._link.run([self._nvpmodel, "-q"]).output)

    def _run_as_root(self, argv: list[str]) -> str:
        done = self._link.run(as_root(self._link, *argv))
        if done.status != 0:
            said = " ".join(done.output.split())[-200:]
            message = f"{self._link.name}: `{' '.join(argv)}` failed ({said}). {self._by_reboot}"
            raise with_log(DeviceFault(message), done.output)
        return done.output

    def _choose(self, names: tuple[str, ...]) -> PowerMode:
        """By name, since owners renumber the modes."""
        by_name = {mode.name.upper(): mode for mode in self.modes}
        for name in names:
            if name.upper() in by_name:
                return by_name[name.upper()]
        cause = f"has no power mode {names[0]}" if names else "has no profile with a default mode"
        raise InputError(
            f"{self._link.name}: {cause}. Pass --power-mode to `fireharness device add`. "
            + suggest("", [mode.name for mode in self.modes])
        )
