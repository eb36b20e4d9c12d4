"""The metrics as their definitions read, one pixel at a time, and maps to try them on."""

import itertools

import numpy as np


def random_maps(seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(1, 4), rng.integers(1, 14), rng.integers(1, 14)
    labels = rng.random(shape) < rng.uniform(0.05, 0.4)
    valid = rng.random(shape) < rng.choice([0.7, 1.0])
    labels.flat[0] = valid.flat[0] = True
    scores = rng.normal(labels * rng.uniform(0, 3), 1).round(rng.integers(0, 4))
    return scores.astype(np.float32), labels, valid


def groups(pixels):
    left = {tuple(place) for place in np.argwhere(pixels)}
    while left:
        group, edge = set(), {left.pop()}
        while edge:
            group |= edge
            steps = itertools.product(edge, (-1, 0, 1), (-1, 0, 1))
            edge = left & {
                (n, row + down, column + over) for (n, row, column), down, over in steps
            }
            left -= edge
        yield group


def fire_f1(scores, labels, threshold, valid):
    fire, alarm = labels & valid, (scores >= threshold) & valid
    found = [any(alarm[place] for place in group) for group in groups(fire)]
    true = [any(fire[place] for place in group) for group in groups(alarm)]
    if not any(found):
        return 0
    return 2 / (1 / np.mean(found) + 1 / np.mean(true))
