"""Flight code written from a model card alone, with none of the product's code."""

import itertools
import re

import numpy as np
import onnxruntime


def read_numbers(card, pattern):
    """Each # in `pattern` matches a number."""
    match = re.search(pattern.replace("#", r"(-?[\d.e+]*\d)"), card)
    return [float(text) for text in match.groups()]


def find_weighted_median(values, weights):
    total = 0
    for value, weight in sorted(zip(values, weights, strict=True)):
        total += weight
        if total >= sum(weights) / 2:
            return value
    raise AssertionError


def compute_card_statistics(card, values, is_kelvin=False):
    if "For every scene" in card or (is_kelvin and "For a calibrated scene" in card):
        centre, spread = read_numbers(card, r"\(centre, spread\) is \(#, #\)")
    elif "whole blocks of" in card:
        side = int(*read_numbers(card, "whole blocks of # x"))
        corners = np.ndindex(len(values) // side, values.shape[1] // side)
        blocks = [values[r * side :, c * side :][:side, :side] for r, c in corners]
        blocks = [block for block in blocks if not np.isnan(block).any()]
        textures = []
        for block in blocks:
            steps = sorted(np.abs(np.append(block[2:] - block[:-2], block[:, 2:] - block[:, :-2])))
            textures.append(np.mean(steps[: len(steps) * 3 // 4]))
        weights = np.minimum(
            textures, np.percentile(textures, *read_numbers(card, "the #th percentile"))
        )
        centre = find_weighted_median(list(map(np.median, blocks)), weights)
        spread = read_numbers(card, "spread is # times")[0] * find_weighted_median(
            textures, weights
        )
    else:
        low, centre, high = np.nanpercentile(values, [25, 50, 75])
        spread = high - low
    return centre, spread


def implement_card(bundle, stack, is_kelvin):
    """Return the logits. Every constant is read from its text."""
    card = (bundle / "README.md").read_text()

    values = stack[int(*read_numbers(card, "Read band # as")) - 1].astype(float)
    values[values == read_numbers(card, "infinite, #, or")] = np.nan
    if "Multiply the values" in card:
        scale, offset = read_numbers(card, "Multiply the values by # and add #")
        values = values * scale + offset
    if is_kelvin:
        first, second = read_numbers(card, r": # / \(exp\(# / T\) - 1\)")
        values = first / (np.exp(second / values) - 1)
    centre, spread = compute_card_statistics(card, values, is_kelvin)
    (limit,) = read_numbers(card, "Clip to ±#")
    values = ((values - centre) / spread).clip(-limit, limit).astype(np.float16)
    tile, overlap = map(int, read_numbers(card, "Cut tiles of # pixels that overlap by #"))
    values = np.pad(values, [(0, max(0, tile - n)) for n in values.shape], constant_values=np.nan)
    session, logits = onnxruntime.InferenceSession(bundle / "model.onnx"), np.empty(values.shape)

    def list_starts(length):
        starts = [*range(0, length - tile, tile - overlap), length - tile]
        return zip(
            starts,
            [0, *((a + tile + b) // 2 for a, b in itertools.pairwise(starts))],
            strict=True,
        )

    for top, first_row in list_starts(len(values)):
        for left, first_column in list_starts(values.shape[1]):
            square = values[top : top + tile, left : left + tile].astype(np.float32)
            valid = np.argwhere(~np.isnan(square.T))[:, ::-1]
            for pixel in np.argwhere(np.isnan(square)):
                nearest = valid[((valid - pixel) ** 2).sum(axis=1).argmin()]
                square[tuple(pixel)] = square[tuple(nearest)] if "nearest valid" in card else 0
            output = session.run(None, {"image": np.stack([square[None]] * 2)})[0][0, 0]
            owned = output[first_row - top :, first_column - left :]
            logits[first_row : top + tile, first_column : left + tile] = owned
    return np.where(np.isnan(values), np.nan, logits)[: stack.shape[1], : stack.shape[2]]
