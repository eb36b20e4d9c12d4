"""From the options that commands share to a smoke task."""

from collections.abc import Mapping
from pathlib import Path

import torch

from harness.data.simulator.smoke import demo_tiles
from harness.data.tile_set import open_tile_set
from harness.errors import InputError
from harness.progress import Progress
from harness.tasks.options import TaskOptions
from harness.tasks.smoke.config import SmokeEffort
from harness.tasks.smoke.facts import FACTS
from harness.tasks.smoke.task import SmokeTask

QUICK_EFFORT = SmokeEffort(
    steps=400, pretrain_steps=150, batch_pixels=16 * 64**2, teacher="resnet18", teacher_shrink=2
)
CPU_EFFORT = QUICK_EFFORT.model_copy(update={"steps": 800, "pretrain_steps": 300})
GPU_EFFORT = SmokeEffort(
    steps=5000, pretrain_steps=2000, batch_pixels=16 * 256**2, teacher="resnet50", teacher_shrink=1
)


def open_task(
    data: Path | str | None,
    options: TaskOptions,
    progress: Progress,
    *,
    quick: bool = False,
    sources: Mapping[str, str] | None = None,
    effort: SmokeEffort | None = None,
) -> SmokeTask:
    if options.label_share < 1:
        raise InputError("Smoke is learnt without masks. Leave out --label-share.")
    usual = QUICK_EFFORT if quick else GPU_EFFORT if torch.cuda.is_available() else CPU_EFFORT
    effort, reading = options.effort(effort or usual), options.get_data_options(FACTS.tile)
    tiles = open_tile_set(demo_tiles(progress) if data is None else data, reading, progress)
    return SmokeTask(tiles, effort, options.batch)
