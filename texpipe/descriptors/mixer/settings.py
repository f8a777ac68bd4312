"""Mixer's settings, with the paper's defaults."""

from typing import Annotated, Literal

from pydantic import Field, PositiveFloat

from texpipe.core.settings import Odd, Settings

Branch = Literal["direct", "mixed"]
BRANCHES: tuple[Branch, ...] = ("direct", "mixed")
Width = Annotated[int, Field(ge=1, le=4096)]


class MixerSettings(Settings):
    widths: tuple[Width, ...] = Field(default=(39, 109), min_length=1)
    gamma_direct: PositiveFloat = 1.0
    gamma_mixed: PositiveFloat = 1.0
    patch_size: Odd = 3
    branches: tuple[Branch, ...] = Field(default=BRANCHES, min_length=1)


class PyramidSettings(Settings):
    widths: tuple[Width, ...] = Field(default=(47, 31, 31), min_length=1)
    gammas: tuple[PositiveFloat, ...] = Field(default=(1e-4, 1e-2, 1.0), min_length=1)
