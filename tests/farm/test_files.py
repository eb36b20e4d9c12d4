"""The files that users give to the farm: farm files, profiles and models."""

import numpy as np
import onnx
import onnxruntime
import pytest

from harness.errors import InputError
from harness.farm import open_farm, remove_device
from harness.farm.graph import load_graph
from harness.farm.jetson.graph_fit import to_fp16
from harness.farm.jetson.profiles import profile_for
from harness.farm.registry import Settings, parse_address, read_registry
from harness.locations import config_dir, shipped_dir
from tests.farm.expected import WAIT_S
from tests.standin.models import SHAPE, write_model

EXAMPLE = shipped_dir("devices") / "farm.example.toml"


def test_the_example_farm_file_shows_the_default_settings():
    registry = read_registry(EXAMPLE)
    assert registry.settings == Settings() and list(registry.select("xavier")) == ["nx1", "nx2"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_farm_file_from_windows_is_read_and_keeps_its_comments(tmp_path, encoding):
    path = tmp_path / "farm.toml"
    text = EXAMPLE.read_text().replace("[devices", "[Devices").replace("host =", "Host =")
    path.write_text(text, encoding, newline="\r\n")
    assert read_registry(path).devices == read_registry(EXAMPLE).devices
    remove_device("nx1", farm_file=path)
    assert list(read_registry(path).devices) == ["nx2", "server"]
    assert "# an alias in ~/.ssh/config" in path.read_text()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[devices.nx]\nhots = 'nx'", "unknown key 'hots'. Did you mean 'host'"),
        ("[devices.nx]\nhost = 'nx'\npassword = 'x'", "unknown key 'password'"),
        ("[devices.nx]\nhost = '-oProxyCommand=x'", r"write it as \[USER@\]HOST"),
        ("[devices.nx]\nhost = 'nx:70000'", r"write it as \[USER@\]HOST"),
        ("[devices.local]\nhost = 'nx'", "built in"),
        ("[settings]\nbuild_timeout_s = 0", "greater than 0"),
        ("format = 2", "Upgrade fireharness"),
        ("[devices", "not valid TOML"),
    ],
)
def test_a_wrong_farm_file_is_named(tmp_path, text, message):
    (tmp_path / "farm.toml").write_text(text)
    with pytest.raises(InputError, match=rf"farm\.toml.*{message}"):
        read_registry(tmp_path / "farm.toml")


def test_addresses():
    assert parse_address("nx") == (None, "nx", None)
    assert parse_address("ssh://a.b@corp@10.0.0.2:2222") == ("a.b@corp", "10.0.0.2", 2222)
    assert parse_address("me@[fe80::1%usb0]:22") == ("me", "fe80::1%usb0", 22)


def test_the_part_number_names_the_module_and_a_users_profile_wins():
    compatible = "nvidia,p3768-0000+p3767-0005 nvidia,tegra234"
    assert profile_for("Orin NX carrier", compatible).module == "Jetson Orin Nano"
    (config_dir() / "devices").mkdir(parents=True)
    (config_dir() / "devices/ours.toml").write_text("module = 'Ours'\npart_numbers = ['p3767']")
    assert profile_for("", compatible).module == "Ours"


@pytest.mark.parametrize("content", [b"", b"not a model", None])
def test_a_file_that_is_no_model_is_named(model, content):
    model.write_bytes(model.read_bytes()[:200] if content is None else content)
    with pytest.raises(InputError, match=r"model\.onnx: is not an ONNX model"):
        load_graph(model)


def test_shapes(tmp_path):
    path = write_model(tmp_path / "dynamic.onnx", shape=("n", 1, "h", "w"))
    assert load_graph(path, {"": (2, 1, 8, 9)}).feeds[0].shape == (2, 1, 8, 9)
    for shapes, message in [
        ({"imag": SHAPE}, "Did you mean 'image'"),
        ({"": (2, 3, 8, 8)}, "does not fit"),
        ({"": (9999, 1, 9999, 9999)}, "over the limit"),
    ]:
        with pytest.raises(InputError, match=message):
            load_graph(path, shapes)
    model = onnx.load(path)
    model.graph.input[0].type.tensor_type.ClearField("shape")
    onnx.save(model, path)
    assert load_graph(path, {"": SHAPE}).feeds[0].shape == SHAPE
    with pytest.raises(InputError, match="has no shape"):
        load_graph(path)


def test_weights_in_a_second_file_travel_with_the_model(model, tmp_path):
    tiles = np.random.default_rng(0).normal(size=SHAPE).astype(np.float32)
    expected = onnxruntime.InferenceSession(model).run(None, {"image": tiles})[0]
    split = tmp_path / "split.onnx"
    apart = {"save_as_external_data": True, "location": "weights", "size_threshold": 0}
    onnx.save(onnx.load(model), split, **apart)
    with open_farm() as farm:
        reading = farm.submit(split, inputs=tiles).result(WAIT_S)
    np.testing.assert_allclose(reading.outputs, expected, atol=1e-5)
    assert reading.measurement.size_bytes >= model.stat().st_size
    (tmp_path / "weights").unlink()
    with pytest.raises(InputError, match="weights cannot be read"):
        load_graph(split)


def test_one_fp16_constant_does_not_pass_a_graph_off_as_fp16(model):
    mixed = onnx.load(model)
    mixed.graph.initializer.append(onnx.numpy_helper.from_array(np.float16([1]), "one"))
    onnx.save(mixed, model)
    model.write_bytes(to_fp16(load_graph(model)))
    onnx.checker.check_model(model, full_check=True)
    types = {tensor.data_type for tensor in onnx.load(model).graph.initializer}
    assert types == {onnx.TensorProto.FLOAT16}
    assert to_fp16(load_graph(model)) == model.read_bytes()
