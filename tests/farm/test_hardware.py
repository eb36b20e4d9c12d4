"""`device selftest` on a real Jetson. tests/experiments/test_selftest.py uses the stand-in."""

import faulthandler
import os

import pytest

# Read on import, before the fixtures hide the user's keys and farm file from the tests.
USER_ENVIRONMENT = {
    name: os.environ.get(name, "")
    for name in ("HOME", "XDG_CONFIG_HOME", "SSH_AUTH_SOCK", "FIREHARNESS_FARM")
}


@pytest.mark.hardware
def test_jetson_passes_the_selftest(cli):
    if not (name := os.environ.get("FIREHARNESS_TEST_JETSON")):
        pytest.skip("set FIREHARNESS_TEST_JETSON to the name of a registered Jetson")
    # Six builds take longer than the limit on a test.
    faulthandler.cancel_dump_traceback_later()
    completed = cli("device", "selftest", name, env=os.environ | USER_ENVIRONMENT, timeout=None)
    print(completed.stdout)
    assert completed.returncode == 0, completed.stderr
