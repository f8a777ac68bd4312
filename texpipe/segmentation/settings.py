"""Settings of the segmenter and of the trainer."""

from typing import Literal, NamedTuple

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from texpipe.core.settings import Settings


class Optimiser(Settings):
    """The defaults are the paper's Adam (section 4). It does not average weights; `averaging` 0 does not either."""

    name: Literal["adam", "adamw"] = "adam"
    rate: PositiveFloat = 1e-3
    weight_decay: NonNegativeFloat = 1e-4
    betas: tuple[float, float] = (0.95, 0.999)
    schedule: Literal["constant", "one_cycle"] = "constant"
    averaging: float = Field(default=0.1, ge=0, le=1)


class Schedule(Settings):
    """The size of one network and of its training."""

    width: PositiveInt
    steps: PositiveInt
    batch: int = Field(ge=2)
    crop: int = Field(ge=32, multiple_of=16)


Effort = Literal["fast", "standard", "best"]


class Budget(NamedTuple):
    """What one effort spends. Pairs are for scenes and for patchworks of textures."""

    views: int  # Of each window, at most, for the heads.
    windows: int  # At most.
    viewed: int  # The area of all views, in windows of 256 x 256, as far as two views of each allow.
    head_steps: int
    head_width: int
    networks: tuple[int, int]
    steps: tuple[int, int]  # Of all networks together.


BUDGETS = {
    "fast": Budget(views=4, windows=64, viewed=48, head_steps=200, head_width=32, networks=(0, 0), steps=(0, 0)),
    "standard": Budget(
        views=8, windows=96, viewed=128, head_steps=700, head_width=48, networks=(2, 4), steps=(900, 1100)
    ),
    "best": Budget(
        views=8, windows=256, viewed=320, head_steps=1200, head_width=64, networks=(4, 8), steps=(4800, 3600)
    ),
}


class SegmenterSettings(Settings):
    effort: Effort = "standard"
    steps: PositiveInt | None = None
    min_region: NonNegativeInt | None = None
    smoothing: NonNegativeFloat | None = None
    backbone: str | None = "auto"
