"""Time exact AP beside scikit-learn and torchmetrics, or score a test split of the paper's size.

python benchmarks/metrics.py speed
python benchmarks/metrics.py memory
"""

import argparse
import resource
import time
from dataclasses import dataclass

import numpy as np

from harness.locations import cache_dir
from harness.metrics import average_precision
from harness.tasks.fire.scoring import score_maps

FIRE_SHARE = 0.0002
TILE_PIXELS, SCENE_PIXELS = 224, 2000


def made_up_labels(seed: int, shape: tuple[int, ...]) -> np.ndarray:
    labels = np.zeros(shape, np.uint8)
    places = np.random.default_rng(seed).integers(labels.size, size=int(FIRE_SHARE * labels.size))
    labels.flat[places] = 1
    return labels


def made_up_scores(seed: int, labels: np.ndarray) -> np.ndarray:
    noise = np.random.default_rng([seed, 1]).standard_normal(labels.shape, np.float32)
    return noise + np.float32(4) * labels


def speed(pixels: int) -> None:
    import torch
    from sklearn.metrics import average_precision_score
    from torchmetrics.functional.classification import binary_average_precision

    labels = made_up_labels(0, (pixels // TILE_PIXELS**2, TILE_PIXELS, TILE_PIXELS))
    # Probabilities, so that torchmetrics applies no sigmoid of its own.
    scores = torch.as_tensor(made_up_scores(0, labels)).sigmoid().numpy()
    contenders = {
        "fireharness": lambda: average_precision(scores, labels),
        "scikit-learn": lambda: average_precision_score(labels.ravel(), scores.ravel()),
        "torchmetrics": lambda: binary_average_precision(
            torch.as_tensor(scores), torch.as_tensor(labels), validate_args=False
        ),
    }
    times_s = {}
    for name, score in contenders.items():
        started = time.perf_counter()
        ap = float(score())
        times_s[name] = time.perf_counter() - started
        print(f"{name:13} AP {ap:.12f} in {times_s[name]:.2f} s")
    ours_s = times_s.pop("fireharness")
    print(f"{min(times_s.values()) / ours_s:.0f} times the faster peer on {labels.size:,} pixels")


@dataclass(frozen=True)
class MadeUpScene:
    seed: int

    def labels(self) -> np.ndarray:
        return made_up_labels(self.seed, (SCENE_PIXELS, SCENE_PIXELS))


def memory(pixels: int) -> None:
    """Through the code that scores a split: AP, Fire-F1 with its threshold, IoU and intervals."""
    cache_dir().mkdir(parents=True, exist_ok=True)
    scenes = [MadeUpScene(seed) for seed in range(pixels // SCENE_PIXELS**2)]
    started = time.perf_counter()
    scored = score_maps((made_up_scores(one.seed, one.labels()) for one in scenes), scenes)
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
    print(f"{len(scenes) * SCENE_PIXELS**2:,} pixels: {scored.values}")
    print(f"{time.perf_counter() - started:.0f} s, peak resident memory {peak_mb:.0f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["speed", "memory"])
    parser.add_argument("--pixels", type=int)
    options = parser.parse_args()
    if options.what == "speed":
        speed(options.pixels or 50_000_000)
    else:
        memory(options.pixels or 480_000_000)
