"""`bench --input`, and the files that `bench` is given."""

import json
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from harness.farm import bench
from harness.farm.graph import load_graph
from harness.farm.jetson.input_files import upload_input_files
from harness.farm.jetson.trtexec import Trtexec
from tests.samples import assert_refused
from tests.standin.models import SHAPE, write_model

LFS_POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 9000\n"


@pytest.fixture
def reshape_model(tmp_path):
    """Runs only if the product of `size` is 6."""
    inputs = [
        helper.make_tensor_value_info("image", TensorProto.FLOAT, ["batch", 3]),
        helper.make_tensor_value_info("size:0", TensorProto.INT64, [2]),
    ]
    node = helper.make_node("Reshape", ["image", "size:0"], ["output"], allowzero=1)
    output = helper.make_tensor_value_info("output", TensorProto.FLOAT, None)
    graph = helper.make_graph([node], "reshape", inputs, [output])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 14)], ir_version=8)
    onnx.save(model, tmp_path / "reshape.onnx")
    np.save(tmp_path / "image.npy", np.ones((2, 3)))
    return tmp_path / "reshape.onnx"


def test_values_reach_onnx_runtime_and_generated_inputs_are_named(command, reshape_model):
    arguments = "bench", reshape_model, "--shape", "image:2x3"
    failed = command(*arguments)
    assert failed.returncode == 1 and "generated for image, size:0." in failed.stderr
    passed = command(*arguments, "--input", "size:0=3,2")
    assert passed.returncode == 0 and "generated for image." in passed.stdout
    both = command(*arguments[:2], "--input=size:0=6,1", "--input=image=image.npy", "--json")
    (record,) = json.loads(both.stdout)
    assert (record["input_shape"], record["generated_inputs"]) == ([2, 3], [])


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("size=1", "Did you mean 'size:0'"),
        ("1", "several inputs"),
        ("size:0=0.5", "int64, which cannot represent"),
        ("size:0=1,2,3", "values have shape (3,)"),
        ("size:0=two", "not a number"),
        ("image=nan", "not finite"),
        ("image=1e99", "float32, which cannot represent"),
        ("image=absent.npy", "no such file"),
        ("image=transposed.npy", "values have shape (3, 2)"),
        ("image=text.npy", "not a .npy file"),
    ],
)
def test_invalid_values_are_rejected(command, reshape_model, tmp_path, option, message):
    np.save(tmp_path / "transposed.npy", np.ones((3, 2)))
    (tmp_path / "text.npy").write_text("1 2 3")
    assert_refused(
        command("bench", reshape_model, "--shape=image:2x3", "--input", option), message
    )


@pytest.mark.parametrize(("release", "dtype"), [((8, 5), np.int32), ((10, 3), np.int64)])
def test_trtexec_files_have_the_engines_data_type(reshape_model, release, dtype):
    files = {}
    graph = load_graph(reshape_model, {"image": (2, 3)}, {"size:0": [3, 2], "image": 0.25})
    (flag,) = upload_input_files(SimpleNamespace(put=files.__setitem__), graph, release)
    paths = dict(entry.rsplit(":", 1) for entry in flag.removeprefix("--loadInputs=").split(","))
    assert np.frombuffer(files[paths["size:0"]], dtype).tolist() == [3, 2]
    assert np.frombuffer(files[paths["image"]], np.float32).tolist() == [0.25] * 6


def test_values_apply_to_every_timed_run_and_to_the_cache_key(lab, model, monkeypatch):
    lab.jetson("nx")
    run, loads_inputs = Trtexec._run, []

    def record_run(self, name, flags, *arguments):
        if any(flag.startswith("--loadEngine") for flag in flags):
            loads_inputs.append(any(flag.startswith("--loadInputs=image:") for flag in flags))
        return run(self, name, flags, *arguments)

    monkeypatch.setattr(Trtexec, "_run", record_run)
    results = [bench([model], values={"image": value})[0] for value in (1, np.ones(SHAPE), 2)]
    assert [result.cached for result in results] == [False, True, False]
    assert set(loads_inputs) == {True}


def test_lfs_pointers_are_named(command, tmp_path):
    (tmp_path / "pointer.onnx").write_text(LFS_POINTER)
    assert_refused(command("bench", "pointer.onnx"), "pointer.onnx", "Git LFS pointer")
    assert_refused(command("explain", "pointer.onnx"), "Git LFS pointer")
    model = onnx.load(write_model(tmp_path / "split.onnx"))
    weights = numpy_helper.to_array(model.graph.initializer[0])
    external = {"save_as_external_data": True, "location": "weights", "size_threshold": 0}
    onnx.save(model, tmp_path / "split.onnx", **external)
    loaded = onnx.load_from_string(load_graph(tmp_path / "split.onnx").data)
    assert np.array_equal(numpy_helper.to_array(loaded.graph.initializer[0]), weights)
    (tmp_path / "weights").write_text(LFS_POINTER)
    assert_refused(command("bench", "split.onnx"), "weights: is a Git LFS pointer")
