"""What the farm asks of a runtime. All its methods are called with the device's lease held."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from harness.farm.records import Findings, Problem, Reading, Setup

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from harness.farm.graph import Graph


@dataclass(frozen=True)
class Order:
    """One model to measure, and what else to do with its engine."""

    graph: "Graph"
    batches: "NDArray[np.generic] | None" = None
    keep_engine: Path | None = None
    timing_cache: bool = True
    # TensorRT profiles in any case.
    layers: bool = False


class Runtime(Protocol):
    """Making one identifies the set-up, or raises InputError if the device lacks the runtime."""

    setup: Setup

    def survey(self) -> tuple[Findings, list[Problem]]:
        """The slower look at the device, which comes before any measurement."""

    def read_state(self) -> dict[str, str]:
        """Return the device settings that measuring changes, and that the lease's end restores."""

    def measure(self, order: Order) -> Reading: ...

    def load(self, graph: "Graph", engine: bytes | None) -> None:
        """Make ready to `compute`, with an engine of this set-up if there is one."""

    def compute(self, graph: "Graph", batches: "NDArray[np.generic]") -> "NDArray[np.float32]":
        """The first output of the model that was loaded, untimed."""
