"""Reading and writing one raster file. No-data is NaN everywhere inside the package."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from numpy.typing import NDArray
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.errors import NotGeoreferencedWarning, RasterBlockError, RasterioError
from rasterio.windows import Window

from harness.data.grid import Grid
from harness.errors import InputError
from harness.storage import atomic_path
from harness.user_files import suggest

# Naming the driver keeps GDAL from opening, say, a VRT that points at other files or hosts.
DRIVERS = {".tif": "GTiff", ".tiff": "GTiff", ".png": "PNG", ".nc": "netCDF", ".nc4": "netCDF"}
DRIVERS[".jp2"] = "JP2OpenJPEG"
FORMAT_NAMES = "GeoTIFF, NetCDF, JPEG 2000, PNG or .npy"
SUFFIXES = (*DRIVERS, ".npy")
MAX_SCENE_PIXELS = 250_000_000
LUMA = np.array([0.299, 0.587, 0.114], np.float32)

Values = NDArray[np.float32]  # (bands, rows, columns)


class MissingBandError(InputError):
    """A raster does not have a band number that was requested."""


@dataclass(frozen=True)
class Image:
    """The chosen bands of a file. It can be read only while it is open."""

    path: Path
    shape: tuple[int, int, int]
    read: Callable[[slice, slice], Values]
    declares_nodata: bool = False
    grid: Grid | None = None
    units: str = ""
    tags: Mapping[str, str] = field(default_factory=dict)
    # What one row of the file's blocks takes for each of its rows.
    block_row_bytes: int = 0
    # The file's data type, and the scale and offset that `read` applies to its first band.
    dtype: str = "float32"
    factors: tuple[float, float] = (1.0, 0.0)

    def whole(self) -> Values:
        refuse_huge(self.path, *self.shape[1:])
        return self.read(slice(0, self.shape[1]), slice(0, self.shape[2]))


def is_raster(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES and not path.name.startswith(".") and path.is_file()


@contextmanager
def open_image(
    path: Path, bands: Sequence[str] = (), counts: Sequence[int] = (1,), *, as_stored: bool = False
) -> Iterator[Image]:
    """`bands` are numbers from 1, or a NetCDF variable; `counts`, how many there may be."""
    if not path.is_file():
        raise InputError(f"{path}: no such file. Check the path.")
    if path.suffix.lower() == ".npy":
        yield _array_image(path, bands, counts)
        return
    variable, numbers = _variable_and_numbers(path, bands)
    with _open(path, variable, as_stored) as file:
        # Left alone, GDAL turns a NetCDF file north-up, and one with no grid upside down.
        if as_stored or file.driver != "netCDF" or not file.transform.is_identity:
            yield _file_image(path, file, numbers, counts)
            return
    with open_image(path, bands, counts, as_stored=True) as image:
        yield image


def read_mask_plane(path: Path, *, as_stored: bool = False) -> NDArray[Any]:
    """Return a mask's stored values. Its no-data tag is not applied."""
    if path.suffix.lower() == ".npy":
        planes = _load_array(path)
        refuse_huge(path, *planes.shape[1:])
    else:
        with _open(path, None, as_stored) as file:
            refuse_huge(path, file.height, file.width)
            planes = file.read([1, 2, 3] if file.count > 2 and _is_picture(file) else [1])
    return np.asarray(planes.max(axis=0) if len(planes) > 1 else planes[0])


def read_grid(path: Path, bands: Sequence[str] = ()) -> Grid | None:
    if path.suffix.lower() == ".npy":
        return None
    with _open(path, _variable_and_numbers(path, bands)[0]) as file:
        return Grid.of(file)


def sample_pixels(image: Image, degrees: NDArray[np.float64]) -> NDArray[np.float64]:
    """(bands, N) at N longitudes and latitudes; NaN outside the image."""
    if not (image.grid and image.grid.is_on_earth):
        raise InputError(f"{image.path}: has no georeference. Use a file that has one.")
    rows, columns = image.grid.to_pixels(degrees, image.shape[1:])
    values = np.full((image.shape[0], len(degrees)), np.nan)
    for number in np.flatnonzero(~np.isnan(rows)):
        row, column = int(rows[number]), int(columns[number])
        values[:, number] = image.read(slice(row, row + 1), slice(column, column + 1)).ravel()
    return values


