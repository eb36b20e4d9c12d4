"""The parameters of each model family. Reading them needs no torch."""

from typing import Any, Literal, Self

from pydantic import BaseModel, Field, field_validator, model_validator

Norm = Literal["group", "batch", "none"]
Activation = Literal["gelu", "relu", "silu"]
MAX_TOTAL_STRIDE = 16


class Parameters(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    """Values that users write, where 'DW-Res' and 'dwres' are the same choice."""

    @field_validator("*", mode="before")
    @classmethod
    def _plain_choice(cls, value: Any) -> Any:
        is_word = isinstance(value, str) and value[:1].isalpha()
        return "".join(filter(str.isalnum, value.lower())) if is_word else value


class EncoderConfig(Parameters, frozen=True):
    """The defaults are Table 2 of the DenseMAE paper."""

    embedding: int = Field(default=64, ge=1, le=512)
    width: float = Field(default=1.0, gt=0, le=4)
    depth: int = Field(default=5, ge=0, le=12)
    # Of the body's convolutions, repeated as needed.
    dilations: str = Field(
        default="1-1-1-2-1", pattern=r"^[1-8](-[1-8])*$", coerce_numbers_to_str=True
    )
    norm: Norm = "group"
    activation: Activation = "gelu"
    compress_input: bool = False

    @property
    def body_dilations(self) -> list[int]:
        pattern = [int(rate) for rate in self.dilations.split("-")]
        return [pattern[number % len(pattern)] for number in range(self.depth)]

    def channels(self, at_full_width: int) -> int:
        return max(4, round(at_full_width * self.width / 4) * 4)


class DenseMaeConfig(EncoderConfig, frozen=True):
    head: Literal["linear", "context", "trt", "dwres"] = "dwres"
    head_width: int = Field(default=32, ge=1, le=512)
    head_blocks: int = Field(default=3, ge=1, le=8)
    refinement: bool = True
    l2_normalise: bool = False

    @property
    def encoder(self) -> EncoderConfig:
        return EncoderConfig(**self.model_dump(include=set(EncoderConfig.model_fields)))


class UnetPlusPlusConfig(Parameters, frozen=True):
    depth: int = Field(default=3, ge=2, le=4)
    head_width: int = Field(default=32, ge=1, le=512)
    refinement: bool = True
    deep_supervision: bool = False
    compress_input: bool = False


class UnetConfig(Parameters, frozen=True):
    channels: int = Field(default=16, ge=1, le=256)
    stride: Literal[1, 2, 4] = 2
    levels: int = Field(default=2, ge=1, le=5)
    blocks: int = Field(default=1, ge=1, le=6)
    norm: Norm = "batch"
    activation: Activation = "relu"
    compress_input: bool = True
    # The side of the window whose mean is taken from each pixel; 0 for none.
    high_pass: Literal[0, 3, 5, 7, 9] = 0
    # The side of the window whose hottest and coldest pixel each is compared with; 0 for none.
    extremes: Literal[0, 3, 5, 7, 9] = 0
    # Adds the unfiltered image as a channel. The filters are zero inside a large saturated fire.
    level_input: bool = False
    # The side of the window for a channel of contrast relative to local texture; 0 for none.
    contrast_input: Literal[0, 5, 7, 9] = 0

    @property
    def total_stride(self) -> int:
        return self.stride << (self.levels - 1)

    @model_validator(mode="after")
    def _fits_a_tile(self) -> Self:
        if self.total_stride > MAX_TOTAL_STRIDE:
            raise ValueError(
                f"stride {self.stride} with {self.levels} levels shrinks a tile more than "
                f"{MAX_TOTAL_STRIDE} times. Use fewer levels"
            )
        return self


class WiseConfig(Parameters, frozen=True):
    """The defaults are WISE-M, Table A.1 of the WISE paper."""

    width: float = Field(default=0.75, gt=0, le=4)
    # Tiles are averaged down by this factor first. Smoke is wide and smooth.
    shrink: Literal[1, 2, 4, 8] = 1
    attention: bool = True
    # Of the Lite-ASPP's dilated branches; the n-th has n times the dilation.
    branches: int = Field(default=2, ge=0, le=4)
    dilation: int = Field(default=2, ge=1, le=12)
    map_head: Literal["fine", "coarse"] = "fine"
    norm: Norm = "group"


class OwnFamilyConfig(BaseModel, frozen=True):
    """A user's function or class, as 'file.py:name', and its keyword arguments."""

    target: str
    source: str
    arguments: dict[str, Any]


NetworkConfig = DenseMaeConfig | UnetPlusPlusConfig | UnetConfig | WiseConfig | OwnFamilyConfig
FAMILIES: dict[str, type[DenseMaeConfig | UnetPlusPlusConfig | UnetConfig]] = {
    "densemae": DenseMaeConfig,
    "unetpp": UnetPlusPlusConfig,
    "unet": UnetConfig,
}
