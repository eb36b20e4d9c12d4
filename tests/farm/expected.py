"""What a stand-in board gives when, and only when, it is used correctly."""

import pytest

from harness.farm import open_farm
from tests.standin.models import parameters
from tests.standin.onboard.state import LOADED_MW

WAIT_S = 120
# On a busy test machine, one idle reading can be printed late enough to count.
LOADED_W = pytest.approx(LOADED_MW / 1000, abs=0.2)


def latency_ms(width=8, gpu_mhz=803.25):
    return pytest.approx((4 + parameters(width) / 5000) * 803.25 / gpu_mhz + 0.5, rel=0.003)


def measure(model, device=None, progress=None, **options):
    with open_farm(device, **({"progress": progress} if progress else {})) as farm:
        return farm.submit(model, **options).result(WAIT_S).measurement
