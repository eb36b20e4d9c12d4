"""Smoke detection behind the task interface."""

import functools
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, get_args

from harness.data.tile_set import TileSet
from harness.locations import cache_dir
from harness.models.build import build_network
from harness.models.export import export_onnx, with_distinct_weights
from harness.models.inference import OnnxModel
from harness.progress import Progress, step_reporter
from harness.scores import Scores
from harness.tasks.fp16_check import check_fp16_range
from harness.tasks.metadata import make_model_metadata
from harness.tasks.parity import ParityTiles
from harness.tasks.smoke.baseline import score_baseline
from harness.tasks.smoke.config import SmokeEffort, TeacherName, parse_config
from harness.tasks.smoke.facts import METRICS
from harness.tasks.smoke.scoring import has_masks, score_model
from harness.tasks.smoke.tiles import SmokeTiles
from harness.tasks.smoke.trainer import SmokeTrainer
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
from harness.training.loop import OnStep, seconds_per_step


@dataclass(frozen=True)
class SmokeTask:
    tiles: TileSet
    effort: SmokeEffort
    batch: int

    name: ClassVar[str] = "smoke"
    check_names: ClassVar[Sequence[str]] = ("fp16_range",)

    @property
    def metrics(self) -> Mapping[str, str]:
        masked = has_masks(self.tiles)
        return {key: name for key, name in METRICS.items() if masked or key.startswith("tile")}

    @property
    def data(self) -> DataInfo:
        return SmokeTiles(self.tiles).data

    @property
    def input_shape(self) -> tuple[int, ...]:
        return (
            self.batch,
            self.tiles.bands,
            self.tiles.preprocessing.tile,
            self.tiles.preprocessing.tile,
        )

    def cache_files(self) -> list[Path]:
        maps = map(self.trainer(lambda _: None).maps_file, get_args(TeacherName))
        tiles = [self.tiles.splits[split].file for split in ("train", "val")]
        return [
            *tiles,
            self.tiles.masks["val"].file,
            *(m for m in maps if (cache_dir() / m).exists()),
        ]

    def trainer(self, on_step: OnStep, effort: SmokeEffort | None = None) -> SmokeTrainer:
        splits = self.tiles.splits
        return SmokeTrainer(splits["train"], splits["val"], effort or self.effort, on_step)

    def identity(self, params: Params, where: str) -> str:
        return parse_config(params, where).identity

    def export_untrained(self, params: Params, path: Path, opset: int) -> None:
        network = build_network(parse_config(params, "").network, self.tiles.bands, seed=0)
        metadata = make_model_metadata(self.data)
        export_onnx(with_distinct_weights(network), path, self.input_shape, opset, metadata)

    def prepare(self, params: Params, progress: Progress) -> None:
        recipe = parse_config(params, "").recipe
        if recipe.map_weight:
            teacher = recipe.teacher or self.effort.teacher
            self.trainer(step_reporter(progress, f"Training the teacher, {teacher}")).teacher_maps(
                teacher
            )

    def estimate_training_s(self, params: Params) -> float:
        untaught = parse_config({**params, "map_weight": 0}, "")
        brief = self.effort.model_copy(update={"steps": min(TIMED_STEPS, self.effort.steps + 1)})
        with tempfile.TemporaryDirectory() as folder:
            checkpoint = Path(folder, CHECKPOINT_FILE)
            return self.effort.steps * seconds_per_step(
                lambda on_step: self.trainer(on_step, brief).student(untaught, checkpoint, 0)
            )

    def train(self, job: TrainingJob, on_step: OnStep) -> Trained:
        config, checkpoint = parse_config(job.params, ""), job.folder / CHECKPOINT_FILE
        return train_and_score(
            job,
            self.input_shape,
            self.data,
            lambda: self.trainer(on_step).student(
                config, checkpoint, job.seed, job.rungs, job.rung
            ),
            lambda model: score_model(model, self.tiles, "val", self.batch),
        )

    def score(self, onnx: Path, split: str, val: Scores | None = None) -> Scores:
        return score_model(OnnxModel(onnx), self.tiles, split, self.batch, val)

    def score_baseline(self, metric: str | None = None) -> BaselineScores:
        return BaselineScores("difference of two bands", *score_baseline(self.tiles))

    def check_robustness(self, onnx: Path, val: Scores, name: str) -> CheckResult:
        inputs = self.parity_tiles.inputs[: self.batch]
        return check_fp16_range(onnx, inputs, self.tiles.preprocessing.scaling.limit)

    @property
    def excluded_count(self) -> int:
        return self.tiles.excluded_count

    @functools.cached_property
    def parity_tiles(self) -> ParityTiles:
        return SmokeTiles(self.tiles).parity_tiles(self.batch)
