"""Fire detection behind the task interface."""

import functools
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import ClassVar

from harness.data.dataset import Dataset
from harness.models.build import build_network
from harness.models.config import OwnFamilyConfig
from harness.models.export import export_onnx, with_distinct_weights
from harness.models.inference import OnnxModel
from harness.models.own import own_family
from harness.progress import Progress
from harness.scores import Scores
from harness.tasks.fire.baseline import score_baseline
from harness.tasks.fire.config import FireConfig, parse_config
from harness.tasks.fire.facts import METRICS
from harness.tasks.fire.robustness import CHECKS, run_check
from harness.tasks.fire.scenes import FireScenes
from harness.tasks.fire.scoring import score_model
from harness.tasks.fire.trainer import BANDS, FireTrainer
from harness.tasks.metadata import make_model_metadata
from harness.tasks.parity import ParityTiles
from harness.tasks.task import (
    CHECKPOINT_FILE,
    BaselineScores,
    CheckResult,
    DataInfo,
    Params,
    Trained,
    TrainingJob,
)
from harness.tasks.training import TIMED_STEPS, train_and_score
from harness.training.config import Effort
from harness.training.loop import OnStep, seconds_per_step


@dataclass(frozen=True)
class FireTask:
    dataset: Dataset
    effort: Effort
    batch: int
    # The text of the users' own families, by the 'file.py:name' that parameters give.
    sources: Mapping[str, str] = field(default_factory=dict)

    name: ClassVar[str] = "fire"
    metrics: ClassVar[Mapping[str, str]] = METRICS
    check_names: ClassVar[Sequence[str]] = tuple(CHECKS)

    @property
    def data(self) -> DataInfo:
        return FireScenes(self.dataset).data

    @property
    def input_shape(self) -> tuple[int, ...]:
        return self.batch, BANDS, self.dataset.preprocessing.tile, self.dataset.preprocessing.tile

    def cache_files(self) -> list[Path]:
        scenes = [scene for scene in self.dataset.scenes if scene.split != "test"]
        return [path for scene in scenes for path in scene.cache_files()]

    def config(self, params: Params, where: str = "parameters") -> FireConfig:
        config = parse_config(params, where, self.sources)
        if isinstance(config.network, OwnFamilyConfig):
            own_family(config.network)
        return config

    def identity(self, params: Params, where: str) -> str:
        return self.config(params, where).identity

    def export_untrained(self, params: Params, path: Path, opset: int) -> None:
        network = build_network(self.config(params).network, BANDS, seed=0)
        metadata = make_model_metadata(self.data)
        export_onnx(with_distinct_weights(network), path, self.input_shape, opset, metadata)

    def prepare(self, params: Params, progress: Progress) -> None:
        """Few candidates need a pretraining or a teacher, so the first that does makes it."""

    def estimate_training_s(self, params: Params) -> float:
        config = self.config(params)
        steps = self.effort.steps + self.effort.pretrain_steps * (
            config.recipe.transfer != "random"
        )
        recipe = config.recipe.model_copy(update={"transfer": "random", "teacher_weight": 0})
        brief = self.effort.model_copy(update={"steps": min(TIMED_STEPS, self.effort.steps + 1)})
        untaught = replace(config, recipe=recipe)
        with tempfile.TemporaryDirectory() as folder:
            return steps * seconds_per_step(
                lambda on_step: FireTrainer(self.dataset, brief, 0, on_step).train(
                    untaught, Path(folder, CHECKPOINT_FILE)
                )
            )

    def train(self, job: TrainingJob, on_step: OnStep) -> Trained:
        trainer = FireTrainer(self.dataset, self.effort, job.seed, on_step)
        config, checkpoint = self.config(job.params), job.folder / CHECKPOINT_FILE
        return train_and_score(
            job,
            self.input_shape,
            self.data,
            lambda: trainer.train(config, checkpoint, job.rungs, job.rung),
            lambda model: score_model(model, self.dataset.labelled("val"), self.input_shape),
        )

    def score(self, onnx: Path, split: str, val: Scores | None = None) -> Scores:
        return score_model(OnnxModel(onnx), self.dataset.labelled(split), self.input_shape, val)

    def score_baseline(self, metric: str | None = None) -> BaselineScores:
        val, test = self.dataset.labelled("val"), self.dataset.labelled("test")
        return score_baseline(val, test, metric or next(iter(METRICS)))

    def check_robustness(self, onnx: Path, val: Scores, name: str) -> CheckResult:
        return run_check(name, onnx, self.dataset.labelled("val"), val)

    @property
    def excluded_count(self) -> int:
        return self.dataset.excluded_count

    @functools.cached_property
    def parity_tiles(self) -> ParityTiles:
        return FireScenes(self.dataset).parity_tiles(self.batch)
