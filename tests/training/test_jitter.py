import torch

from harness.training.batch import Batch
from harness.training.jitter import jittered


def test_labels_move_with_the_image_and_no_data_stays_out():
    torch.manual_seed(0)
    fire, has_data = torch.zeros(32, 1, 48, 48, dtype=torch.bool), torch.ones(32, 1, 48, 48) > 0
    fire[..., 20:28, 16:22], has_data[..., 40:] = True, False
    batch = Batch((1.0 + fire) * has_data, has_data, fire, has_data)
    moved = jittered(batch, gain=1, zoom=1.5)
    assert torch.equal(moved.fire, moved.image > 1.5) and moved.image[moved.judged].min() > 0.98
    areas = moved.fire.sum((1, 2, 3)) / 48
    assert 1 / 1.6**2 < areas.min() < 0.7 and 1.4 < areas.max() < 1.6**2

    gains = jittered(batch, gain=3, zoom=1).image[:, 0, 0, 0]
    assert 1 / 3 <= gains.min() < 0.6 and 2 < gains.max() <= 3
