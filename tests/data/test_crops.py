import numpy as np

from harness import open_dataset
from harness.data.crops import CropSampler
from harness.data.masks import FIRE, IGNORED


def sampler(scenes, shares, crop=32, **options):
    return CropSampler(
        open_dataset(scenes).labelled("train"), shares, crop=crop, batch=16, seed=0, **options
    )


def test_fire_crops_hold_fire_that_turns_with_the_image(scenes):
    pixels, _, labels = sampler(scenes, {"fire": 1})[0]
    fire = labels == FIRE
    assert fire.any(axis=(1, 2, 3)).all()
    assert pixels[fire].min() > 0.25
    # Every fire of these scenes lies along a row.
    along_rows = (fire[..., 1:] & fire[..., :-1]).any(axis=(1, 2, 3))
    assert along_rows.sum() == 8


def test_a_batch_depends_on_its_step_alone(scenes):
    one, other = (sampler(scenes, {"fire": 0.5, "any": 0.5}) for _ in range(2))
    assert not np.array_equal(one[0].pixels, one[7].pixels)
    assert np.array_equal(one[7].pixels, other[7].pixels)


def test_a_crop_larger_than_its_scene_is_filled_with_no_data(scenes):
    pixels, has_data, labels = sampler(scenes, {"any": 1}, crop=96)[0]
    assert np.array_equal(~has_data, labels == IGNORED) and np.isfinite(pixels).all()
    assert (labels != IGNORED).sum() == 16 * 80 * 80


def test_large_fires_are_the_brightest_pixels_of_their_crops(scenes):
    plain, planted = (sampler(scenes, {"any": 1}, large_fire_share=share)[0] for share in (0, 1))
    areas = (planted.labels == FIRE).sum(axis=(1, 2, 3))
    assert areas.max() > 200 and np.median(areas) > 10 * np.median(
        (plain.labels == FIRE).sum(axis=(1, 2, 3))
    )
    for pixels, labels in zip(planted.pixels, planted.labels, strict=True):
        assert (labels[pixels == pixels.max()] == FIRE).all()
