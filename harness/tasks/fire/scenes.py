"""A fire data set as the rest of the product sees it, without torch."""

from dataclasses import asdict, dataclass
from pathlib import Path

from PIL.Image import Image

from harness.data.dataset import Dataset, open_dataset
from harness.data.report import draw_sheet, summarise
from harness.data.simulator.synth import synthesise as synthesise
from harness.progress import SILENT, Progress
from harness.scores import Scores
from harness.tasks.fire.examples import examples
from harness.tasks.fire.facts import FACTS
from harness.tasks.fire.parity import choose_parity_tiles
from harness.tasks.kind import Survey
from harness.tasks.options import TaskOptions
from harness.tasks.parity import ParityTiles
from harness.tasks.task import DataInfo

COLUMNS = {
    "split": ("Split", ""),
    "scenes": ("Scenes", ","),
    "patches": ("Patches", ","),
    "positive_patches_pct": ("Positive\npatches %", ".2f"),
    "positive_pixels_pct": ("Positive\npixels %", ".4f"),
    "ignored_pixels_pct": ("Ignored\npixels %", ".2f"),
}


@dataclass(frozen=True)
class FireScenes:
    dataset: Dataset

    @property
    def data(self) -> DataInfo:
        dataset = self.dataset
        return DataInfo(
            source=str(dataset.source),
            location=str(dataset.source.absolute()),
            fingerprint=dataset.fingerprint,
            simulator=dataset.simulator,
            splits={scene.name: scene.split for scene in dataset.scenes if scene.labelled},
            splits_by_id={scene.id: scene.split for scene in dataset.scenes},
            split_method=dataset.options.split_method,
            mask_values=dataset.options.mask_values,
            preprocessing=dataset.preprocessing,
        )

    def parity_tiles(self, batch: int) -> ParityTiles:
        return choose_parity_tiles(
            self.dataset.labelled("val"), self.dataset.preprocessing.tile, batch
        )

    def examples(self, onnx: Path, batch: int, val: Scores) -> dict[str, list[Image]]:
        return examples(
            onnx, self.dataset.labelled("val"), self.dataset.preprocessing.tile, batch, val
        )


def open_validation(
    data: Path | str, options: TaskOptions, progress: Progress = SILENT
) -> FireScenes:
    dataset = open_dataset(data, options.get_data_options(FACTS.tile), progress)
    dataset.require_fire()
    return FireScenes(dataset)


def survey(data: Path, options: TaskOptions, sheet: Path, progress: Progress) -> Survey:
    dataset = open_dataset(data, options.get_data_options(FACTS.tile), progress)
    draw_sheet(dataset, sheet)
    return Survey(
        dataset.simulator,
        dataset.preprocessing,
        [asdict(split) for split in summarise(dataset)],
        COLUMNS,
        unlabelled=sum(not scene.labelled for scene in dataset.scenes),
        sheet_legend="with fires ringed and ignored pixels blue",
        refusal=dataset.lack_of_fire(),
    )
