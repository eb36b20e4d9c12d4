"""Training tiles per second, beside a plain PyTorch loop over the same model and tiles.

python benchmarks/training_rate.py DATA
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional

from harness import open_dataset
from harness.data.dataset import Dataset
from harness.models.build import build_network
from harness.tasks.fire.config import FireConfig, parse_config
from harness.tasks.fire.trainer import FireTrainer
from harness.training.batch import Batch
from harness.training.config import Effort
from harness.training.hardware import describe_training_device, training_device
from harness.training.segmentation import biased_sampler

# Parameters, tiles in a batch, steps.
CASES = {
    "paper's model": ({"crop": 224}, 8, 12),
    "small U-Net": ({"family": "unet", "crop": 224}, 8, 100),
    "small U-Net, crops": ({"family": "unet", "crop": 32}, 32, 600),
}


def median_step_s(train: Callable[[Callable[[float], None]], object]) -> float:
    times = []
    train(lambda _: times.append(time.perf_counter()))
    return statistics.median(np.diff(times))


def compare(dataset: Dataset, config: FireConfig, batch: int, steps: int) -> str:
    crop, device = config.recipe.crop, training_device()
    sampler = biased_sampler(
        dataset.labelled("train"), config.recipe, crop=crop, batch=batch, seed=0
    )
    # The plain loop's tiles are ready in memory: it pays nothing for loading.
    ready = [Batch.of(sampler[step], device) for step in range(steps)]

    def ours(on_step: Callable[[float], None]) -> None:
        effort = Effort(steps=steps, pretrain_steps=1, batch_pixels=batch * crop**2)
        with tempfile.TemporaryDirectory() as folder:
            FireTrainer(dataset, effort, 0, on_step).train(config, Path(folder, "checkpoint.pt"))

    def plain(on_step: Callable[[float], None]) -> None:
        network = build_network(config.network, 1, 0).to(device)
        optimiser = torch.optim.AdamW(network.parameters())
        for one in ready:
            logits = network(one.image.clone(memory_format=torch.contiguous_format))
            loss = functional.binary_cross_entropy_with_logits(
                logits, one.fire.float(), one.judged.float()
            )
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            on_step(loss.item())

    def loading(on_step: Callable[[float], None]) -> None:
        for step in range(steps):
            Batch.of(sampler[step], device)
            on_step(0)

    ours_s, plain_s, loading_s = map(median_step_s, (ours, plain, loading))
    return (
        f"{batch} x {crop}²: {batch / ours_s:.1f} tiles/s, plain {batch / plain_s:.1f}, "
        f"ratio {plain_s / ours_s:.2f}; loading is {loading_s / ours_s:.1%} of a step"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    dataset = open_dataset(parser.parse_args().data)
    print(f"On {describe_training_device()}")
    for name, (params, batch, steps) in CASES.items():
        print(f"{name}, {compare(dataset, parse_config(params, name, {}), batch, steps)}")
