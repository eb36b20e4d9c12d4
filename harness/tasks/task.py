"""All that the search knows of a task."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol

from pydantic import BaseModel, model_validator

from harness.data.preprocessing import Preprocessing
from harness.progress import Progress
from harness.scores import CurvePoint, Scores

if TYPE_CHECKING:
    from harness.tasks.parity import ParityTiles

Params = Mapping[str, Any]
MODEL_FILE, ENGINE_FILE, BUNDLE_FILE = "model.onnx", "model.engine", "bundle.json"
CHECKPOINT_FILE, RESULT_FILE, SETTINGS_FILE = "checkpoint.pt", "result.json", "settings.json"


class DataInfo(BaseModel, frozen=True):
    # As it was given, and as an absolute path.
    source: str
    location: str
    fingerprint: str
    # Says how the data was simulated; None for real data.
    simulator: str | None
    # Scene name -> split, for labelled scenes.
    splits: dict[str, str]
    # Scene id -> split, for all scenes. An id is a digest of the pixel values. Empty in format 1.
    splits_by_id: dict[str, str] = {}
    split_method: Literal["content", "name"] = "content"
    mask_values: tuple[int, ...] = ()
    preprocessing: Preprocessing

    @model_validator(mode="before")
    @classmethod
    def _migrate_format_1(cls, stored: Any) -> Any:
        if not isinstance(stored, dict) or "reading" not in stored:
            return stored
        # Format 1 recorded the units of a fire data set only if a scene was converted.
        reading = {"units": "linear"} | stored["reading"]
        preprocessing = Preprocessing.migrate_format_1(reading, stored.get("band_scaling", ()))
        return stored | {"preprocessing": preprocessing, "split_method": "name"}

    @property
    def label(self) -> str:
        return self.simulator or self.source

    def get_model_preprocessing(self, tile: int) -> Preprocessing:
        """Return the preprocessing with which a model of this data set reads other scenes."""
        is_units_unrecorded = (self.split_method, self.preprocessing.units) == ("name", "linear")
        units = "file" if is_units_unrecorded else self.preprocessing.units
        return self.preprocessing.model_copy(update={"tile": tile, "units": units})


@dataclass(frozen=True)
class TrainingJob:
    """Train to the end of `rung`, from the checkpoint in `folder`, and leave MODEL_FILE there."""

    params: Params
    folder: Path
    opset: int
    seed: int
    # Where each rung ends, as a share of the full training.
    rungs: tuple[float, ...] = (1.0,)
    rung: int = 0


class Trained(BaseModel, frozen=True):
    val: Scores
    curve: list[CurvePoint]
    parameters: int
    train_s: float
    # Of the ONNX file that the scores are for. None in format 1.
    model_sha256: str | None = None


class Parity(BaseModel, frozen=True):
    """A device's outputs against ONNX Runtime FP32. The figures are None if it gave NaN."""

    samples: int
    positives: int
    max_logit_error: float | None
    ap_change: float | None


class BaselineScores(NamedTuple):
    name: str
    val: Scores
    test: Scores


class CheckResult(BaseModel, frozen=True):
    """The outcome of one robustness check."""

    passed: bool
    detail: str


class Task(Protocol):
    """Must pickle, to reach other processes and machines."""

    @property
    def name(self) -> str: ...

    @property
    def metrics(self) -> Mapping[str, str]:
        """The metrics that a search may maximise: stored name -> name for people."""

    @property
    def data(self) -> DataInfo: ...

    @property
    def input_shape(self) -> tuple[int, ...]: ...

    @property
    def effort(self) -> BaseModel:
        """What a full training spends. A run resumes only with the same."""

    def cache_files(self) -> list[Path]:
        """What another machine needs in its cache to train, relative to the cache."""

    def identity(self, params: Params, where: str) -> str:
        """Equal for parameters that train the same model. InputError names `where`."""

    def export_untrained(self, params: Params, path: Path, opset: int) -> None: ...

    def prepare(self, params: Params, progress: Progress) -> None:
        """Make what candidates like this one share, before any is trained or sent away."""

    def estimate_training_s(self, params: Params) -> float: ...

    def train(self, job: TrainingJob, on_step: Callable[[float], None]) -> Trained: ...

    def score(self, onnx: Path, split: str, val: Scores | None = None) -> Scores:
        """Any split but validation takes its thresholds from `val`."""

    def score_baseline(self, metric: str | None = None) -> BaselineScores:
        """Score the non-learned detector that is best in `metric` on validation."""

    @property
    def check_names(self) -> Sequence[str]:
        """The robustness checks that this task has."""

    def check_robustness(self, onnx: Path, val: Scores, name: str) -> CheckResult:
        """Run one check on inputs made from the validation split, at the threshold in `val`."""

    @property
    def excluded_count(self) -> int:
        """The number of held-out scenes left out because the model was trained on them."""

    @property
    def parity_tiles(self) -> "ParityTiles": ...
