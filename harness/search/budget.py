"""The limits that a model must keep on the device."""

import math
from dataclasses import dataclass
from typing import Self

from pydantic import BaseModel, model_validator

from harness.errors import InputError
from harness.farm.records import Measurement

DEFAULT_BUDGET_MS = 150.0
DEFAULT_MAX_MB = 1.0


@dataclass(frozen=True)
class Use:
    """How much of one limit a model takes."""

    name: str
    value: float
    limit: float
    unit: str

    @property
    def load(self) -> float:
        return self.value / self.limit

    def __str__(self) -> str:
        side = f"{self.load - 1:.0%} over" if self.load > 1 else f"{self.load:.0%} of"
        return f"{self.name} {self.value:.4g} {self.unit}, {side} {self.limit:g} {self.unit}"


class Budget(BaseModel, frozen=True):
    budget_ms: float = DEFAULT_BUDGET_MS
    max_mb: float = DEFAULT_MAX_MB
    max_watts: float | None = None
    max_memory_mb: float | None = None

    @model_validator(mode="after")
    def _is_positive(self) -> Self:
        for name, limit in self:
            if limit is not None and not 0 < limit < math.inf:
                option = name.replace("_", "-")
                raise InputError(f"--{option} is {limit:g}. Give a number above zero.")
        return self

    def changed(self, **limits: float | None) -> "Budget":
        """None keeps a limit as it is."""
        given = {name: limit for name, limit in limits.items() if limit is not None}
        return Budget(**self.model_dump() | given)

    def uses(self, measurement: Measurement) -> list[Use]:
        uses = [
            Use("p95 latency", measurement.latency_p95_ms, self.budget_ms, "ms"),
            Use("size", measurement.size_mb, self.max_mb, "MB"),
        ]
        optional = [
            ("power", measurement.power_w, self.max_watts, "W", "--max-watts"),
            ("memory", measurement.peak_memory_mb, self.max_memory_mb, "MB", "--max-memory-mb"),
        ]
        for name, value, limit, unit, option in optional:
            if limit is not None:
                if value is None:
                    raise InputError(
                        f"{measurement.device}: gave no {name} reading, so {option} cannot be "
                        "checked. Leave it out."
                    )
                uses.append(Use(name, value, limit, unit))
        return uses

    def excess(self, measurement: Measurement) -> list[Use]:
        return [use for use in self.uses(measurement) if use.load > 1]

    def __str__(self) -> str:
        watts = "" if self.max_watts is None else f", {self.max_watts:g} W"
        memory = "" if self.max_memory_mb is None else f", {self.max_memory_mb:g} MB of memory"
        return f"{self.budget_ms:g} ms, {self.max_mb:g} MB{watts}{memory}"
