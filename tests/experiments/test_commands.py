import json
import statistics

import pandas as pd
import pytest
import torch

from tests.samples import SMALL, assert_refused

UNET = ["family=unet", "channels=8", "levels=1"]
DENSEMAE = ["width=0.125", "depth=1", "embedding=8", "norm=batch"]


def test_train_then_evaluate_agree(command, scenes, tmp_path):
    train = ["train", *UNET, "--data", scenes, *SMALL, "--steps", 150, "--out", "model"]
    trained = json.loads(command(*train, "--json").stdout)
    low, high = trained["test"]["intervals"]["ap"]
    assert max(0.7, low) <= trained["test"]["values"]["ap"] <= high
    curve = pd.read_csv(tmp_path / "model/curves.csv")
    assert curve.step.iloc[-1] == 150 and curve.loss.iloc[-1] < curve.loss.iloc[0]

    assert json.loads(command(*train, "--json").stdout) == trained
    assert "by size in pixels" in command(*train).stdout
    assert_refused(command(*train, "blocks=2"), "other settings")

    evaluate = ["evaluate", "model", "--data", scenes, *SMALL]
    evaluated = json.loads(command(*evaluate, "--json").stdout)
    assert evaluated["test"] == trained["test"]
    assert f"{evaluated['test']['values']['ap']:.3f} [" in command(*evaluate).stdout


def test_five_folds_give_mean_and_deviation(command, scenes):
    train = ["train", *UNET, "--data", scenes, *SMALL, "--steps", 10]
    result = json.loads(command(*train, "--folds", 5, "--json").stdout)
    aps = [fold["trained"]["val"]["values"]["ap"] for fold in result["folds"]]
    assert len(set(aps)) == 5
    expected = {"mean": statistics.mean(aps), "deviation": statistics.stdev(aps)}
    assert result["summary"]["val_ap"] == pytest.approx(expected)
    assert (
        "{mean:.3f} ± {deviation:.3f}".format(**expected) in command(*train, "--folds", 5).stdout
    )
    assert_refused(command(*train, "--folds", 13), "cannot make 13 folds")


def test_train_starts_from_what_pretrain_made(command, scenes, tmp_path, home):
    shared = [*DENSEMAE, "--data", scenes, "--tile", 64, "--pretrain-steps", 5]
    result = json.loads(command("pretrain", *shared, "--out", "encoder", "--json").stdout)
    assert result["best"]["pool_ap"] == max(point["pool_ap"] for point in result["curve"])
    command("train", *shared, "transfer=frozen", "--steps", 2, "--out", "model")
    model = torch.load(tmp_path / "model/checkpoint.pt")["objective"]
    for name, weight in torch.load(tmp_path / "encoder/encoder.pt").items():
        assert torch.equal(model[f"network.encoder.{name}"], weight)
    assert len(list(home.rglob("pretrained/*.pt"))) == 1


@pytest.mark.parametrize(
    ("arguments", "word"),
    [
        (["train", "embedding"], "KEY=VALUE"),
        (["train", "embeding=8"], "Did you mean 'embedding'"),
        (["train", "family=unet", "transfer=frozen"], "only densemae"),
        (["pretrain", "family=unetpp"], "Only the densemae"),
        (["evaluate", "none.onnx"], "none.onnx"),
        (["reproduce", "--size", "smal"], "Did you mean 'small'"),
    ],
)
def test_mistakes(command, scenes, arguments, word):
    assert_refused(command(*arguments, "--data", scenes), word)


def test_evaluate_refuses_what_is_no_model(command, scenes, tmp_path):
    for content in (b"", b"version https://git-lfs"):
        (tmp_path / "m.onnx").write_bytes(content)
        assert_refused(command("evaluate", "m.onnx", "--data", scenes), "m.onnx")
