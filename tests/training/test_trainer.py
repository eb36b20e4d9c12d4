import copy
from dataclasses import replace

import pytest
import torch
from torch import nn

from harness import open_dataset
from harness.errors import ModelFault
from harness.locations import cache_dir
from harness.tasks.fire.config import parse_config
from harness.tasks.fire.trainer import FireTrainer
from harness.training import loop
from harness.training.config import Effort
from harness.training.hardware import placed_for_training

EFFORT = Effort(steps=10, pretrain_steps=4, batch_pixels=4096)
DENSEMAE = {"width": 0.125, "depth": 1, "embedding": 8, "norm": "batch", "head": "context"}


def config(**params):
    return parse_config(DENSEMAE | params, "test", {})


def same(one, other):
    return all(map(torch.equal, one.state_dict().values(), other.state_dict().values()))


@pytest.fixture
def trainer(scenes):
    return FireTrainer(open_dataset(scenes), EFFORT, 0, lambda _: None)


@pytest.mark.parametrize("transfer", ["frozen", "finetune"])
def test_a_frozen_encoder_keeps_its_weights_and_statistics(trainer, tmp_path, transfer):
    network, _ = trainer.train(config(transfer=transfer), tmp_path / "model.pt")
    assert any("running_mean" in name for name in network.encoder.state_dict())
    assert same(network.encoder, trainer.pretrain(config()).encoder) == (transfer == "frozen")


def test_models_with_one_encoder_share_one_pretraining(trainer, tmp_path):
    steps = []
    counting = replace(trainer, on_step=steps.append)
    changes = [{}, {"head": "trt", "refinement": False, "ema_weight": 9}, {"mask_block": 4}]
    for number, change in enumerate(changes):
        counting.train(config(transfer="finetune", **change), tmp_path / f"{number}.pt")
    assert len(steps) == 3 * EFFORT.steps + 2 * EFFORT.pretrain_steps


def test_pretraining_learns_from_no_held_out_scene(trainer):
    """Other validation scenes and unreadable test scenes leave every loss as it was."""
    dataset = trainer.dataset
    before = trainer.pretrain(config()).curve
    scenes = [one for one in dataset.scenes if one != dataset.labelled("val")[0]]
    for one in dataset.labelled("test"):
        for path in one.cache_files():
            (cache_dir() / path).unlink()
    changed = replace(trainer, dataset=replace(dataset, scenes=tuple(scenes)))
    after = changed.pretrain(config()).curve
    assert [point.loss for point in after] == [point.loss for point in before]
    assert [point.pool_ap for point in after] != [point.pool_ap for point in before]


def test_interrupted_and_promoted_trainings_end_like_an_unbroken_one(
    trainer, tmp_path, monkeypatch
):
    def interrupt(fraction):
        if fraction > 0.5:
            raise KeyboardInterrupt

    rungs, path = (0.3, 1.0), tmp_path / "broken.pt"
    unbroken, curve = trainer.train(config(), tmp_path / "unbroken.pt", rungs, 1)
    monkeypatch.setattr(loop, "CHECKPOINT_INTERVAL_S", 0)
    trainer.train(config(), path, rungs, 0)
    with pytest.raises(KeyboardInterrupt):
        replace(trainer, on_step=interrupt).train(config(), path, rungs, 1)
    steps = []
    resumed = replace(trainer, on_step=steps.append).train(config(), path, rungs, 1)
    assert len(steps) == 3
    assert same(resumed[0], unbroken) and resumed[1] == curve


def test_a_teacher_changes_the_student_and_is_trained_once(trainer, tmp_path):
    steps = []
    counting = replace(trainer, on_step=steps.append)
    plain, *taught = (
        counting.train(config(teacher_weight=weight), tmp_path / f"{weight}.pt")[0]
        for weight in (0, 1, 2)
    )
    assert len(steps) == 4 * EFFORT.steps
    assert not same(plain, taught[0])


def test_divergence_is_the_models_fault(trainer, tmp_path, monkeypatch):
    monkeypatch.setattr(loop.Schedule, "rate_at", lambda *_: 1e30)
    with pytest.raises(ModelFault, match="diverged"):
        trainer.train(config(), tmp_path / "model.pt")


@pytest.mark.parametrize("groups", [1, 32])
@pytest.mark.parametrize("dilation", [2, 4])
def test_dilated_gradients_in_bfloat16_match_float32(dilation, groups):
    torch.manual_seed(0)
    exact = nn.Conv2d(32, 32, 3, padding=dilation, dilation=dilation, groups=groups)
    fast, (image, target) = copy.deepcopy(exact), torch.randn(2, 4, 32, 48, 48)
    (exact(image) * target).sum().backward()
    with placed_for_training(fast, torch.device("cpu")), torch.autocast("cpu", torch.bfloat16):
        output = fast(image.contiguous(memory_format=torch.channels_last))
    (output.float() * target).sum().backward()
    assert (fast.weight.grad - exact.weight.grad).norm() < 0.02 * exact.weight.grad.norm()


@pytest.mark.hardware
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
def test_training_on_cuda_learns(trainer, tmp_path):
    longer = replace(trainer, effort=EFFORT.model_copy(update={"steps": 300}))
    network, curve = longer.train(config(transfer="finetune"), tmp_path / "model.pt")
    assert next(network.parameters()).is_cuda and curve[-1].pool_ap > 0.8
