"""Whether the paper's claims hold here, judged on differences paired by fold."""

import math
import statistics
from collections.abc import Mapping
from typing import Literal, NamedTuple

from pydantic import BaseModel
from scipy import stats

from harness.experiments.densemae import paper
from harness.experiments.densemae.paper import Row
from harness.experiments.records import CrossValidation

FEW_LABELS_SHARE = 0.1
# "Adds little" holds if the gain is surely under this.
LITTLE_AP = 0.02

_BASE = paper.FINE_TUNED.params
REFINED = Row("DenseMAE emb64, fine-tuned, refinement", _BASE | {"refinement": True}, {})
HYBRID = Row("DenseMAE emb64, hybrid, fine-tuned", _BASE | {"pretraining": "hybrid"}, {})
FEW_FINE_TUNED = Row("A tenth of the labels: fine-tuned", _BASE, {})
FEW_RANDOM_START = Row("A tenth of the labels: random start", paper.RANDOM_START.params, {})


class _Claim(NamedTuple):
    text: str
    arm: Row
    control: Row
    metric: str = "ap"
    says_little: bool = False


CLAIMS = [
    _Claim("Pretraining beats a random start", paper.FINE_TUNED, paper.RANDOM_START),
    _Claim("The same, with a tenth of the labels", FEW_FINE_TUNED, FEW_RANDOM_START),
    _Claim("Fine-tuning beats a frozen encoder", paper.FINE_TUNED, paper.FROZEN),
    _Claim("Refinement helps Fire-F1", REFINED, paper.FINE_TUNED, "fire_f1"),
    _Claim("Refinement helps AP", REFINED, paper.FINE_TUNED),
    _Claim("The hybrid adds little", HYBRID, paper.FINE_TUNED, says_little=True),
    _Claim("DenseMAE beats HR-U-Net++", paper.FINE_TUNED, paper.SUPERVISED),
]


class Verdict(BaseModel, frozen=True):
    claim: str
    metric: str
    difference: float
    # Half the width of a 95% t interval.
    margin: float
    verdict: Literal["held", "did not hold", "within noise"]


def judge(arms: Mapping[str, CrossValidation]) -> list[Verdict]:
    return [_judge(claim, arms[claim.arm.name], arms[claim.control.name]) for claim in CLAIMS]


def _judge(claim: _Claim, arm: CrossValidation, control: CrossValidation) -> Verdict:
    gains = [
        ours.test.values[claim.metric] - theirs.test.values[claim.metric]
        for ours, theirs in zip(arm.folds, control.folds, strict=True)
    ]
    gain = statistics.fmean(gains)
    margin = stats.t.ppf(0.975, len(gains) - 1) * statistics.stdev(gains) / math.sqrt(len(gains))
    support = LITTLE_AP - gain if claim.says_little else gain
    return Verdict(
        claim=claim.text,
        metric=claim.metric,
        difference=gain,
        margin=margin,
        verdict="held"
        if support > margin
        else "did not hold"
        if support < -margin
        else "within noise",
    )
