"""Running trtexec with the flags that its version takes, and sorting out its failures."""

import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeVar

from harness.errors import DeviceFault, InputError, ModelFault
from harness.farm.faults import UnclearFault, with_log
from harness.farm.link import Completed, Link
from harness.farm.parsers.trtexec_failure import NO_VERDICT, diagnose
from harness.farm.parsers.trtexec_json import parse_output, parse_profile, parse_times
from harness.farm.parsers.trtexec_log import parse_single_runs, parse_version
from harness.farm.records import LayerTime
from harness.farm.registry import Settings

if TYPE_CHECKING:
    from harness.farm.graph import Graph

MODEL, ENGINE = "model.onnx", "model.engine"
WARM_UP_MS = 500
TIMED_S = 3
MIN_BATCHES = 30
LOAD_BEGINS, LOAD_ENDED = "Starting inference", "Warmup completed"
# Its trtexec prints no version.
TENSORRT_7_LIBRARY = "/usr/lib/aarch64-linux-gnu/libnvinfer.so.7.*"

Parsed = TypeVar("Parsed")


class Trtexec:
    def __init__(self, link: Link, path: str | None, settings: Settings) -> None:
        if not path:
            raise InputError(
                f"{link.name}: has no trtexec. On a Jetson, run `sudo apt install nvidia-jetpack`;"
                " for another machine, add it with --runtime onnxruntime."
            )
        self._link, self._path, self._settings = link, path, settings
        self._input_flags: list[str] = []
        self.version = self._find_version()
        self.release = tuple(map(int, self.version.split(".")[:2]))

    @property
    def needs_fp16_graph(self) -> bool:
        return self.release >= (11, 0)

    @property
    def has_timing_cache(self) -> bool:
        return self.release >= (8, 0)

    def build(
        self, model: str, workspace_mib: int, tactic_sources: str | None, timing_cache: str | None
    ) -> str:
        """Builds ENGINE from MODEL, and returns the log."""
        flags = [
            f"--onnx={MODEL}",
            f"--saveEngine={ENGINE}",
            "--stronglyTyped" if self.needs_fp16_graph else "--fp16",
            # A bare number: 10.3 would read 1024MiB as bytes.
            f"--memPoolSize=workspace:{workspace_mib}"
            if self.release >= (8, 4)
            else f"--workspace={workspace_mib}",
            "--skipInference" if self.release >= (8, 6) else "--buildOnly",
        ]
        if tactic_sources:
            flags.append(f"--tacticSources={tactic_sources}")
        if timing_cache:
            flags.append(f"--timingCacheFile={timing_cache}")
        return self._run(model, flags, "build_timeout_s").output

    def set_input_values(self, graph: "Graph") -> None:
        """Upload the user's input values, which the following timed runs load."""
        from harness.farm.jetson.input_files import upload_input_files

        self._input_flags = upload_input_files(self._link, graph, self.release)

    def time(self, model: str) -> tuple[list[float], list[float]]:
        """The latency and the GPU time of each batch."""
        if self.release < (8, 0):
            # In 7.1, --exportTimes also turns the profiler on, which distorts the times.
            times = parse_single_runs(self.infer(model, "--avgRuns=1").output)
        else:
            self.infer(model, "--exportTimes=times.json")
            times = self._exported("times.json", lambda text: parse_times(text, WARM_UP_MS))
        if len(times[0]) < MIN_BATCHES // 2 or min(times[0]) <= 0:
            raise UnclearFault(f"{self._link.name}: trtexec passed but gave no times. Reboot it.")
        return times

    def profile(self, model: str) -> list[LayerTime]:
        # 7.1 makes its profiler only for --dumpProfile, and crashes without one.
        self.infer(
            model, "--dumpProfile", "--exportProfile=profile.json", duration_s=1, batches=10
        )
        return self._exported("profile.json", parse_profile)[1]

    def compute(
        self, model: str, input_name: str, batch: bytes, output_name: str
    ) -> tuple[tuple[int, ...], list[float]]:
        self._link.put("input.bin", batch)
        flags = (f"--loadInputs={input_name}:input.bin", "--exportOutput=output.json")
        self.infer(model, *flags, duration_s=0, batches=1)
        return self._exported("output.json", lambda text: parse_output(text, output_name))

    def infer(
        self,
        model: str,
        *flags: str,
        duration_s: int = TIMED_S,
        batches: int = MIN_BATCHES,
        sampler: Sequence[str] | None = None,
        watch: Sequence[str] = (),
    ) -> Completed:
        run = [f"--loadEngine={ENGINE}", f"--warmUp={WARM_UP_MS if duration_s else 0}"]
        run += [f"--duration={duration_s}", f"--iterations={batches}"]
        if duration_s:  # `compute` loads its own input.
            run += self._input_flags
        if self.release >= (11, 0):
            # 11 flipped these three defaults, which would pose as a change in speed.
            run += ["--includeDataTransfers", "--noCudaGraph", "--noSpinWait"]
        return self._run(model, [*run, *flags], "run_timeout_s", sampler, watch)

    def _run(
        self,
        model: str,
        flags: list[str],
        timeout_setting: str,
        sampler: Sequence[str] | None = None,
        watch: Sequence[str] = (),
    ) -> Completed:
        name, timeout_s = self._link.name, getattr(self._settings, timeout_setting)
        marks = (LOAD_BEGINS, LOAD_ENDED)
        argv = [self._path, *flags]
        done = self._link.run(argv, timeout_s, marks=marks, sampler=sampler, watch=watch)
        if done.status is None:
            message = f"{name}: trtexec hung for {timeout_s:g} s. If it is only slow, raise "
            raise with_log(UnclearFault(f"{message}{timeout_setting}."), done.output)
        if parse_version(done.output) not in (None, self.version):
            raise DeviceFault(f"{name}: its TensorRT has changed. Register it again.")
        if done.status == 0 and "&&&& PASSED" in done.output:
            return done
        failure = diagnose(done.output) or NO_VERDICT
        if failure.blame == "model":
            raise with_log(ModelFault(f"{model}: {failure}"), done.output)
        fault = DeviceFault if failure.blame == "device" else UnclearFault
        raise with_log(fault(f"{name}: {failure}"), done.output)

    def _exported(self, file: str, parse: Callable[[str], Parsed]) -> Parsed:
        text = self._link.get(file).decode(errors="replace")
        try:
            return parse(text)
        except (ValueError, LookupError, TypeError) as error:
            message = f"{self._link.name}: trtexec wrote a damaged {file} ({error})."
            raise with_log(UnclearFault(f"{message} Check its free disk."), text) from None

    def _find_version(self) -> str:
        printed = self._link.run([self._path, "--help"]).output
        if version := parse_version(printed):
            return version
        if "&&&& RUNNING" in printed:
            libraries = self._link.call("glob", pattern=TENSORRT_7_LIBRARY)["paths"]
            if found := re.search(r"\.so\.(\d+\.\d+\.\d+)", " ".join(libraries)):
                return found[1]
        failure = diagnose(printed) or "Its version is not 7.1 or newer. Flash a newer JetPack."
        raise InputError(f"{self._link.name}: cannot use {self._path}. {failure}")
