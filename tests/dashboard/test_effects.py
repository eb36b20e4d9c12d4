import numpy as np
import pytest

from harness.dashboard.effects import effects
from tests.dashboard import made_up


def test_effects_recover_what_the_figures_were_made_from():
    trials = [made_up.trial(number) for number in range(150)]
    # As in a real search, the choices are not independent: large embeddings come refined.
    trials = [
        t
        for t in trials
        if t.params["refinement"] or t.params["embedding"] == 16 or t.number % 4 == 0
    ]
    rows = {(row["key"], row["value"]): row for row in effects(trials, "ap")["densemae"]}
    factors = {("embedding", "64"): 5, ("head", "trt"): 0.6, ("refinement", "true"): 1.5}
    for choice, factor in factors.items():
        assert np.exp(rows[choice]["logCost"][0]) == pytest.approx(factor, rel=0.07)
    gain, margin = rows["refinement", "true"]["gain"]
    assert abs(gain - made_up.REFINEMENT_GAIN) < margin < 0.01
    gain, margin = rows["head", "trt"]["gain"]
    assert abs(gain) < margin


def test_a_range_is_shown_in_thirds():
    trials = [made_up.trial(n).model_copy(update={"params": {"rate": n / 100}}) for n in range(15)]
    assert [row["trials"] for row in effects(trials, "ap")["densemae"]] == [5, 5]
