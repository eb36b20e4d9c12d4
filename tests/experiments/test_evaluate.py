"""`evaluate` and `--compare` give a model its own preprocessing, and none of its scenes."""

import json
import shlex
import shutil

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import harness
from tests.samples import BUNDLE, SMALL, STORED, TINY_SPACE, assert_refused, scene, write_tif


@pytest.fixture
def evaluate(command):
    def run_evaluate(model, data, *options):
        result = command("evaluate", model, "--data", data, *SMALL, *options, "--json")
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    return run_evaluate


def write_given_splits(directory, indices_by_split):
    for split, indices in indices_by_split.items():
        for index in indices:
            for kind, values in zip(("images", "masks"), scene(index), strict=True):
                write_tif(directory / split / kind / f"renamed-{index}.tif", values)
    return directory


def get_indices(run, split):
    splits = harness.front(run).run.info.data.splits
    return [int(name[8:-4]) for name in splits if splits[name] == split]


def test_training_scenes_are_left_out_of_another_test_split(real_run, evaluate, command, tmp_path):
    harness.export(real_run, tmp_path / "bundle")
    record = next(item for item in harness.front(real_run).records() if item["recommended"])
    indices = {split: get_indices(real_run, split) for split in ("train", "val", "test")}
    leaked = {
        "train": [90, 91],
        "val": indices["val"],
        "test": indices["test"] + indices["train"][:3],
    }
    write_given_splits(tmp_path / "data", leaked)
    for model in ("bundle", record["onnx"]):
        result = evaluate(model, "data")
        assert result["test"]["values"]["ap"] == pytest.approx(record["test_ap"])
        assert "3 scenes that it was trained on" in " ".join(result["notes"])

    shutil.copy(record["onnx"], tmp_path / "copy.onnx")
    assert "could not be identified" in evaluate("copy.onnx", "data")["notes"][0]

    (tmp_path / "tiny.toml").write_text(TINY_SPACE)
    search = ["search", "--data=data", "--space=tiny.toml", *SMALL, "--steps=5", "--trials=1"]
    printed = command(
        *search, "--scaling=dataset", "--compare=bundle/model.onnx", "--out=run"
    ).stdout
    assert "3 scenes that it was trained on" in printed and printed.strip().startswith("Warning")
    assert harness.front(tmp_path / "run").records()[-1]["test_ap"] == pytest.approx(
        record["test_ap"]
    )

    write_given_splits(tmp_path / "seen", leaked | {"test": indices["train"]})
    assert_refused(command("evaluate", "bundle", "--data=seen"), "was trained on", "test split")


@pytest.mark.parametrize("model", [BUNDLE, STORED / "run/trials/0000/model.onnx"])
def test_format_1_model_keeps_its_scaling_and_its_test_scenes(scenes, evaluate, tmp_path, model):
    result = evaluate(model, shutil.copytree(scenes, tmp_path / "scenes"))
    expected = json.loads((BUNDLE / "bundle.json").read_text())
    assert result["test"]["values"] == pytest.approx(expected["test"]["values"])
    assert result["val"]["values"] == pytest.approx(expected["val"]["values"])


def test_next_command_of_train_reproduces_its_scores(command, tmp_path):
    for index in range(6):
        image, mask = scene(index)
        image[:, :9] = 0
        write_tif(
            tmp_path / f"my data/images/{index}.tif",
            np.stack([image.T, 280 + image / 4]) * (image > 0),
        )
        write_tif(tmp_path / f"my data/masks/{index}.tif", mask * 7)
    options = ["--bands=2", "--nodata=0", "--units=kelvin", "--mask-values=7", "--scaling=0.4:0.1"]
    train = [
        "train",
        "family=unet",
        "--data=my data",
        *options,
        *SMALL,
        "--steps=20",
        "--out=model",
    ]
    _, _, *arguments = shlex.split(command(*train).stdout.splitlines()[-1])
    expected = json.loads((tmp_path / "model/result.json").read_text())["test"]
    evaluated = [json.loads(command(*arguments, "--json").stdout) for _ in range(2)]
    assert evaluated[0]["test"] == expected and evaluated[0]["measurement"]["input_shape"][0] == 2
    assert len({result["measurement"]["measured_at"] for result in evaluated}) == 2


def write_with_outputs(path, nodes, outputs):
    model = onnx.load(BUNDLE / "model.onnx")
    model.graph.node.extend(nodes)
    del model.graph.output[:]
    for name, element_type in outputs.items():
        model.graph.output.append(
            helper.make_tensor_value_info(name, element_type, [2, 1, 64, 64])
        )
    onnx.save(model, path)


def test_best_of_several_outputs_is_scored_and_named(scenes, evaluate, command, tmp_path):
    blur = helper.make_node("AveragePool", ["logits"], ["side"], kernel_shape=[5, 5], pads=[2] * 4)
    write_with_outputs(tmp_path / "control.onnx", [], {"logits": TensorProto.FLOAT})
    write_with_outputs(
        tmp_path / "deep.onnx", [blur], dict.fromkeys(["side", "logits"], TensorProto.FLOAT)
    )
    control, default = evaluate("control.onnx", scenes), evaluate("deep.onnx", scenes)
    assert default["test"] == control["test"] and not control["notes"]
    assert "2 outputs" in default["notes"][0] and "'logits' was scored" in default["notes"][0]
    chosen = evaluate("deep.onnx", scenes, "--output=side")
    assert chosen["test"]["values"]["ap"] < control["test"]["values"]["ap"] - 0.2
    assert_refused(
        command("evaluate", "deep.onnx", "--data", scenes, "--output=logit"), "'logits'"
    )


@pytest.mark.parametrize("element_type", [TensorProto.INT64, TensorProto.FLOAT])
def test_class_numbers_are_reported_as_such(scenes, evaluate, tmp_path, element_type):
    nodes = [
        helper.make_node("Constant", [], ["zero"], value_float=0.0),
        helper.make_node("Greater", ["logits", "zero"], ["is_fire"]),
        helper.make_node("Cast", ["is_fire"], ["classes"], to=element_type),
    ]
    write_with_outputs(tmp_path / "hard.onnx", nodes, {"classes": element_type})
    assert "class numbers" in evaluate("hard.onnx", scenes)["notes"][0]


def test_other_model_takes_the_given_scaling(scenes, evaluate, command, tmp_path):
    write_with_outputs(tmp_path / "other.onnx", [], {"logits": TensorProto.FLOAT})
    matching, shifted = (evaluate("other.onnx", scenes, "--scaling", s) for s in ("80:8", "20:8"))
    assert matching["test"]["values"]["ap"] > 0.9 > shifted["test"]["values"]["ap"]
    result = command("evaluate", "other.onnx", "--data", scenes, "--scaling=1:2,3:4")
    assert_refused(result, "--scaling", "one pair for each band")
