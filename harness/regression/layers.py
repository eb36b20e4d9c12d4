"""Which layers account for a slowdown. Fusion renames them, so they are matched by graph node."""

import re
import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence

import onnx
from scipy.cluster.hierarchy import DisjointSet

from harness.regression.records import Build, LayerChange

MAX_NAMED = 5
EXPLAINED_SHARE = 0.8
# Runtimes fuse other nodes into these.
HEAVY_OPS = {"Conv", "ConvTranspose", "Gemm", "MatMul"}

Key = tuple[str, str | int]


def slower_layers(
    graph: onnx.GraphProto, old: Sequence[Build], new: Sequence[Build]
) -> list[LayerChange]:
    """The fewest groups of layers that explain most of the added time, worst first."""
    sides = {"before": old, "after": new}
    groups, nodes = DisjointSet(), _Nodes(graph)
    for side, builds in sides.items():
        for names in {tuple(build.layers_ms) for build in builds}:
            for one, other in nodes.links(side, names):
                groups.add(one)
                groups.add(other)
                groups.merge(one, other)
    changes = []
    for group in groups.subsets():
        layers = {side: sorted(str(n) for kind, n in group if kind == side) for side in sides}
        before_ms, after_ms = (_median_ms(sides[side], layers[side]) for side in sides)
        if after_ms > before_ms:
            changes.append(LayerChange(**layers, before_ms=before_ms, after_ms=after_ms))
    changes.sort(key=lambda one: one.before_ms - one.after_ms)
    left_ms = EXPLAINED_SHARE * sum(one.after_ms - one.before_ms for one in changes)
    for count, change in enumerate(changes[:MAX_NAMED], 1):
        left_ms -= change.after_ms - change.before_ms
        if left_ms <= 0:
            return changes[:count]
    return changes[:MAX_NAMED]


def _median_ms(builds: Sequence[Build], layers: list[str]) -> float:
    return statistics.median(sum(one.layers_ms.get(name, 0) for name in layers) for one in builds)


class _Nodes:
    def __init__(self, graph: onnx.GraphProto) -> None:
        self._nodes = list(graph.node)
        self._by_name = {node.name: number for number, node in enumerate(self._nodes)}
        self._by_output = {
            output: number for number, node in enumerate(self._nodes) for output in node.output
        }
        names = sorted(filter(None, self._by_name | self._by_output), key=len, reverse=True)
        self._pattern = re.compile(
            rf"(?<![A-Za-z0-9/])(?<!Tensor )(?:{'|'.join(map(re.escape, names))})(?![A-Za-z0-9/])"
        )

    def links(self, side: str, layers: Sequence[str]) -> Iterable[tuple[Key, Key]]:
        """Each layer with the nodes that it holds, or with its kind if it names none."""
        held = {layer: self._named_in(layer) for layer in layers}
        named = {number for numbers in held.values() for number in numbers}
        holders: dict[int, list[str]] = defaultdict(list)
        for layer, numbers in held.items():
            for number in numbers | self._fused_before(numbers, named):
                holders[number].append(layer)
            if not numbers:
                yield (side, layer), ("kind", re.sub(r"(_token)?_?\d+", "", layer))
        for number, node in enumerate(self._nodes):
            # What no layer names was fused into the layer before it.
            if number not in holders and node.op_type not in HEAVY_OPS:
                holders[number] = holders.get(self._producer(number), [])[:1]
            yield from (((side, layer), ("node", number)) for layer in holders.get(number, ()))

    def _named_in(self, layer: str) -> set[int]:
        found = [
            self._by_name.get(n, self._by_output.get(n, 0)) for n in self._pattern.findall(layer)
        ]
        # TensorRT writes a long fusion as its first and last node.
        return set(range(min(found), max(found) + 1) if "..." in layer and found else found)

    def _fused_before(self, numbers: set[int], named: set[int]) -> set[int]:
        """ONNX Runtime names a fusion after its last output, and leaves the convolution out."""
        chain, number = set(), min(numbers, default=-1)
        while number >= 0 and self._nodes[number].op_type not in HEAVY_OPS:
            number = self._producer(number)
            if number < 0 or number in named:
                return set()
            chain.add(number)
        return chain

    def _producer(self, number: int) -> int:
        inputs = self._nodes[number].input
        return self._by_output.get(inputs[0], -1) if inputs else -1
