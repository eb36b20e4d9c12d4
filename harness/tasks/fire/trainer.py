"""Training one fire model, with the pretrained encoders and the teacher that models share."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import nn

from harness.data.crops import CropSampler
from harness.data.dataset import Dataset
from harness.models.build import build_network
from harness.models.config import DenseMaeConfig, UnetConfig, UnetPlusPlusConfig
from harness.scores import CurvePoint
from harness.tasks.fire.config import FireConfig
from harness.training.config import Effort, Pretraining, Recipe
from harness.training.hardware import classify_out_of_memory
from harness.training.loop import OnStep, Schedule, fit, has_checkpoint
from harness.training.segmentation import Segmentation, biased_sampler, fixed_pool
from harness.training.sharing import shared_file, shared_name

BANDS = 1
PRETRAINING_RATE = 2e-3
PRETRAINING_DECAY = 0.05
TEACHER = FireConfig(UnetConfig(channels=32, levels=2, blocks=2), Recipe(), Pretraining())


@dataclass(frozen=True)
class Pretrained:
    encoder: nn.Module
    curve: list[CurvePoint]
    checkpoint: Path


@dataclass(frozen=True)
class FireTrainer:
    dataset: Dataset
    effort: Effort
    seed: int
    on_step: OnStep

    @classify_out_of_memory()
    def train(
        self,
        config: FireConfig,
        checkpoint: Path,
        rungs: tuple[float, ...] = (1.0,),
        rung: int = 0,
    ) -> tuple[nn.Module, list[CurvePoint]]:
        recipe, crop = config.recipe, self._crop(config)
        network = build_network(config.network, BANDS, self.seed)
        if recipe.transfer != "random" and not has_checkpoint(checkpoint):
            weights = self.pretrain(config).encoder.state_dict()
            network.get_submodule("encoder").load_state_dict(weights)
        objective = Segmentation(
            network,
            recipe,
            fixed_pool(self.dataset.labelled("val"), crop),
            deep_supervision=isinstance(config.network, UnetPlusPlusConfig)
            and config.network.deep_supervision,
            teacher=self._teacher() if recipe.teacher_weight else None,
        )
        scenes = self.dataset.labelled("train")
        schedule = Schedule.in_rungs(recipe, self.effort.steps, rungs)
        curve = fit(
            objective,
            biased_sampler(
                scenes, recipe, crop=crop, batch=self.effort.batch(crop), seed=self.seed
            ),
            schedule,
            checkpoint,
            until_step=schedule.cycle_ends[rung],
            seed=self.seed,
            on_step=self.on_step,
        )
        return network, curve

    @classify_out_of_memory()
    def pretrain(self, config: FireConfig) -> Pretrained:
        """Validation only chooses the checkpoint; it gives no gradient, and test is not read."""
        # scikit-learn takes a second to import.
        from harness.training.pretraining import MaskedAutoencoding
        from harness.training.probe import Probe

        assert isinstance(config.network, DenseMaeConfig)
        encoder, crop = config.network.encoder, self._crop(config)
        batch, steps = self.effort.batch(crop), self.effort.pretrain_steps
        probe = Probe(self.dataset.labelled("train"), self.dataset.labelled("val"), crop)
        torch.manual_seed(self.seed)
        objective = MaskedAutoencoding(encoder, config.pretraining, BANDS, probe)
        scenes = self.dataset.for_pretraining()
        key = [encoder.model_dump(), config.pretraining_identity, crop, batch, steps]
        with self._shared_checkpoint("pretrained", key) as checkpoint:
            curve = fit(
                objective,
                CropSampler(scenes, {"any": 1}, crop=crop, batch=batch, seed=self.seed),
                Schedule(PRETRAINING_RATE, PRETRAINING_DECAY, (steps,)),
                checkpoint,
                until_step=steps,
                seed=self.seed,
                on_step=self.on_step,
            )
        return Pretrained(objective.best_encoder, curve, checkpoint)

    def _teacher(self) -> nn.Module:
        key = [TEACHER.identity, self.effort.steps, self.effort.batch_pixels]
        with self._shared_checkpoint("teachers", key) as checkpoint:
            return self.train(TEACHER, checkpoint)[0]

    def _shared_checkpoint(self, kind: str, key: object) -> AbstractContextManager[Path]:
        seen = [(s.digest, s.split, s.labelled) for s in self.dataset.scenes if s.split != "test"]
        return shared_file(shared_name(kind, [key, seen, self.seed]))

    def _crop(self, config: FireConfig) -> int:
        return config.crop(self.effort, self.dataset.preprocessing.tile)
