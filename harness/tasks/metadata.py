"""What a trained model records about its input and its training scenes."""

from collections.abc import Mapping
from pathlib import Path

from harness.storage import encode_json, read_json, value_digest
from harness.tasks.task import DataInfo

# Beside a model: the split of each scene of its data set, by a digest of the pixel values.
SPLITS_FILE, SPLITS_FORMAT = "splits.json", 1
PREPROCESSING_KEY = "fireharness.preprocessing"
TRAINING_DIGEST_KEY = "fireharness.training_digest"


def make_model_metadata(data: DataInfo) -> dict[str, str]:
    return {
        PREPROCESSING_KEY: data.preprocessing.model_dump_json(),
        TRAINING_DIGEST_KEY: compute_training_digest(data.splits_by_id),
    }


def get_training_ids(splits_by_id: Mapping[str, str]) -> frozenset[str]:
    return frozenset(scene_id for scene_id, split in splits_by_id.items() if split == "train")


def compute_training_digest(splits_by_id: Mapping[str, str]) -> str:
    return value_digest(sorted(get_training_ids(splits_by_id)))


def encode_splits(splits_by_id: Mapping[str, str]) -> bytes:
    return encode_json({"format": SPLITS_FORMAT, "splits": dict(splits_by_id)})


def read_splits_file(directory: Path) -> dict[str, str]:
    content = read_json(directory / SPLITS_FILE, SPLITS_FORMAT, "Restore it from a copy.")
    return dict(content.get("splits", {}))
