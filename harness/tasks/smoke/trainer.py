"""Training the teacher, making its maps, and training students. None of it can reach a mask."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from harness.data.stacks import is_intact_array, stacked_file
from harness.data.tile_set import TileSplit
from harness.models.build import build_network
from harness.models.classifier import Classifier, fused_cam
from harness.models.wise import shrunken
from harness.scores import CurvePoint
from harness.tasks.smoke.config import SmokeConfig, SmokeEffort
from harness.training.hardware import classify_out_of_memory, training_device
from harness.training.loop import OnStep, Schedule, fit, has_checkpoint
from harness.training.sharing import shared_file, shared_name
from harness.training.weak import TileClassification, Tiles, TileSampler, WeakLocalisation

CLASSIFIER_RATE, CLASSIFIER_DECAY, CLASSIFIER_BATCH = 1e-3, 0.05, 16
MAP_SHRINK = 4
# A fused map is smoke from this share of its peak, and its logit rises at this slope.
CAM_EDGE, CAM_SLOPE = 0.3, 12


def cam_logits(cam: Tensor) -> Tensor:
    return CAM_SLOPE * (cam - CAM_EDGE)


@dataclass(frozen=True)
class SmokeTrainer:
    training: TileSplit
    validation: TileSplit
    effort: SmokeEffort
    on_step: OnStep

    def student(
        self,
        config: SmokeConfig,
        checkpoint: Path,
        seed: int,
        rungs: tuple[float, ...] = (1.0,),
        rung: int = 0,
    ) -> tuple[nn.Module, list[CurvePoint]]:
        recipe, shrink = config.recipe, config.network.shrink
        tiles = _tiles(self.training, shrink)
        if recipe.map_weight:
            tiles = tiles._replace(maps=self.teacher_maps(recipe.teacher or self.effort.teacher))
        network = build_network(config.network, tiles.pixels.shape[1], seed)
        schedule = Schedule.in_rungs(recipe, self.effort.steps, rungs)
        curve = fit(
            WeakLocalisation(network, _tiles(self.validation, shrink), recipe.map_weight),
            TileSampler(tiles, self.effort.tiles_per_step(tiles.pixels.shape[-1]), seed),
            schedule,
            checkpoint,
            until_step=schedule.cycle_ends[rung],
            seed=seed,
            on_step=self.on_step,
        )
        return network, curve

    def classifier(self, name: str, seed: int = 0) -> Classifier:
        """Fine-tuned on the tile labels, once. It takes tiles shrunk by the effort's factor."""
        shrink, steps = self.effort.teacher_shrink, self.effort.pretrain_steps
        tiles = _tiles(self.training, shrink)
        with shared_file(shared_name("classifiers", self._key(name, seed))) as checkpoint:
            torch.manual_seed(seed)
            network = Classifier(
                name, tiles.pixels.shape[1], pretrained=not has_checkpoint(checkpoint)
            )
            fit(
                TileClassification(network, _tiles(self.validation, shrink)),
                TileSampler(tiles, CLASSIFIER_BATCH, seed),
                Schedule(CLASSIFIER_RATE, CLASSIFIER_DECAY, (steps,)),
                checkpoint,
                until_step=steps,
                seed=seed,
                on_step=self.on_step,
            )
        return network

    def maps_file(self, teacher: str) -> Path:
        return shared_name("teacher-maps", [self._key(teacher, 0), CAM_EDGE, CAM_SLOPE], ".npy")

    def teacher_maps(self, teacher: str) -> NDArray[np.float16]:
        """One for each training tile, made once. A tile without smoke gets an empty one."""
        with shared_file(self.maps_file(teacher)) as path:
            if not is_intact_array(path):
                self._write_maps(path, self.classifier(teacher))
        return np.asarray(np.load(path, mmap_mode="r"))

    @classify_out_of_memory()
    def _write_maps(self, path: Path, teacher: Classifier) -> None:
        pixels, labels, _ = _tiles(self.training, self.effort.teacher_shrink)
        side = self.training.pixels().shape[-1] // MAP_SHRINK
        with stacked_file(path, np.float16, (len(labels), 1, side, side)) as append:
            for start in range(0, len(labels), CLASSIFIER_BATCH):
                has_smoke = labels[start : start + CLASSIFIER_BATCH]
                maps = np.zeros((len(has_smoke), 1, side, side))
                if has_smoke.any():
                    smoky = torch.tensor(pixels[start + np.flatnonzero(has_smoke)])
                    _, cam = fused_cam(teacher, smoky.to(training_device()).float(), side)
                    maps[has_smoke] = cam_logits(cam).sigmoid().cpu()
                append(maps)

    def _key(self, name: str, seed: int) -> list[object]:
        effort = self.effort
        return [name, seed, self.training.digest, effort.pretrain_steps, effort.teacher_shrink]


def _tiles(split: TileSplit, shrink: int) -> Tiles:
    """Shrunk once, since reading whole tiles would take longer than a small student's step."""
    pixels = split.pixels()
    if shrink > 1:
        with shared_file(split.file.with_suffix(f".{shrink}.npy")) as path:
            if not is_intact_array(path):
                shape = (*pixels.shape[:2], *(side // shrink for side in pixels.shape[2:]))
                with stacked_file(path, np.float16, shape) as append:
                    for tile in pixels:
                        append(shrunken(torch.tensor(tile).float(), shrink).numpy())
        pixels = np.asarray(np.load(path, mmap_mode="r"))
    return Tiles.without_maps(pixels, split.labels)
