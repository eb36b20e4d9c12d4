"""The tasks, by the name that spaces, runs and bundles store."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from harness.errors import InputError
from harness.progress import SILENT, Progress
from harness.tasks import fire, smoke
from harness.tasks.kind import TaskKind, Validation
from harness.tasks.options import TaskOptions
from harness.user_files import plain_key, suggest

if TYPE_CHECKING:
    from harness.data.inventory import DataOptions
    from harness.tasks.task import DataInfo

KINDS: dict[str, TaskKind] = {"fire": fire, "smoke": smoke}


def task_name(name: object, where: str = "--task") -> str:
    if (plain := plain_key(str(name))) not in KINDS:
        raise InputError(f"{where}: the task '{name}' is unknown. {suggest(plain, KINDS)}")
    return plain


def task_kind(name: str) -> TaskKind:
    return KINDS[task_name(name)]


def get_stored_options(data: "DataInfo", tile: int) -> "DataOptions":
    """Return the options that give a data set the preprocessing and splits that `data` records."""
    from harness.data.inventory import DataOptions

    return DataOptions(
        data.preprocessing.model_copy(update={"tile": tile}),
        data.mask_values,
        data.split_method,
        known_splits=data.splits_by_id or data.splits,
    )


def make_format_1_options(
    task: str, band_scaling: Sequence[Sequence[float]] = ()
) -> "DataOptions":
    """Return the options with which format 1 opened a data set of `task`."""
    from harness.data.inventory import DataOptions
    from harness.data.preprocessing import Preprocessing

    facts = task_kind(task).FACTS
    scaling = {} if band_scaling else {"scaling": {"method": facts.format_1_scaling}}
    preprocessing = Preprocessing.migrate_format_1({}, band_scaling, tile=facts.tile, **scaling)
    return DataOptions(preprocessing, split_method="name", check_scenes=False)


def reopen_validation(
    task: str, data: "DataInfo", tile: int, progress: Progress = SILENT
) -> Validation:
    """Open the scenes that a run or a baseline describes. Scenes added since are left out."""
    stored = replace(get_stored_options(data, tile), check_scenes=False)
    # Format 1 lists only its labelled scenes, so all scenes are tried as well.
    for listed in dict.fromkeys([frozenset(stored.known_splits), frozenset(data.splits_by_id)]):
        options = TaskOptions(stored=replace(stored, only_scenes=listed))
        validation = task_kind(task).open_validation(data.location, options, progress)
        if validation.data.fingerprint == data.fingerprint:
            return validation
    raise InputError(f"{data.location}: is not the data that was used. Restore it as it was.")
