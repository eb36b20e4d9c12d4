"""One more build of a baseline's models, with its outputs and its AP."""

from collections.abc import Iterator, Sequence
from concurrent.futures import wait
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from harness.errors import ModelFault
from harness.farm import Farm, Reading
from harness.regression import store
from harness.regression.records import Baseline, Build, RecordedModel
from harness.tasks.parity import ParityTiles

MAX_REFERENCE_VALUES = 50_000
KEPT_SAMPLES = 100


@dataclass(frozen=True)
class Builder:
    folder: Path
    baseline: Baseline
    farm: Farm
    tiles: ParityTiles | None
    log_dir: Path | None = None

    def round(self, numbers: Sequence[int]) -> Iterator[Build | str]:
        """Text is why a model did not build or run."""
        models = [self.baseline.models[number] for number in numbers]
        futures = [
            self.farm.submit(
                self.folder / store.model_file(model.name),
                inputs=self._inputs(model),
                timing_cache=False,
                layers=True,
                log_dir=self.log_dir,
            )
            for model in models
        ]
        if self.farm.shares_this_machine:  # Scoring a build would disturb the next timing.
            wait(futures)
        for model, future in zip(models, futures, strict=True):
            try:
                yield self._of(model, future.result())
            except ModelFault as fault:
                yield str(fault)

    def _inputs(self, model: RecordedModel) -> NDArray[np.float32] | None:
        name = store.inputs_file(model.input_shape)
        if not model.takes_inputs:
            return None
        generated = store.read_arrays(self.folder / name)["inputs"].astype(np.float32)
        return np.concatenate([generated, self.tiles.inputs]) if self.tiles else generated

    def _of(self, model: RecordedModel, reading: Reading) -> Build:
        measured, outputs = reading.measurement, reading.outputs
        is_finite = outputs is None or bool(np.isfinite(outputs).all())
        error = ap = None
        if outputs is not None and is_finite:
            generated = outputs[: model.input_shape[0]] if self.tiles else outputs
            error = self._error(model, generated)
            ap = self.tiles.average_precision(outputs[len(generated) :]) if self.tiles else None
        samples_ms = measured.latency_samples_ms
        return Build(
            **measured.model_dump(include={*Build.model_fields} - {"latency_samples_ms"}),
            latency_samples_ms=samples_ms[:: -(-len(samples_ms) // KEPT_SAMPLES)],
            hardware_id=self.farm.hardware_ids.get(measured.device),
            size_mb=measured.size_mb,
            layers_ms={one.name: one.median_ms or one.mean_ms for one in measured.layers or ()},
            outputs_are_finite=is_finite,
            output_error=error,
            ap=ap,
        )

    def _error(self, model: RecordedModel, outputs: NDArray[np.float32]) -> float:
        """The first build that is recorded gives the reference."""
        name = store.outputs_file(model.name)
        if not model.builds:
            places = np.random.RandomState(0).permutation(outputs.size)[:MAX_REFERENCE_VALUES]
            arrays = {"shape": outputs.shape, "places": places.astype(np.uint32)}
            content = store.packed_arrays(values=outputs.flat[places], **arrays)
            store.add_file(self.folder, self.baseline, name, content)
        reference = store.read_arrays(self.folder / name)
        if outputs.shape != tuple(reference["shape"]):
            shapes = f"{outputs.shape}, and was {tuple(reference['shape'].tolist())}"
            raise ModelFault(f"{model.name}: its output has the shape {shapes}.")
        values = reference["values"].astype(float)
        miss = np.sqrt(np.mean((outputs.flat[reference["places"]] - values) ** 2))
        return float(miss / (values.std() or np.abs(values).max() or 1))
