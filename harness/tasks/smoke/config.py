"""From one flat set of parameters to a student and its recipe."""

from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from harness.errors import InputError
from harness.models.config import WiseConfig
from harness.storage import value_digest
from harness.tasks.task import Params
from harness.training.config import Effort, Rates
from harness.user_files import suggest, validate

TeacherName = Literal["resnet18", "resnet50"]
MAX_BATCH = 16


class SmokeEffort(Effort, frozen=True):
    """`pretrain_steps` are the teacher's."""

    teacher: TeacherName
    teacher_shrink: int

    def tiles_per_step(self, side: int) -> int:
        return min(MAX_BATCH, self.batch(side))


class SmokeRecipe(Rates, frozen=True):
    # Of the teacher's maps in the loss; 0 trains without a teacher.
    map_weight: float = Field(default=4.0, ge=0, le=100)
    # None suits it to the hardware.
    teacher: TeacherName | None = None


@dataclass(frozen=True)
class SmokeConfig:
    network: WiseConfig
    recipe: SmokeRecipe

    @property
    def identity(self) -> str:
        """Leaves out the parameters that others make irrelevant."""
        network = self.network.model_dump(exclude=None if self.network.branches else {"dilation"})
        recipe = self.recipe.model_dump(exclude=None if self.recipe.map_weight else {"teacher"})
        return value_digest([network, recipe])


def parse_config(params: Params, where: str) -> SmokeConfig:
    rest = dict(params)
    if (family := str(rest.pop("family", "wise"))).lower() != "wise":
        raise InputError(f"{where}: the smoke task has no family '{family}'. Use 'wise'.")
    known = [*WiseConfig.model_fields, *SmokeRecipe.model_fields]
    for key in rest.keys() - known:
        raise InputError(f"{where}: unknown key '{key}' for wise. {suggest(key, known)}")
    recipe = {key: rest.pop(key) for key in SmokeRecipe.model_fields if key in rest}
    return SmokeConfig(validate(WiseConfig, rest, where), validate(SmokeRecipe, recipe, where))
