"""From the options that commands share to a fire task."""

from collections.abc import Mapping
from pathlib import Path

import torch

from harness.data.dataset import open_dataset
from harness.data.simulator.synth import demo_scenes
from harness.progress import Progress
from harness.tasks.fire.facts import FACTS
from harness.tasks.fire.task import FireTask
from harness.tasks.options import TaskOptions
from harness.training.config import Effort

QUICK_EFFORT = Effort(steps=1000, pretrain_steps=200, batch_pixels=32 * 32**2)
CPU_EFFORT = Effort(steps=5000, pretrain_steps=2000, batch_pixels=32 * 32**2)
GPU_EFFORT = Effort(steps=10_000, pretrain_steps=10_000, batch_pixels=8 * FACTS.tile**2)


def open_task(
    data: Path | str | None,
    options: TaskOptions,
    progress: Progress,
    *,
    quick: bool = False,
    sources: Mapping[str, str] | None = None,
    effort: Effort | None = None,
) -> FireTask:
    usual = QUICK_EFFORT if quick else GPU_EFFORT if torch.cuda.is_available() else CPU_EFFORT
    effort, reading = options.effort(effort or usual), options.get_data_options(FACTS.tile)
    dataset = open_dataset(demo_scenes(progress) if data is None else data, reading, progress)
    dataset = dataset.with_label_share(options.label_share)
    dataset.require_fire()
    return FireTask(dataset, effort, options.batch, sources or {})
