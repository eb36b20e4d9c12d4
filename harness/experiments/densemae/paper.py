"""The experiments of the DenseMAE paper, with the figures that it prints for them.

Those come from OroraTech's own data and a Xavier NX, and are never comparable with ours.
"""

from typing import Any, NamedTuple


class Row(NamedTuple):
    name: str
    params: dict[str, Any]
    published: dict[str, float]


def _densemae(embedding: int, head: str, refinement: bool, transfer: str) -> dict[str, Any]:
    return {"embedding": embedding, "head": head, "refinement": refinement, "transfer": transfer}


def _unetpp(depth: int) -> dict[str, Any]:
    return {"family": "unetpp", "depth": depth}


def _pretraining_row(size: int, ratio: float, block: int, weight: float | None, ap: float) -> Row:
    params = _densemae(size, "linear", False, "frozen") | {
        "mask_ratio": ratio,
        "mask_block": block,
    }
    name = f"D={size}, r={ratio:.2f}, b={block}"
    if weight is None:
        return Row(f"MAE, {name}", params, {"ap": ap})
    hybrid = {"pretraining": "hybrid", "ema_weight": weight, "ema_momentum": 0.996}
    return Row(f"Hybrid, {name}, λ={weight}, m=0.996", params | hybrid, {"ap": ap})


def _deployment_row(name: str, params: dict[str, Any], *figures: float) -> Row:
    return Row(name, params, dict(zip(("ms", "ap", "fire_f1", "mb"), figures, strict=True)))


TABLE_3 = [
    _pretraining_row(32, 0.60, 4, None, 0.1137),
    _pretraining_row(64, 0.75, 4, None, 0.1502),
    _pretraining_row(128, 0.60, 4, None, 0.1593),
    _pretraining_row(64, 0.60, 2, None, 0.1812),
    _pretraining_row(64, 0.60, 4, None, 0.1612),
    _pretraining_row(64, 0.60, 8, None, 0.1251),
    _pretraining_row(32, 0.60, 2, 0.02, 0.2655),
    _pretraining_row(64, 0.60, 2, 0.02, 0.2796),
    _pretraining_row(128, 0.60, 2, 0.02, 0.2869),
    _pretraining_row(32, 0.60, 4, 0.02, 0.255),
    _pretraining_row(32, 0.60, 4, 0.5, 0.1828),
]

# The paper does not name this table's head. Its 0.689 is Table 5's DW-Res without refinement.
SUPERVISED = Row("U-Net++ + HR refine, end-to-end", _unetpp(4), {"ap": 0.650, "sd": 0.006})
FINE_TUNED_32, FINE_TUNED, FROZEN, RANDOM_START = (
    Row(f"DenseMAE emb{size}, {name}", _densemae(size, "dwres", False, how), {"ap": ap, "sd": sd})
    for size, name, how, ap, sd in [
        (32, "fine-tuned", "finetune", 0.671, 0.005),
        (64, "fine-tuned", "finetune", 0.689, 0.004),
        (64, "frozen encoder", "frozen", 0.612, 0.006),
        (64, "random start", "random", 0.551, 0.008),
    ]
)
TABLE_4 = [SUPERVISED, FINE_TUNED_32, FINE_TUNED, FROZEN, RANDOM_START]

TABLE_5 = [
    _deployment_row("HR-U-Net++ depth 2", _unetpp(2), 94.25, 0.61, 0.68, 0.77),
    _deployment_row("HR-U-Net++ depth 3", _unetpp(3), 97.53, 0.635, 0.69, 1.62),
    _deployment_row("HR-U-Net++ depth 4", _unetpp(4), 104.34, 0.65, 0.73, 2.10),
    *(
        _deployment_row(f"emb{size} {name}", _densemae(size, head, refined, "finetune"), *figures)
        for size, name, head, refined, *figures in [
            (32, "TRT", "trt", False, 65.34, 0.640, 0.69, 0.52),
            (32, "DW-Res", "dwres", False, 90.56, 0.661, 0.701, 1.00),
            (32, "DW-Res + refinement", "dwres", True, 98.01, 0.677, 0.732, 1.10),
            (64, "TRT", "trt", False, 110.46, 0.677, 0.689, 0.55),
            (64, "DW-Res", "dwres", False, 133.46, 0.689, 0.711, 0.74),
            (64, "DW-Res + refinement", "dwres", True, 141.00, 0.699, 0.744, 0.91),
        ]
    ),
]
