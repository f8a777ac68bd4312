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
Networks = tuple[int, int]  # How many, and the steps of each.


class Budget(NamedTuple):
    """What one effort spends. Pairs are for scenes and for patchworks of textures."""

    views: int  # Of each window, at most, for the heads.
    windows: int  # At most.
    viewed: int  # The area of all views, in windows of 256 x 256, as far as two views of each allow.
    token_pitch: float  # Pixels between a transformer's tokens.
    head_steps: int
    head_widths: tuple[int, int]
    learns_between_strokes: bool
    networks: tuple[Networks, Networks]
    networks_without_weights: tuple[Networks, Networks]


BUDGETS = {
    "fast": Budget(
        views=4,
        windows=64,
        viewed=48,
        token_pitch=32,
        head_steps=200,
        head_widths=(32, 16),
        learns_between_strokes=False,
        networks=((0, 0), (0, 0)),
        networks_without_weights=((0, 0), (1, 250)),
    ),
    "standard": Budget(
        views=12,
        windows=96,
        viewed=192,
        token_pitch=21,
        head_steps=600,
        head_widths=(48, 48),
        learns_between_strokes=True,
        networks=((1, 320), (4, 200)),
        networks_without_weights=((2, 400), (4, 275)),
    ),
    "best": Budget(
        views=12,
        windows=256,
        viewed=480,
        token_pitch=16,
        head_steps=1200,
        head_widths=(64, 64),
        learns_between_strokes=True,
        networks=((4, 1200), (8, 450)),
        networks_without_weights=((4, 1200), (8, 450)),
    ),
}


class SegmenterSettings(Settings):
    effort: Effort = "standard"
    steps: PositiveInt | None = None
    min_region: NonNegativeInt | None = None
    smoothing: NonNegativeFloat | None = None
    backbone: str | None = "auto"
