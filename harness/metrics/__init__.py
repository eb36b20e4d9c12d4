"""Detection metrics as pure array functions. Only valid pixels count, and only once."""

from harness.metrics.events import fire_f1
from harness.metrics.ranking import average_precision

__all__ = ["average_precision", "fire_f1"]
