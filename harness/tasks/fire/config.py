"""From one flat set of parameters to a network, a recipe and perhaps a pretraining."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from harness.errors import InputError
from harness.models.config import (
    FAMILIES,
    DenseMaeConfig,
    NetworkConfig,
    OwnFamilyConfig,
    UnetConfig,
    UnetPlusPlusConfig,
)
from harness.storage import value_digest
from harness.tasks.task import Params
from harness.training.config import Effort, Pretraining, Recipe
from harness.user_files import suggest, validate

LOCAL_CROP, MULTI_SCALE_CROP, WIDE_CROP = 32, 64, 96


@dataclass(frozen=True)
class FireConfig:
    network: NetworkConfig
    recipe: Recipe
    pretraining: Pretraining

    @property
    def identity(self) -> str:
        """Leaves out the parameters that others make irrelevant."""
        network = self.network.model_dump()
        if isinstance(self.network, DenseMaeConfig):
            network["dilations"] = self.network.body_dilations
            if self.network.head in ("linear", "context"):
                del network["head_blocks"]
            if self.network.head == "linear":
                del network["head_width"]
        # Folders of `train` store this identity, some of them from before these parameters.
        recipe = self.recipe.model_dump()
        for added in ("high_pass", "extremes", "level_input", "contrast_input"):
            if network.get(added) == 0:
                del network[added]
        if isinstance(self.network, UnetPlusPlusConfig) and not self.network.compress_input:
            del network["compress_input"]
        if self.recipe.large_fire_share == Recipe().large_fire_share:
            del recipe["large_fire_share"]
        pretraining = None if self.recipe.transfer == "random" else self.pretraining_identity
        return value_digest([network, recipe, pretraining])

    @property
    def pretraining_identity(self) -> dict[str, Any]:
        is_hybrid = self.pretraining.pretraining == "hybrid"
        values = self.pretraining.model_dump()
        return {key: value for key, value in values.items() if is_hybrid or "ema_" not in key}

    def crop(self, effort: Effort, tile: int) -> int:
        network = self.network
        if self.recipe.crop:
            return self.recipe.crop
        if isinstance(network, DenseMaeConfig | UnetConfig) and network.norm != "group":
            multi_scale = isinstance(network, UnetConfig) and network.total_stride > 4
            return MULTI_SCALE_CROP if multi_scale else LOCAL_CROP
        # GroupNorm and squeeze-excitation see the whole crop, which must then resemble a tile.
        return tile if effort.batch_pixels >= 8 * tile**2 else min(WIDE_CROP, tile)


def parse_config(params: Params, where: str, sources: Mapping[str, str]) -> FireConfig:
    """`sources` holds the text of the Python files that the parameters name."""
    rest = dict(params)
    family = str(rest.pop("family", "densemae"))
    recipe, pretraining = (_take(model, rest) for model in (Recipe, Pretraining))
    network: NetworkConfig
    if family in sources:
        network = OwnFamilyConfig(target=family, source=sources[family], arguments=rest)
    elif model := FAMILIES.get(family.lower()):
        known = [*model.model_fields, *Recipe.model_fields, *Pretraining.model_fields, "family"]
        for key in rest.keys() - known:
            raise InputError(f"{where}: unknown key '{key}' for {family}. {suggest(key, known)}")
        network = validate(model, rest, where)
    else:
        raise InputError(f"{where}: unknown family '{family}'. {suggest(family, FAMILIES)}")
    config = FireConfig(
        network, validate(Recipe, recipe, where), validate(Pretraining, pretraining, where)
    )
    if config.recipe.transfer != "random" and not isinstance(network, DenseMaeConfig):
        raise InputError(f"{where}: only densemae can be pretrained. Set transfer to 'random'.")
    return config


def _take(model: type[BaseModel], values: dict[str, Any]) -> dict[str, Any]:
    return {key: values.pop(key) for key in model.model_fields if key in values}
