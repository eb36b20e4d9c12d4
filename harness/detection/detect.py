"""From a bundle and whole scenes to alerts. Nothing here imports torch."""

import json
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from harness.data.overview import compute_overview_step
from harness.data.preprocessing import Preprocessing
from harness.data.rasters import Image, MissingBandError, open_image, refuse_huge
from harness.data.tiling import Predict, whole_batches
from harness.data.times import parse_time, scene_time, time_text
from harness.data.units import parse_declared_unit
from harness.detection import naming
from harness.detection.alerts import feature_collection
from harness.detection.bundle import read_bundle
from harness.detection.quicklook import write_quicklook
from harness.detection.records import Bundle
from harness.detection.scan import Scanner
from harness.detection.stages import Stages
from harness.errors import InputError, ModelFault
from harness.models.inference import OnnxModel
from harness.progress import SILENT, Progress
from harness.storage import file_digest, write_text
from harness.tasks.registry import task_kind
from harness.tasks.task import ENGINE_FILE, MODEL_FILE
from harness.user_files import validate

MAX_DETECTED_PIXELS = 20_000_000_000
# Each call to a device starts a process there.
BATCHES_PER_DEVICE_CALL = 8
MAX_LISTED_FAILURES = 5


class Detection(BaseModel, frozen=True):
    scene: str
    # "fire" or "smoke tile", and how many.
    finding: str
    count: int
    time: str | None
    georeferenced: bool
    ran_on: str
    stages_s: dict[str, float]
    total_s: float
    geojson: Path
    probability: Path
    quicklook: Path


class SceneErrors(InputError):
    """Some scenes were rejected. `detections` has the results of the others."""

    def __init__(self, failures: Sequence[str], detections: list[Detection]) -> None:
        message = " ".join(failures[:MAX_LISTED_FAILURES])
        if len(failures) > 1 or detections:
            message = (
                f"{len(failures)} of {len(failures) + len(detections)} scenes failed. {message}"
            )
        super().__init__(message)
        self.detections = detections


def detect(
    bundle: Path | str,
    scenes: Sequence[Path | str],
    out: Path | str,
    *,
    bands: Sequence[int | str] = (),
    nodata: float | None = None,
    saturation: float | None = None,
    units: str | None = None,
    taken_at: str | None = None,
    device: str | None = None,
    farm_file: Path | None = None,
    progress: Progress = SILENT,
) -> list[Detection]:
    """Find fires or smoke in `scenes`, which are files or directories.

    `bands`, `nodata` and `units` default to the bundle's. With no `device`, the model runs in this
    process.

    Raises:
        SceneErrors: After all other scenes are processed, if any scene was rejected.
    """
    folder, described = Path(bundle), read_bundle(Path(bundle))
    if described.threshold_logit is None:
        raise InputError(
            f"{folder}: its model has no threshold for alerts. Export a better trial."
        )
    given = {"bands": tuple(map(str, bands)) or None, "nodata": nodata, "units": units}
    overrides = {name: value for name, value in given.items() if value is not None}
    preprocessing = validate(Preprocessing, dict(described.preprocessing) | overrides, "Options")
    preprocessing = preprocessing.add_saturation(saturation)
    stated_time = time_text(parse_time(taken_at, "--time")) if taken_at else None
    stems = naming.name_results(naming.find_scene_files(list(map(Path, scenes)), progress))
    detections, failures = [], []
    with _model(folder, described, device, farm_file, progress) as (model, batches, ran_on):
        tiles_per_call = batches * described.input_shape[0]
        scanner = Scanner(preprocessing, model, tiles_per_call, progress, units in (None, "file"))
        detector = _Detector(described, scanner, frozenset(overrides), stated_time, ran_on)
        for scene, stem in stems.items():
            try:
                detections.append(detector.detect(scene, Path(out, stem)))
            except (InputError, PermissionError) as error:
                failures.append(str(error))
                if len(failures) > MAX_LISTED_FAILURES:
                    progress.say(f"Failed: {error}")
    if failures:
        raise SceneErrors(failures, detections)
    return detections


