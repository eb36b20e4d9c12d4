"""The models of the WISE paper, with the figures that it prints for them."""

from typing import NamedTuple


class Published(NamedTuple):
    width: float
    parameters_m: float
    gflops: float
    tile_f1: float
    pixel_f1: float | None = None
    # Without the teacher's maps.
    untaught_pixel_f1: float | None = None


STUDENTS = {
    "WISE-T": Published(0.25, 0.008, 0.228, 0.767, 0.601, 0.406),
    "WISE-S": Published(0.5, 0.030, 0.810, 0.939, 0.697, 0.404),
    "WISE-M": Published(0.75, 0.066, 1.748, 0.962, 0.730),
    "WISE-L": Published(1.0, 0.116, 3.042, 0.964, 0.750),
}
TEACHER = Published(1, 24.57, 5.566, 0.979, 0.605)
MOBILENET = Published(1, 2.882, 0.450, 0.944)


class InOrbit(NamedTuple):
    batch: int
    tile_s: float
    peak_memory_mb: int
    size_mb: float


TABLE_7 = {
    "WISE-S": InOrbit(4, 0.10, 903, 0.14),
    "WISE-M": InOrbit(8, 0.14, 767, 0.28),
    "WISE-L": InOrbit(4, 0.26, 582, 0.47),
}