@contextmanager
def new_geotiff(
    path: Path, shape: tuple[int, ...], dtype: Any, grid: Grid | None, **profile: Any
) -> Iterator[Any]:
    """`shape` is (bands, rows, columns). The file appears if the block ends well."""
    bands, rows, columns = shape
    profile |= {"dtype": dtype, "bigtiff": "IF_SAFER"} | (grid.profile if grid else {})
    try:
        with (
            atomic_path(path) as draft,
            warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning),
            rasterio.Env(GDAL_PAM_ENABLED="NO"),
        ):
            with rasterio.open(draft, "w", "GTiff", columns, rows, bands, **profile) as file:
                yield file
            _require_every_block(draft)
    except (RasterioError, RasterBlockError):
        raise InputError(f"{path}: could not be written. Check the disk's free space.") from None


def write_geotiff(
    path: Path, values: NDArray[Any], grid: Grid | None = None, units: str = "", **profile: Any
) -> None:
    stack = values.reshape(-1, *values.shape[-2:])
    with new_geotiff(
        path, stack.shape, stack.dtype, grid, **{"compress": "lzw"} | profile
    ) as file:
        file.write(stack)
        if units:
            file.units = [units] * len(stack)


def refuse_huge(path: Path, rows: int, columns: int, limit: int = MAX_SCENE_PIXELS) -> None:
    if rows * columns > limit:
        raise InputError(
            f"{path}: {columns} x {rows} is over the limit of {limit:,} pixels a scene. "
            "Cut it into parts."
        )


def _require_every_block(path: Path) -> None:
    """GDAL writes most of a file as it closes it, and rasterio hides a failure there."""
    with rasterio.open(path, driver="GTiff") as file:
        stored = sum(file.block_size(1, *place) for place, _ in file.block_windows(1))
    if stored >= path.stat().st_size:
        raise RasterioError


def _array_image(path: Path, bands: Sequence[str], counts: Sequence[int]) -> Image:
    present, *size = _load_array(path).shape
    chosen = np.subtract(_band_numbers(path, bands, present, counts), 1)

    def read(rows: slice, columns: slice) -> Values:
        # Mapped anew each time, or all that was ever read would stay in memory.
        return _load_array(path)[:, rows, columns][chosen].astype(np.float32)

    return Image(path, (len(chosen), size[0], size[1]), read, dtype=_load_array(path).dtype.name)


def _file_image(path: Path, file: Any, bands: Sequence[str], counts: Sequence[int]) -> Image:
    as_grey = 1 in counts and not bands and _is_picture(file)
    present = file.count - (file.colorinterp[-1] == ColorInterp.alpha)
    numbers = [1] if as_grey else _band_numbers(path, bands, present, counts)
    declares_nodata = MaskFlags.all_valid not in file.mask_flag_enums[0]
    factors = [(file.scales[number - 1], file.offsets[number - 1]) for number in numbers]

    def read(rows: slice, columns: slice) -> Values:
        window = Window.from_slices(rows, columns).crop(file.height, file.width)
        with _readable(path):
            if as_grey:
                return _grey(file, window)
            values: Values = file.read(numbers, window=window, out_dtype=np.float32)
            if declares_nodata:
                values[file.read_masks(numbers, window=window) == 0] = np.nan
        for plane, (scale, offset) in zip(values, factors, strict=True):
            plane *= scale
            plane += offset
        return values

    tags = file.tags() | file.tags(numbers[0])
    tags = {key.rpartition("#")[2].lower(): value for key, value in tags.items()}
    return Image(
        path,
        (len(numbers), file.height, file.width),
        read,
        declares_nodata,
        Grid.of(file),
        file.units[numbers[0] - 1] or tags.get("units", ""),
        tags,
        file.block_shapes[0][1] * file.count * np.dtype(file.dtypes[0]).itemsize,
        file.dtypes[numbers[0] - 1],
        factors[0],
    )


def _variable_and_numbers(path: Path, bands: Sequence[str]) -> tuple[str | None, Sequence[str]]:
    if DRIVERS.get(path.suffix.lower()) == "netCDF" and bands and not bands[0].isdigit():
        return bands[0], bands[1:]
    return None, bands


