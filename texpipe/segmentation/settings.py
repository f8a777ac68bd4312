"""Settings of the trainer."""

from typing import Literal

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
EFFORT_STEPS = {"fast": 330, "standard": 1800, "best": 3600}


class SegmenterSettings(Settings):
    effort: Effort = "standard"
    steps: PositiveInt | None = None
    min_region: NonNegativeInt = 100
    backbone: str | None = None
