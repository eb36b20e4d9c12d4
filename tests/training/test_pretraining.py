from dataclasses import replace

import pytest
import torch

from harness.models.config import EncoderConfig
from harness.training import pretraining
from harness.training.batch import Batch
from harness.training.config import Pretraining
from harness.training.pretraining import MaskedAutoencoding, block_mask

ENCODER = EncoderConfig(embedding=8, width=0.125, depth=1)


@pytest.fixture
def batch():
    torch.manual_seed(0)
    everywhere = torch.ones(2, 1, 32, 32, dtype=torch.bool)
    return Batch(torch.randn(2, 1, 32, 32), everywhere, ~everywhere, everywhere)


@pytest.fixture
def hidden(batch, monkeypatch):
    mask = block_mask(batch.image, 0.6, 4)
    monkeypatch.setattr(pretraining, "block_mask", lambda *_: mask)
    return mask


def objective(probe=None, **settings):
    torch.manual_seed(0)
    return MaskedAutoencoding(ENCODER, Pretraining(**settings), 1, probe)


@pytest.mark.parametrize(("ratio", "block"), [(0.5, 1), (0.75, 4), (0.25, 16)])
def test_masks_hide_that_share_in_whole_blocks(batch, ratio, block):
    mask = block_mask(batch.image, ratio, block).float()
    assert mask.mean(dim=(1, 2, 3)).tolist() == [ratio, ratio]
    assert torch.nn.functional.avg_pool2d(mask, block).unique().tolist() == [0, 1]


@pytest.mark.parametrize("method", ["mae", "hybrid"])
def test_hidden_pixels_cannot_reach_the_encoder(batch, hidden, method):
    model, embeddings = objective(pretraining=method), []
    model.encoder.register_forward_hook(lambda _, __, output: embeddings.append(output[1]))
    for changed in (hidden & False, hidden, ~hidden):
        model(replace(batch, image=batch.image + 100 * changed))
    assert torch.equal(embeddings[0], embeddings[1])
    assert not torch.equal(embeddings[0], embeddings[2])


def test_only_hidden_pixels_with_data_are_judged(batch, hidden):
    batch.has_data[..., :8] = False
    model, outputs = objective(), []
    model.decoder.register_forward_hook(lambda _, __, output: outputs.append(output))
    (gradient,) = torch.autograd.grad(model(batch), outputs)
    assert torch.equal(gradient != 0, (hidden & batch.has_data)[..., ::2, ::2])


@pytest.mark.parametrize("pixels", ["masked", "valid"])
def test_the_hybrid_adds_a_weighted_cosine_term(batch, hidden, pixels):
    hybrid = objective(pretraining="hybrid", ema_weight=0.5, ema_pixels=pixels)
    student, teacher = (hybrid.encoder(batch.image * seen)[1] for seen in (~hidden, 1))
    cosine = (student * teacher).sum(1) / student.norm(dim=1) / teacher.norm(dim=1)
    judged = cosine[hidden[:, 0, ::2, ::2]] if pixels == "masked" else cosine
    added = hybrid(batch) - objective()(batch)
    assert added.item() == pytest.approx(0.5 * (1 - judged.mean().item()), rel=1e-3)


def test_the_teacher_is_a_moving_average_with_no_gradient(batch):
    model = objective(pretraining="hybrid", ema_momentum=0.9)
    model(batch).backward()
    assert all(weight.grad is None for weight in model.teacher.parameters())
    slow, fast = (next(part.parameters()).data for part in (model.teacher, model.encoder))
    before = slow.clone()
    fast += 1
    model.after_step()
    torch.testing.assert_close(slow, before + 0.1)


def test_the_checkpoint_with_the_best_probe_ap_is_kept():
    probe_aps = iter([0.2, 0.6, 0.4])
    model = objective(lambda _: next(probe_aps))
    for step in range(3):
        next(model.encoder.parameters()).data.fill_(step)
        model.assess()
    assert (next(model.best_encoder.parameters()) == 1).all()
