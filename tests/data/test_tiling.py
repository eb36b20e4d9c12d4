import itertools

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from harness.data.tiling import fill_no_data, predict_scenes, spans


@given(st.integers(1, 3000), st.sampled_from([32, 64, 224]))
def test_every_pixel_has_one_owner_away_from_its_tiles_edge(length, tile):
    found = spans(length, tile)
    assert [i for span in found for i in range(length)[span.owned]] == list(range(length))
    for before, after in itertools.pairwise(found):
        assert before.covered.stop - before.owned.stop >= 8
        assert after.owned.start - after.covered.start >= 8


def test_tiles_overlap_by_16():
    assert [span.covered.start for span in spans(640, 224)] == [0, 208, 416]


@given(st.lists(st.tuples(st.integers(1, 90), st.integers(1, 90)), max_size=4), st.integers(1, 9))
def test_stitching_an_identity_model_gives_the_scenes_back(shapes, batch):
    rng = np.random.default_rng(0)
    scenes = [rng.normal(size=(1, *shape)).astype(np.float16) for shape in shapes]
    for scene in scenes[::2]:
        scene[:, :40, :40] = np.nan
    stitched = predict_scenes(scenes, lambda tiles: tiles[:, 0], 32, batch, "nearest")
    for (scene,), scores in zip(scenes, stitched, strict=True):
        assert np.array_equal(scores[~np.isnan(scene)], scene[~np.isnan(scene)])
        assert not np.isnan(scores).any()


@given(st.integers(0, 10_000), st.floats(0.01, 0.98))
def test_no_data_takes_the_nearest_valid_pixel_as_the_model_card_says(seed, missing_fraction):
    rng = np.random.default_rng(seed)
    tile = np.arange(2 * 11 * 13, dtype=np.float16).reshape(2, 11, 13)
    tile[:, rng.random((11, 13)) < missing_fraction] = np.nan
    valid, filled = np.argwhere(~np.isnan(tile[0])).tolist(), fill_no_data(tile, "nearest")
    for row, column in np.ndindex(11, 13) if valid else ():
        nearest = min(valid, key=lambda p: ((p[0] - row) ** 2 + (p[1] - column) ** 2, p[1], p[0]))
        assert np.array_equal(filled[:, row, column], tile[:, *nearest])
    assert np.isfinite(filled).all()
