from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from harness import Progress, TaskOptions, reproduce
from harness.experiments.densemae import claims, paper
from harness.experiments.densemae.tables import PUBLISHED, Reproduction
from harness.experiments.records import read_stored
from tests.conftest import ROOT


class StopsAfterTwoModels(Progress):
    def say(self, text):
        if text.startswith("2 of"):
            raise KeyboardInterrupt


def test_reproduce_resumes_and_writes_every_table(scenes, tmp_path, command, monkeypatch):
    monkeypatch.setattr(paper, "TABLE_3", paper.TABLE_3[5:7])
    monkeypatch.setattr(paper, "TABLE_5", paper.TABLE_5[::8])
    options, out = TaskOptions(tile=32, batch=8, steps=1, pretrain_steps=1), tmp_path / "out"
    with pytest.raises(KeyboardInterrupt):
        reproduce(scenes, folds=2, out=out, options=options, progress=StopsAfterTwoModels())
    finished = {path: path.read_bytes() for path in out.glob("models/*/result.json")}
    brief = "--tile", 32, "--steps", 1, "--pretrain-steps", 1, "--folds", 2
    printed = command("reproduce", "--data", scenes, "--out", out, *brief).stdout
    assert "Pretraining beats a random start" in printed
    assert len(finished) == 2 and all(path.read_bytes() == old for path, old in finished.items())

    result = read_stored(out / "result.json", Reproduction)
    table = pd.read_csv(out / "table-5.csv")
    assert table[PUBLISHED.format("ms")].tolist() == [94.25, 141.0]
    measured = [result.measurements[name].latency_ms for name in table.model]
    assert table.ms.tolist() == pytest.approx(measured, abs=0.051)
    assert [len(pd.read_csv(out / f"table-{number}.csv")) for number in (3, 4)] == [2, 9]
    pixels = {fold.trained.curve[-1].pixels for a in result.arms.values() for fold in a.folds}
    assert len(pixels) == 1 and (out / "figure-3.png").stat().st_size


@pytest.mark.parametrize(
    ("gain", "verdict"), [(0.1, "held"), (-0.1, "did not hold"), (0.001, "within noise")]
)
def test_verdicts_agree_with_a_paired_t_test(gain, verdict):
    def arm(aps):
        values = ({"ap": ap, "fire_f1": ap} for ap in aps)
        return SimpleNamespace(
            folds=[SimpleNamespace(test=SimpleNamespace(values=v)) for v in values]
        )

    control = np.linspace(0.4, 0.8, 5)
    ours = control + gain + np.array([0.01, -0.02, 0, 0.02, -0.01])
    arms = {row.name: arm(control) for claim in claims.CLAIMS for row in claim[1:3]}
    found = claims.judge(arms | {paper.FINE_TUNED.name: arm(ours)})[0]
    interval = found.difference - found.margin, found.difference + found.margin
    assert interval == pytest.approx(stats.ttest_rel(ours, control).confidence_interval())
    assert found.verdict == verdict


def test_the_committed_reproduction_still_opens():
    result = read_stored(ROOT / "results/reference/reproduce/result.json", Reproduction)
    assert result.simulated and claims.judge(result.arms) == result.verdicts
