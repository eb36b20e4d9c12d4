"""Running a model over one scene, tile by tile, in memory that does not grow with the scene."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from rasterio.windows import Window
from scipy import special

from harness.data import scene_checks
from harness.data.overview import Overview, limit_block_cache, read_overview
from harness.data.preprocessing import Preprocessing
from harness.data.rasters import Image, Values, new_geotiff
from harness.data.scaling import Statistics
from harness.data.tiling import Predict, Span, cut, predict_tiles, spans
from harness.detection.stages import Stages
from harness.errors import ModelFault
from harness.progress import Progress
from harness.tasks.kind import Finder

Place = tuple[Span, Span, NDArray[np.bool_]]


@dataclass(frozen=True)
class Scanner:
    preprocessing: Preprocessing
    model: Predict
    tiles_per_call: int
    progress: Progress
    # False where the user has stated the units, and so that the values are measurements.
    rejects_pictures: bool

    def scan(self, image: Image, finder: Finder, probability: Path, stages: Stages) -> Values:
        """Feed the finder and write the probabilities. Return the overview's linear values."""
        with limit_block_cache(image, self.preprocessing.tile):
            with stages.timing("reading"):
                overview = read_overview(image)
            with stages.timing("scaling"):
                linear_pixels = self.preprocessing.convert(image, overview.pixels)
                self._check_scene(image, overview, linear_pixels)
                statistics = self.preprocessing.compute_statistics(image, overview)
            self._run(image, statistics, finder, probability, stages)
        return linear_pixels

    def _check_scene(self, image: Image, overview: Overview, linear_pixels: Values) -> None:
        preprocessing = self.preprocessing
        if self.rejects_pictures:
            scene_checks.check_bit_depth(image, overview, preprocessing)
        scene_checks.check_border(image, overview, preprocessing)
        fills = scene_checks.find_suspected_fills(image, overview, preprocessing)
        scene_checks.check_fills(image.path, fills, preprocessing.saturation_values)
        scene_checks.check_units(image, overview, preprocessing)
        quantiles, kind = (
            scene_checks.compute_quantiles(linear_pixels),
            preprocessing.classify_scene(image),
        )
        scene_checks.check_range(image.path, quantiles, kind, preprocessing)

    def _run(
        self,
        image: Image,
        statistics: Statistics,
        finder: Finder,
        probability: Path,
        stages: Stages,
    ) -> None:
        def predict(tiles: NDArray[np.float32]) -> NDArray[np.float32]:
            with stages.timing("inference"):
                outputs = self.model(tiles)
            if np.isnan(outputs).any():
                raise ModelFault("it gives NaN")
            return outputs

        tiles, shape = self._tiles(image, statistics, stages), (1, *image.shape[1:])
        with new_geotiff(
            probability, shape, np.float32, image.grid, nodata=np.nan, tiled=True
        ) as file:
            for (rows, columns, has_data), output in predict_tiles(
                tiles, predict, self.tiles_per_call, self.preprocessing.no_data_fill
            ):
                if output is None:
                    continue
                with stages.timing("stitching"):
                    chances = special.expit(finder.add(rows, columns, output, has_data))
                    chances[~has_data] = np.nan
                with stages.timing("writing"):
                    file.write(chances, 1, window=Window.from_slices(rows.owned, columns.owned))

    def _tiles(
        self, image: Image, statistics: Statistics, stages: Stages
    ) -> Iterator[tuple[Place, NDArray[np.float16]]]:
        tile, (_, height, width) = self.preprocessing.tile, image.shape
        across = spans(width, tile)
        for rows in spans(height, tile):
            self.progress.update(f"Detecting in {image.path.name}", rows.owned.start / height)
            for columns in across:
                with stages.timing("reading"):
                    values = image.read(rows.covered, columns.covered)
                with stages.timing("scaling"):
                    values = self.preprocessing.convert(image, values)
                    has_data = ~np.isnan(values[0, rows.owned_in_tile, columns.owned_in_tile])
                    scaled = self.preprocessing.scaling.apply(values, statistics)
                    square = cut(scaled, 0, 0, tile, np.nan)
                yield (rows, columns, has_data), square
