import numpy as np

from harness import open_dataset
from harness.tasks.fire.parity import choose_parity_tiles
from tests.samples import SIDE, scene, write_scenes


def test_parity_takes_the_hottest_tile_and_enough_fire(tmp_path):
    write_scenes(tmp_path, 40)
    glint = scene(33)[0]
    glint[9, 9] = 30_000
    np.save(tmp_path / "images/s33.npy", glint)
    np.save(tmp_path / "masks/s33.npy", np.zeros((SIDE, SIDE)))
    scenes = open_dataset(tmp_path).scenes
    tiles = choose_parity_tiles(scenes, tile=SIDE, batch=4)
    assert tiles.inputs.max() == max(one.pixels().max() for one in scenes) > 1000
    assert (tiles.labels == 1).sum() >= 200 and len(tiles.inputs) == 20

    few = choose_parity_tiles(scenes[:3], tile=48, batch=4)
    assert (few.labels == 1).sum() == sum(one.counts.fire_pixels for one in scenes[:3])
