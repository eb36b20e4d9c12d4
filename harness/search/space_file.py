"""Reading a search space from TOML."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from pydantic import AfterValidator, BaseModel, BeforeValidator

from harness.errors import InputError
from harness.locations import shipped_dir
from harness.search.records import Sampler
from harness.search.request import plain_sampler
from harness.search.space import VARIANT, Dimension, Point, Space
from harness.storage import refuse_newer_format, value_digest
from harness.tasks.registry import task_name
from harness.tasks.task import Task
from harness.user_files import plain_key, read_text, read_toml, suggest, validate

FORMAT = 1
MAX_VALUES = 2000
ONLY_VARIANT = "model"


class _Document(BaseModel, extra="forbid"):
    format: int = FORMAT
    task: str = "fire"
    description: str = ""
    sampler: Annotated[Sampler, BeforeValidator(plain_sampler)] = "guided"
    skip_checks: list[Annotated[str, AfterValidator(plain_key)]] = []
    parameters: dict[str, Any] = {}
    variants: dict[str, dict[str, Any]] = {}
    start: list[dict[str, Any]] = []


class _Range(BaseModel, extra="forbid", allow_inf_nan=False):
    low: int | float
    high: int | float
    log: bool = False


@dataclass(frozen=True)
class SpaceFile:
    path: Path
    task: str
    sampler: Sampler
    space: Space
    # The text of each Python file that a family names, by 'file.py:name'.
    sources: dict[str, str]
    skipped_checks: tuple[str, ...] = ()

    def get_check_names(self, task: Task) -> list[str]:
        """Return the robustness checks of `task` that this space does not switch off."""
        for name in self.skipped_checks:
            if name not in task.check_names:
                hint = suggest(name, task.check_names)
                raise InputError(
                    f"{self.path}: skip_checks has the unknown check '{name}'. {hint}"
                )
        return [name for name in task.check_names if name not in self.skipped_checks]

    @property
    def summary(self) -> dict[str, str]:
        """What a run compares when it resumes."""
        choices = {one.name: str(sorted(map(str, one.values))) for one in self.space.dimensions}
        return choices | {target: value_digest(text) for target, text in self.sources.items()}

    def checked_for(self, task: Task) -> Space:
        """Every value must make a model with some choice of the other parameters."""
        space = self.space

        def identity(point: Point) -> str | None:
            try:
                return task.identity(point.params, "")
            except InputError:
                return None

        for variant in space.variants:
            where = f"{self.path}, variant {variant}" if len(space.variants) > 1 else self.path
            active = space.active(variant)
            bases = [{one.key: one.values[end] for one in active} for end in (0, -1)]
            for one in active:
                for value in one.values:
                    tries = [base | {one.key: value} for base in bases]
                    if not any(identity(Point(variant, params)) for params in tries):
                        task.identity(tries[0], str(where))
        return replace(space, identity=identity)


def read_space(name_or_file: str | Path) -> SpaceFile:
    path = _locate(name_or_file)
    values = read_toml(path)
    if isinstance(values.get("format"), int):
        refuse_newer_format(path, values["format"], FORMAT)
    document = validate(_Document, values, str(path))
    variants = {name: _plain(table) for name, table in document.variants.items()}
    dimensions = _dimensions(path, _plain(document.parameters), variants)
    if not dimensions:
        raise InputError(f"{path}: has no parameters. Add some under [parameters].")
    if sum(len(one.values) for one in dimensions) > MAX_VALUES:
        raise InputError(f"{path}: is over the limit of {MAX_VALUES} listed values. Use ranges.")
    space = Space(tuple(variants) or (ONLY_VARIANT,), tuple(dimensions))
    starts = tuple(_start(path, space, _plain(table)) for table in document.start)
    families = {value for one in dimensions if one.key == "family" for value in one.values}
    return SpaceFile(
        path,
        task_name(document.task, str(path)),
        document.sampler,
        replace(space, starts=starts),
        read_sources(families, path.parent),
        tuple(document.skip_checks),
    )


def read_sources(families: set[Any], folder: Path) -> dict[str, str]:
    targets = [family for family in families if ".py:" in str(family)]
    return {target: read_text(folder / target.rpartition(":")[0]) for target in sorted(targets)}


def _locate(name_or_file: str | Path) -> Path:
    shipped = {path.stem: path for path in shipped_dir("search_spaces").glob("*.toml")}
    if name_or_file in shipped:
        return shipped[str(name_or_file)]
    if not Path(name_or_file).is_file():
        hint = suggest(str(name_or_file), shipped)
        raise InputError(f"{name_or_file}: no such space file or shipped space. {hint}")
    return Path(name_or_file)


def _plain(table: Mapping[str, Any]) -> dict[str, Any]:
    return {plain_key(key): value for key, value in table.items()}


def _dimensions(
    path: Path, common: dict[str, Any], variants: dict[str, dict[str, Any]]
) -> list[Dimension]:
    """A common parameter that some variant overrides becomes each variant's own."""
    overridden = {key for table in variants.values() for key in table}
    inherited = {key: value for key, value in common.items() if key in overridden}
    tables: dict[str | None, dict[str, Any]] = {
        None: {key: value for key, value in common.items() if key not in overridden}
    }
    tables |= {name: inherited | table for name, table in variants.items()}
    return [
        Dimension(key, _distribution(value, f"{path}: {key}"), variant)
        for variant, table in tables.items()
        for key, value in table.items()
    ]


def _distribution(value: Any, where: str) -> BaseDistribution:
    if isinstance(value, dict):
        span = validate(_Range, value, where)
        if span.low > span.high or (span.log and span.low <= 0):
            raise InputError(f"{where}: give low <= high, and low above 0 for a log range.")
        if isinstance(span.low, int) and isinstance(span.high, int):
            return IntDistribution(span.low, span.high, log=span.log)
        return FloatDistribution(span.low, span.high, log=span.log)
    choices = value if isinstance(value, list) else [value]
    if not choices or not all(isinstance(choice, str | int | float) for choice in choices):
        raise InputError(f"{where}: give a value, a list of values or {{ low = .., high = .. }}.")
    return CategoricalDistribution(list(dict.fromkeys(choices)))


def _start(path: Path, space: Space, table: dict[str, Any]) -> Point:
    variant = str(table.pop(VARIANT, space.variants[0]))
    point = Point(variant, {one.key: one.values[0] for one in space.active(variant)} | table)
    if space.codes(point) is None:
        raise InputError(f"{path}: the start {table} is not in variant '{variant}'. Mend it.")
    return point
