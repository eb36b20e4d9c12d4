"""Running a model on one device for its outputs, not for a measurement."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from harness.farm.board import Board
from harness.farm.graph import Graph, load_graph
from harness.farm.muster import muster
from harness.farm.records import Setup
from harness.farm.registry import read_registry
from harness.progress import Progress


@dataclass(frozen=True)
class LoadedModel:
    board: Board
    graph: Graph

    @property
    def label(self) -> str:
        return f"{self.board.name}: {self.board.setup.label}"

    def __call__(self, inputs: NDArray[np.float32]) -> NDArray[np.float32]:
        """`inputs` are whole batches."""
        return self.board.runtime.compute(self.graph, self.graph.batches(inputs))


@contextmanager
def model_on_device(
    onnx: Path,
    engines: dict[Setup, Path],
    device: str,
    farm_file: Path | None,
    progress: Progress,
) -> Iterator[LoadedModel]:
    """Holds the first such device, which builds an engine unless `engines` has its set-up."""
    graph, registry = load_graph(onnx), read_registry(farm_file)
    _, recruits = muster(registry.select(device), registry, progress)
    try:
        board = next(recruit.board for recruit in recruits if recruit.board)
        with board.releasing():
            board.wait_for_lease(progress.say, lambda: True)
            engine = engines.get(board.setup)
            progress.update(f"{'Loading' if engine else 'Building'} the model on {board.name}")
            board.runtime.load(graph, engine.read_bytes() if engine else None)
            yield LoadedModel(board, graph)
    finally:
        for recruit in recruits:
            recruit.dismiss()
