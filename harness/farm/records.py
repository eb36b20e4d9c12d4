"""What the farm reports. Unknown is None, never 0."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from pydantic import BaseModel, ConfigDict, Field, SerializerFunctionWrapHandler, model_serializer

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

RuntimeName = Literal["onnxruntime", "tensorrt"]
PowerSourceName = Literal["tegrastats", "jtop"]
BYTES_PER_MB = 1_000_000
UNSTEADY = "Timings varied widely; the machine may have been busy."
WORKSPACE_NOTE = (
    "TensorRT skipped some kernels that need more workspace than the board profile's "
    "workspace_mib, so this engine may be slower than it could be."
)


class Record(BaseModel):
    model_config = ConfigDict(frozen=True)


class _StoredRecord(Record):
    """Omits its `optional_keys` while they are None, so that a new key changes no digest."""

    optional_keys: ClassVar[tuple[str, ...]]

    @model_serializer(mode="wrap")
    def _omit_unset_keys(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {
            key: value
            for key, value in serialize(self).items()
            if value is not None or key not in self.optional_keys
        }


class Setup(_StoredRecord):
    """Everything but the model that a latency depends on. Only equal set-ups are comparable."""

    optional_keys = ("tactic_sources",)

    module: str
    """The Jetson module, or for ONNX Runtime the CPU's name."""
    l4t: str | None = None
    runtime: RuntimeName
    runtime_version: str
    precision: str
    power_mode: str | None = None
    clocks: str | None = None
    threads: int | None = None
    tactic_sources: str | None = None
    """The value of trtexec's --tacticSources; None for TensorRT's defaults."""

    @property
    def opset(self) -> int:
        """The ONNX opset to export for this runtime."""
        return 11 if self.runtime == "tensorrt" and self.runtime_version[:2] == "7." else 13

    @property
    def label(self) -> str:
        runtime = "TensorRT" if self.runtime == "tensorrt" else "ONNX Runtime"
        parts = [
            f"{runtime} {self.runtime_version} {self.precision} on {self.module}",
            self.l4t and f"L4T {self.l4t}",
            self.power_mode,
            self.clocks,
            self.tactic_sources and f"tactic sources {self.tactic_sources}",
            self.threads and f"{self.threads} thread{'s' if self.threads > 1 else ''}",
        ]
        return ", ".join(str(part) for part in parts if part)

    def differences(self, other: "Setup") -> list[str]:
        """Each field that changed on the way from this set-up to `other`."""
        return [
            f"{name} {value} -> {getattr(other, name)}"
            for name, value in self
            if value != getattr(other, name)
        ]


class LayerTime(Record):
    name: str
    mean_ms: float
    median_ms: float | None = None


class Measurement(_StoredRecord):
    """One model on one device. Latency is per batch, copies included."""

    optional_keys = ("weight_bytes", "workspace_mib", "calibration_ms")

    device: str
    setup: Setup
    input_shape: tuple[int, ...]
    latency_ms: float
    latency_p95_ms: float
    latency_p99_ms: float
    latency_samples_ms: tuple[float, ...]
    """In order of time, and thinned evenly to 500; the percentiles use all that were taken."""
    size_bytes: int
    weight_bytes: int | None = None
    """The weights alone, in the set-up's precision. The rest of `size_bytes` is overhead."""
    workspace_mib: int | None = None
    steady: bool = True
    """False only for ONNX Runtime on a noisy CPU: a Jetson's unsteady reading is never given."""
    calibration_ms: dict[str, float] | None = None
    """On a CPU with `layers`: a fixed workload's time between the batches, by workload name."""
    build_s: float | None = None
    gpu_compute_ms: float | None = None
    layers: tuple[LayerTime, ...] | None = None
    peak_memory_mb: float | None = None
    power_w: float | None = None
    idle_power_w: float | None = None
    power_source: str | None = None
    power_samples: int | None = None
    power_trace_w: tuple[float, ...] | None = None
    """The samples under load, in order of time."""
    energy_mj: float | None = None
    temperature_c: float | None = None
    gpu_mhz: float | None = None
    notes: tuple[str, ...] = ()
    measured_at: datetime = Field(default_factory=lambda: datetime.now(UTC))

    @property
    def size_mb(self) -> float:
        return self.size_bytes / BYTES_PER_MB

    @property
    def weight_mb(self) -> float | None:
        return None if self.weight_bytes is None else self.weight_bytes / BYTES_PER_MB

    @property
    def caveats(self) -> tuple[str, ...]:
        return self.notes if self.steady else (*self.notes, UNSTEADY)


@dataclass(frozen=True)
class Reading:
    measurement: Measurement
    outputs: "NDArray[np.float32] | None" = None
    cached: bool = False


class Problem(Record):
    """Something wrong with a device. One that is `blocking` prevents measuring."""

    cause: str
    fix: str
    blocking: bool = True

    def __str__(self) -> str:
        return f"{self.cause} {self.fix}"


class Findings(Record):
    """What a device was found to have, beside its set-up."""

    python: str | None = None
    jetpack: str | None = None
    power_modes: tuple[str, ...] = ()
    rails: tuple[str, ...] = ()
    power_source: str | None = None
    sudo: bool | None = None
