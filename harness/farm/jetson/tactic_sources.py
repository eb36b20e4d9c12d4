"""The values of trtexec's --tacticSources, and the TensorRT releases that accept each."""

from collections.abc import Iterable

# The first release that accepts the name, and the first that rejects it again.
_RELEASE_RANGES = {
    "CUBLAS": ((8, 0), (11, 0)),
    "CUBLAS_LT": ((8, 0), (11, 0)),
    "CUDNN": ((8, 0), (11, 0)),
    "EDGE_MASK_CONVOLUTIONS": ((8, 4), None),
    "JIT_CONVOLUTIONS": ((8, 5), None),
}


def normalize_tactic_sources(values: Iterable[str]) -> tuple[str, ...]:
    """Return the sorted switches, such as -CUDNN. Each value may be a comma-separated list."""
    text = " ".join(values).upper().replace(",", " ").replace("CUBLASLT", "CUBLAS_LT")
    switches = sorted(set(text.split()))
    for switch in switches:
        name = switch[1:]
        if switch[0] not in "+-":
            raise ValueError(f"'{switch}' must start with + to enable it or - to disable it")
        if name not in _RELEASE_RANGES:
            raise ValueError(f"'{name}' is unknown. Choose from: {', '.join(_RELEASE_RANGES)}")
        if {f"+{name}", f"-{name}"} <= set(switches):
            raise ValueError(f"{name} is both enabled and disabled. Remove one of the two")
    return tuple(switches)


def is_switch_supported(switch: str, release: tuple[int, ...]) -> bool:
    first, removed = _RELEASE_RANGES[switch[1:]]
    return first <= release and (removed is None or release < removed)
