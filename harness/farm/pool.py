"""The farm: all devices of one set-up, behind one queue."""

from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from harness.errors import InputError
from harness.farm.agent.commands import machine_id
from harness.farm.agreement import Agreement
from harness.farm.cache import ResultCache
from harness.farm.graph import Shapes, load_graph
from harness.farm.input_values import InputValues
from harness.farm.jobs import Job, JobQueue
from harness.farm.link import RESTORE_WAIT_S
from harness.farm.muster import Recruit, get_common_power_source, muster
from harness.farm.records import Measurement, Reading, Setup
from harness.farm.registry import LOCAL, Registry, read_registry
from harness.farm.runtime import Order
from harness.farm.worker import Crew, Worker
from harness.progress import SILENT, Progress

TYPICAL_MEASUREMENT_S = {"onnxruntime": 1.0, "tensorrt": 120.0}


class Farm:
    """Made by `open_farm`. Its methods may be called from any thread."""

    def __init__(
        self, setup: Setup, recruits: list[Recruit], registry: Registry, progress: Progress
    ) -> None:
        present = [recruit for recruit in recruits if recruit.board]
        machines = {recruit.board.link.host.machine_id for recruit in recruits if recruit.board}
        self.setup = setup
        self.names = tuple(recruit.name for recruit in recruits)
        self.hardware_ids = {r.name: r.board.link.hardware_id for r in recruits if r.board}
        self.is_local = self.names == (LOCAL,)
        self.opset = setup.opset
        self.power_source = get_common_power_source(recruits)
        self.measures_power = all(recruit.power_source for recruit in present)
        # For one model on one device, and for time estimates only.
        self.typical_measurement_s = TYPICAL_MEASUREMENT_S[setup.runtime]
        self.shares_this_machine = machine_id() in machines

        self._jobs = JobQueue(self.names)
        self._cache = ResultCache(
            setup,
            self.names,
            workspace_mib=present[0].workspace_mib,
            power_source=self.power_source,
            needs_power=self.measures_power,
        )
        self._agreement = None
        if len(machines) > 1 or len(present) < len(recruits):
            names = (recruit.name for recruit in present)
            self._agreement = Agreement(names, registry.settings.agreement)
        crew = Crew(
            registry=registry,
            setup=setup,
            jobs=self._jobs,
            cache=self._cache,
            agreement=self._agreement,
            measures_power=self.measures_power,
            power_source=self.power_source,
            progress=progress,
        )
        self._workers = [Worker(one.name, one.entry, one.board, crew) for one in recruits]
        for worker in self._workers:
            worker.start()

    def submit(
        self,
        onnx: Path,
        *,
        fresh: bool = False,
        inputs: NDArray[np.float32] | None = None,
        keep_engine: Path | None = None,
        log_dir: Path | None = None,
        shapes: Shapes | None = None,
        values: InputValues | None = None,
        timing_cache: bool = True,
        layers: bool = False,
    ) -> Future[Reading]:
        """Queue a model. The file is read at once, and a bad one raises InputError at once.

        Args:
            fresh: Measure even if the result is cached. `inputs`, `keep_engine`, `layers`
                and `timing_cache=False` imply it.
            inputs: Whole batches for the timed engine to run; its first output comes back.
            keep_engine: Where to put the engine, if the runtime makes one.
            log_dir: Where to keep the logs of failures; by default, in the cache folder.
            shapes: Sizes for dynamic inputs, by name.
            values: Values for the timed run, by input name. Other inputs get random ones.
            timing_cache: False has TensorRT choose its kernels anew.
            layers: Profile the layers on ONNX Runtime too.

        The future raises ModelFault if the model does not build or run, and DeviceFault if no
        device is left.
        """
        graph = load_graph(onnx, shapes, values)
        batches = None if inputs is None else graph.batches(inputs)
        job = Job(Order(graph, batches, keep_engine, timing_cache, layers), log_dir)
        needs_device = fresh or inputs is not None or keep_engine or layers or not timing_cache
        if not needs_device and (found := self._cache.find(graph)):
            job.future.set_result(Reading(found, cached=True))
        else:
            self._jobs.put(job)
        return job.future

    def require_power(self) -> None:
        if not self.measures_power:
            names = ", ".join(self.names)
            raise InputError(f"{names}: cannot measure power. Leave out --max-watts.")

    def check_power_source(self, measurements: Iterable[Measurement | None]) -> None:
        """Raise InputError if a run's stored power figures are from another tool than ours."""
        stored = {measurement.power_source for measurement in measurements if measurement}
        if self.power_source and (others := stored - {None, self.power_source}):
            source = others.pop()
            raise InputError(
                f"{', '.join(self.names)}: power is now read from {self.power_source}, and this "
                f"run has readings from {source}. Run `fireharness device add` again with "
                f"--power-source {source}, or start a new run with another --out."
            )

    def states(self) -> dict[str, str]:
        """For each device: ready, away, or why it was set aside."""
        return self._jobs.states()

    def close(self) -> None:
        """Cancel what is unfinished, and wait until the boards are as they were."""
        self._jobs.close()
        if self._agreement:
            self._agreement.excuse(*self.names)
        for worker in [worker for worker in self._workers if worker.hang_up()]:
            worker.join(RESTORE_WAIT_S)


@contextmanager
def open_farm(
    device: str | None = None, *, farm_file: Path | None = None, progress: Progress = SILENT
) -> Iterator[Farm]:
    """Connect to a device, to all with a tag, or by default to the farm's one set-up."""
    registry = read_registry(farm_file)
    setup, recruits = muster(registry.select(device), registry, progress)
    try:
        farm = Farm(setup, recruits, registry, progress)
    except InputError:
        for recruit in recruits:
            recruit.dismiss()
        raise
    try:
        yield farm
    finally:
        farm.close()
