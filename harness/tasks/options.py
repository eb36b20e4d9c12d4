"""How to read the data, what a model takes, and how long it trains."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypeVar

from harness.errors import InputError
from harness.user_files import validate

if TYPE_CHECKING:
    from harness.data.inventory import DataOptions
    from harness.training.config import Effort

MAX_BATCH = 256
AnyEffort = TypeVar("AnyEffort", bound="Effort")


@dataclass(frozen=True, kw_only=True)
class TaskOptions:
    # Numbers from 1, or the name of a NetCDF variable.
    bands: Sequence[int | str] = ()
    # Beside what the files declare. NaN says that no other value is a fill value.
    nodata: float | None = None
    # A value that looks like a fill value, but is the sensor's saturation.
    saturation: float | None = None
    # As `--units` and `--scaling`.
    units: str = "file"
    scaling: str = "auto"
    # The mask values that mark the target; by default 1 or 255.
    mask_values: Sequence[int | str] = ()
    # The settings of an existing run or model. They apply where no option above is given.
    stored: "DataOptions | None" = None
    # None is the task's own: 224 for fire and 256 for smoke.
    tile: int | None = None
    batch: int = 8
    # None suits them to the training hardware.
    steps: int | None = None
    pretrain_steps: int | None = None
    # Of the training scenes that keep their masks; the others serve pretraining only.
    label_share: float = 1.0

    def __post_init__(self) -> None:
        if not 1 <= self.batch <= MAX_BATCH:
            raise InputError(f"--batch is {self.batch}. Give a number from 1 to {MAX_BATCH}.")
        if not 0 < self.label_share <= 1:
            raise InputError(f"--label-share is {self.label_share}. Give one above 0, up to 1.")

    def get_data_options(self, default_tile: int) -> "DataOptions":
        from harness.data.inventory import DataOptions
        from harness.data.preprocessing import Preprocessing
        from harness.data.scaling import parse_scaling_option

        stored = self.stored or DataOptions(Preprocessing(tile=default_tile))
        scaling = parse_scaling_option(self.scaling)
        changes: dict[str, Any] = {"tile": self.tile, "nodata": self.nodata}
        changes["bands"] = [*map(str, self.bands)] or None
        changes["units"] = None if self.units.lower() == "file" else self.units
        if not stored.preprocessing.scaling.satisfies(scaling):
            changes |= {"scaling": scaling, "training_kinds": ()}
        given = {name: value for name, value in changes.items() if value is not None}
        preprocessing = validate(Preprocessing, dict(stored.preprocessing) | given, "Options")
        preprocessing = preprocessing.add_saturation(self.saturation)
        mask_values = self._parse_mask_values() or stored.mask_values
        return replace(stored, preprocessing=preprocessing, mask_values=mask_values)

    def _parse_mask_values(self) -> tuple[int, ...]:
        for value in map(str, self.mask_values):
            if not (value.isdecimal() and 1 <= int(value) <= 255):
                raise InputError(f"--mask-values has '{value}'. Give integers from 1 to 255.")
        return tuple(sorted(set(map(int, self.mask_values))))

    def effort(self, usual: AnyEffort) -> AnyEffort:
        steps = {"steps": self.steps, "pretrain_steps": self.pretrain_steps}
        given = {name: count for name, count in steps.items() if count is not None}
        return validate(type(usual), usual.model_dump() | given, "Options")
