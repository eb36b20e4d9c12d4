"""What `pretrain`, `train` and `evaluate` report and store."""

import statistics
from pathlib import Path

from pydantic import BaseModel, computed_field

from harness.data.preprocessing import Preprocessing
from harness.farm.records import Measurement
from harness.scores import CurvePoint, Scores
from harness.storage import Record, read_record, write_json
from harness.tasks.fire.facts import METRICS
from harness.tasks.task import Params, Trained

FORMAT = 2
WHEN_DAMAGED = "Delete it to have it made again."


class Result(BaseModel, frozen=True):
    format: int = FORMAT
    data: str
    simulated: bool
    metric_names: dict[str, str] = METRICS
    # Each band's centre and spread, where the scaling is fixed.
    band_scaling: tuple[tuple[float, float], ...] = ()


class PretrainResult(Result, frozen=True):
    params: Params
    curve: list[CurvePoint]
    best: CurvePoint


class TrainResult(Result, frozen=True):
    params: Params
    trained: Trained
    test: Scores


class CrossValidation(Result, frozen=True):
    """Each fold's validation is its part of the training split; all share the test split."""

    folds: list[TrainResult]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def summary(self) -> dict[str, dict[str, float]]:
        """'val_ap', 'test_ap' and so on -> mean and sample deviation over folds."""
        splits = {
            "val": [fold.trained.val.values for fold in self.folds],
            "test": [fold.test.values for fold in self.folds],
        }
        return {
            f"{split}_{metric}": {
                "mean": statistics.fmean(fold[metric] for fold in folds),
                "deviation": statistics.stdev(fold[metric] for fold in folds),
            }
            for split, folds in splits.items()
            for metric in folds[0]
        }


class Evaluation(Result, frozen=True):
    onnx: str
    measurement: Measurement
    val: Scores
    test: Scores
    preprocessing: Preprocessing
    baseline_name: str
    baseline_test: Scores
    # What a reader must know to interpret the scores.
    notes: tuple[str, ...]


def read_stored(path: Path, kind: type[Record]) -> Record | None:
    """None where that work is not finished."""
    return read_record(path, kind, FORMAT, WHEN_DAMAGED) if path.exists() else None


def store(path: Path, result: BaseModel) -> None:
    write_json(path, {"format": FORMAT} | result.model_dump(mode="json"))