@contextmanager
def _open(path: Path, variable: str | None, as_stored: bool = False) -> Iterator[Any]:
    driver = DRIVERS.get(path.suffix.lower())
    if driver is None:
        raise InputError(f"{path}: is not a {FORMAT_NAMES} file. Convert it.")
    row_order = {"GDAL_NETCDF_BOTTOMUP": "NO"} if as_stored else {}
    with (
        warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning),
        # GDAL's fast path for PNG reads a cut-off file without complaint.
        rasterio.Env(GDAL_PNG_WHOLE_IMAGE_OPTIM="NO", **row_order),
        _readable(path),
        rasterio.open(_source(path, driver, variable), driver=driver) as file,
    ):
        yield file


@contextmanager
def _readable(path: Path) -> Iterator[None]:
    try:
        yield
    except RasterioError:
        raise _unreadable(path) from None


def _source(path: Path, driver: str, variable: str | None) -> Path | str:
    if driver != "netCDF":
        return path.absolute()
    with rasterio.open(path.absolute(), driver=driver) as file:
        variables = {name.rpartition(":")[2]: name for name in file.subdatasets}
    if not variables:
        return path.absolute()
    if variable is None:
        images = [name for name in variables if not _holds_flags(variables[name])]
        if len(images) != 1:
            raise InputError(f"{path}: holds {', '.join(variables)}. Name one with --bands.")
        variable = images[0]
    if variable not in variables:
        raise InputError(f"{path}: has no variable '{variable}'. {suggest(variable, variables)}")
    return str(variables[variable])


def _holds_flags(source: str) -> bool:
    with rasterio.open(source) as file:
        return "flag_meanings" in file.tags(1)


def _is_picture(file: Any) -> bool:
    return file.dtypes[0] == "uint8" and bool(
        file.colorinterp[0] == ColorInterp.palette
        or file.colorinterp[:3] == (ColorInterp.red, ColorInterp.green, ColorInterp.blue)
    )


def _grey(file: Any, window: Window) -> Values:
    if file.colorinterp[0] == ColorInterp.palette:
        palette = np.array([colour[:3] for colour in file.colormap(1).values()], np.float32)
        grey = (palette @ LUMA)[file.read(1, window=window)]
    else:
        grey = np.tensordot(LUMA, file.read([1, 2, 3], window=window), axes=1)
    # Rounding gives a grey picture saved in colour exactly its grey values.
    has_data = file.dataset_mask(window=window) > 0
    return np.where(has_data, grey.round(), np.nan)[None].astype(np.float32)


def _band_numbers(
    path: Path, bands: Sequence[str], present: int, counts: Sequence[int]
) -> list[int]:
    wanted = " or ".join(map(str, counts))
    if bands and len(bands) not in counts:
        raise InputError(f"--bands names {len(bands)} bands; the model takes {wanted}.")
    if not bands and present not in counts:
        step = "Choose with --bands" if present > min(counts) else "Use a file with those bands"
        raise InputError(f"{path}: has {present} bands and the model takes {wanted}. {step}.")
    for band in bands:
        if not band.isdigit() or not 1 <= int(band) <= present:
            raise MissingBandError(
                f"{path}: has no band '{band}'. Give --bands from 1 to {present}."
            )
    return [int(band) for band in bands] or list(range(1, present + 1))


def _load_array(path: Path) -> NDArray[Any]:
    try:
        array = np.load(path, mmap_mode="r", allow_pickle=False)
    except (ValueError, EOFError):
        raise _unreadable(path) from None
    if array.ndim not in (2, 3) or array.dtype.kind not in "biuf" or not array.size:
        raise InputError(
            f"{path}: holds {array.dtype} of shape {array.shape}. Save numbers as (rows, columns) "
            "or (bands, rows, columns)."
        )
    if array.ndim == 2:
        array = array[None]
    elif array.shape[2] < array.shape[0]:
        array = np.moveaxis(array, 2, 0)
    return np.asarray(array)


def _unreadable(path: Path) -> InputError:
    cause = "is corrupt or not what its name says" if path.stat().st_size else "is empty"
    return InputError(f"{path}: {cause}. Replace or remove it.")
