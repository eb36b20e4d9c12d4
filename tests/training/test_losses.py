"""Each expected value is worked by hand from the paper's definition."""

from math import log, sqrt

import pytest
import torch

from harness.training import losses


def plane(*rows):
    return torch.tensor(rows)[None, None]


LOGITS = plane([0.0, log(3)], [-log(3), 50.0])
FIRE = plane([True, True], [False, False])
WHERE = plane([True, True], [True, False])


def test_masked_bce():
    expected = -(log(0.5) + log(0.75) + log(0.75)) / 3
    assert losses.masked_bce(LOGITS, FIRE, WHERE).item() == pytest.approx(expected)


def test_dice():
    expected = 1 - (2 * 1.25 + 1) / (1.5 + 2 + 1)
    assert losses.dice_loss(LOGITS, FIRE, WHERE).item() == pytest.approx(expected)


def test_deep_supervision_keeps_a_one_pixel_fire():
    logits, fire = torch.full((1, 1, 4, 4), -log(3)), torch.zeros(1, 1, 4, 4, dtype=torch.bool)
    logits[..., 1, 1], fire[..., 1, 1] = 0, True
    at_half, at_quarter = -(log(0.5) + 3 * log(0.75)) / 4, -log(0.5)
    found = losses.deep_supervision_loss(logits, fire, torch.ones_like(fire))
    assert found.item() == pytest.approx((at_half + at_quarter) / 2)


def test_reconstruction_is_l1_on_chosen_pixels_at_half_resolution():
    image = plane([1.0, 3, 0, 0, 9, 9], [5, 7, 2, 2, 9, 9])
    where = plane([True] * 4 + [False] * 2, [True] * 4 + [False] * 2)
    found = losses.reconstruction_loss(plane([1.0, 3, 0]), image, where)
    assert found.item() == pytest.approx((abs(1 - 4) + abs(3 - 1)) / 2)


def test_cosine():
    student = torch.tensor([[1.0, 0], [0, 2], [1, 0]]).T.reshape(1, 2, 1, 3)
    teacher = torch.tensor([[5.0, 5], [0, -1], [0, 1]]).T.reshape(1, 2, 1, 3)
    where = plane([True] * 4 + [False] * 2, [True] * 4 + [False] * 2)
    found = losses.cosine_loss(student, teacher, where)
    assert found.item() == pytest.approx((1 - 1 / sqrt(2) + 2) / 2)


@pytest.mark.parametrize(
    ("loss", "side", "channels"),
    [
        (losses.masked_bce, 8, 1),
        (losses.dice_loss, 8, 1),
        (losses.deep_supervision_loss, 8, 1),
        (losses.reconstruction_loss, 4, 1),
        (losses.cosine_loss, 4, 3),
    ],
)
def test_no_data_gives_no_gradient(loss, side, channels):
    torch.manual_seed(0)
    output = torch.randn(2, channels, side, side, requires_grad=True)
    target = torch.rand(2, 1, 8, 8) < 0.3 if side == 8 else torch.randn(2, 1, 8, 8)
    if loss is losses.cosine_loss:
        target = torch.randn_like(output)
    where = torch.ones(2, 1, 8, 8, dtype=torch.bool)
    where[..., :2] = False
    loss(output, target, where).backward()
    assert not output.grad[..., : side // 4].any() and output.grad.any()
    assert loss(output, target, where & False).item() == 0
