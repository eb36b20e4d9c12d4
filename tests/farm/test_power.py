"""Power readings and over-current events, on stand-in boards behind a real sshd."""

import json

import pytest

from harness.errors import DeviceFault, InputError
from harness.farm import check_devices, open_farm
from tests.farm.expected import LOADED_W, WAIT_S, measure


@pytest.mark.parametrize("run_kind", ["timed", "load"])
@pytest.mark.parametrize("release", ["8.5", "10"], ids=["xavier", "orin"])
def test_measurement_is_repeated_after_over_current(lab, model, release, run_kind):
    # With no rails, no run is repeated for more power samples.
    board = lab.jetson("nx", tensorrt=release, rails=False)
    board.fail(f"over_current_in_{run_kind}_run")
    measure(model)
    assert len(board.events("run")) == 5


@pytest.mark.parametrize(
    ("options", "source"),
    [
        ({"jtop": True}, "tegrastats"),
        ({"jtop": True, "rails": "root"}, "tegrastats"),
        ({"jtop": True, "rails": False}, "jtop"),
        ({"jtop": "slow", "rails": False}, "jtop"),
    ],
)
def test_power_is_from_30_samples_under_load(lab, model, options, source):
    lab.jetson("nx", **options)
    measurement = measure(model)
    assert measurement.power_source == source and measurement.power_samples >= 30
    assert sum(measurement.power_trace_w) == pytest.approx(
        measurement.power_w * measurement.power_samples
    )
    assert measurement.power_w == LOADED_W


def test_power_source_option_selects_jtop(lab, cli, model):
    board = lab.jetson(jtop="inactive")
    add = ("device", "add", "nx", board.sshd.address, "--identity", lab.key, "--accept-host-key")
    assert "Power readings: tegrastats" in cli(*add).stdout
    assert measure(model).power_source == "tegrastats"

    assert "jtop.service is not active" in cli(*add, "--power-source", "jtop").stdout
    assert not check_devices()[0].can_measure
    board.configure(jtop=True)
    (record,) = json.loads(cli("bench", model, "--json").stdout)
    assert (record["power_source"], record["cached"]) == ("jtop", False)
    assert record["power_w"] == LOADED_W


def test_source_is_not_switched_during_a_measurement(lab, model):
    lab.jetson("nx", jtop=True, rails="idle", speed=300)
    with pytest.raises(DeviceFault, match=r"tegrastats gave \d+ power samples.*--power-source"):
        measure(model)


def test_source_is_not_switched_after_a_reconnection(lab, model):
    board = lab.jetson("nx", jtop=True)
    with open_farm() as farm:
        board.configure(rails=False)
        board.sshd.cut()
        with pytest.raises(DeviceFault, match=r"from jtop.*from tegrastats"):
            farm.submit(model).result(WAIT_S)


def test_boards_with_different_sources_are_not_pooled(lab, model):
    lab.jetson("nx1", jtop=True)
    lab.jetson("nx2", jtop=True, rails=False)
    with pytest.raises(InputError, match=r"nx1 \(tegrastats\), nx2 \(jtop\).*--power-source"):
        measure(model)


def test_stored_measurements_from_another_source_are_rejected(lab, model):
    board = lab.jetson("nx", jtop=True)
    stored = measure(model)
    with open_farm() as farm:
        farm.check_power_source([stored, None])
    board.configure(rails=False)
    with open_farm() as farm, pytest.raises(InputError, match="--power-source tegrastats"):
        farm.check_power_source([stored, None])
