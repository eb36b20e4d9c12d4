"""A model's example tiles, as the page takes them. They are users' imagery: never stored."""

import base64
import functools
import io
from dataclasses import dataclass

from PIL.Image import Image

from harness.errors import InputError
from harness.search.records import Trial
from harness.search.store import Run
from harness.tasks.kind import Validation
from harness.tasks.registry import reopen_validation
from harness.tasks.task import MODEL_FILE


@dataclass(frozen=True)
class Imagery:
    run: Run

    def of(self, trial: Trial) -> dict[str, list[str]]:
        trained, onnx = trial.full or trial.short, self.run.trial_dir(trial) / MODEL_FILE
        if trained is None or not onnx.is_file():
            raise InputError(f"{onnx}: is missing. Open the run where it was made.")
        found = self._validation.examples(onnx, self.run.info.input_shape[0], trained.val)
        return {kind: list(map(_data_url, pictures)) for kind, pictures in found.items()}

    @functools.cached_property
    def _validation(self) -> Validation:
        info = self.run.info
        return reopen_validation(info.task, info.data, info.input_shape[-1])


def _data_url(picture: Image) -> str:
    png = io.BytesIO()
    picture.save(png, "PNG")
    return f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"