@dataclass(frozen=True)
class _Detector:
    bundle: Bundle
    scanner: Scanner
    # The fields of the preprocessing that the user set.
    overridden: frozenset[str]
    stated_time: str | None
    ran_on: str

    def detect(self, scene: Path, stem: Path) -> Detection:
        started, stages, bundle = time.perf_counter(), Stages(), self.bundle
        assert bundle.threshold_logit is not None
        kind, label = task_kind(bundle.task), naming.scene_label(scene)
        finder = kind.new_finder(bundle.threshold_logit)
        alerts, probability, quicklook = (
            Path(f"{stem}{end}") for end in (naming.ALERTS, naming.PROBABILITY, naming.QUICKLOOK)
        )
        with self._open_scene(scene) as image:
            refuse_huge(scene, *image.shape[1:], MAX_DETECTED_PIXELS)
            with stages.timing("reading"):
                digest = file_digest(scene)
            naming.check_replaceable(alerts, scene, digest)
            try:
                overview = self._get_scanner(image).scan(image, finder, probability, stages)
            except ModelFault as fault:
                raise InputError(
                    f"{scene}: the model fails here: {fault}. Check --bands, --nodata and --units."
                ) from None
        if np.isnan(overview).all():
            self.scanner.progress.say(f"{scene}: holds no data, so nothing was looked for.")
        taken = scene_time(label, image.tags)
        taken_at = self.stated_time or (time_text(taken) if taken else None)
        with stages.timing("stitching"):
            findings = finder.findings()
        with stages.timing("writing"):
            write_quicklook(quicklook, overview, compute_overview_step(image.shape), findings)
            about = {"scene": label, naming.DIGEST_KEY: digest}
            about |= {"task": bundle.task, "trained_on": bundle.data}
            collection = feature_collection(findings, image.grid, taken_at, about)
            write_text(alerts, json.dumps(collection, allow_nan=False) + "\n")
        return Detection(
            scene=str(scene),
            finding=kind.FACTS.finding,
            count=len(findings),
            time=taken_at,
            georeferenced=collection["georeferenced"],
            ran_on=self.ran_on,
            stages_s=stages.seconds,
            total_s=time.perf_counter() - started,
            geojson=alerts,
            probability=probability,
            quicklook=quicklook,
        )

    @contextmanager
    def _open_scene(self, scene: Path) -> Iterator[Image]:
        """A file without the bundle's bands may contain only those that training selected."""
        band_counts = self.bundle.input_shape[1:2]
        with ExitStack() as stack:
            try:
                image = stack.enter_context(
                    open_image(scene, self.scanner.preprocessing.bands, band_counts)
                )
            except MissingBandError:
                if "bands" in self.overridden:
                    raise
                image = stack.enter_context(open_image(scene, (), band_counts))
            yield image

    def _get_scanner(self, image: Image) -> Scanner:
        """A unit that a file declares takes precedence over the bundle's plain unit."""
        preprocessing = self.scanner.preprocessing
        is_plain_unit = ":" not in preprocessing.units and preprocessing.units != "linear"
        if "units" not in self.overridden and is_plain_unit and parse_declared_unit(image.units):
            preprocessing = preprocessing.model_copy(update={"units": "file"})
        return replace(self.scanner, preprocessing=preprocessing)


@contextmanager
def _model(
    folder: Path, bundle: Bundle, device: str | None, farm_file: Path | None, progress: Progress
) -> Iterator[tuple[Predict, int, str]]:
    """The model, how many batches to give it at once, and where it runs."""
    if device is None:
        yield OnnxModel(folder / MODEL_FILE), 1, "this CPU, with ONNX Runtime"
        return
    from harness.farm.inference import model_on_device

    engines = (
        {bundle.measurement.setup: folder / ENGINE_FILE} if ENGINE_FILE in bundle.sha256 else {}
    )
    batch = bundle.input_shape[0]
    with model_on_device(folder / MODEL_FILE, engines, device, farm_file, progress) as model:
        yield (
            lambda tiles: model(whole_batches(tiles, batch))[: len(tiles)],
            BATCHES_PER_DEVICE_CALL,
            model.label,
        )
