"""Settings of the curvelet stages."""

from typing import Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from texpipe.core.settings import Odd, Settings

ThresholdRule = Literal["otsu", "mean", "halfnormal", "empirical", "kmeans"]


class Detection(Settings):
    """How boundaries are found on one texture. The defaults are those of pyewt 1.0.0."""

    rule: ThresholdRule = "otsu"
    step: float = Field(default=0.16, gt=0, le=2)
    log: bool = False
    remove_mean: bool = False


class Merging(Settings):
    """The narrowest supports that merging leaves, in radians (T in the paper's Algorithm 1).

    With `narrow_low_pass`, the support that starts at frequency 0 may be narrower.
    """

    radial: NonNegativeFloat = 0.2
    angular: NonNegativeFloat = 0.07
    narrow_low_pass: bool = False


class Energy(Settings):
    """How coefficients become features (the paper's section 2.4)."""

    window: Odd = 1
    low_pass: bool = False
    whitening: Literal["image", "dictionary"] = "image"
    log: bool = False
    ridge: PositiveFloat = 1e-6
    signed: bool = False  # The coefficients themselves, in place of their energies. This is not the paper's method.

    @model_validator(mode="after")
    def _signs_are_not_energies(self) -> Self:
        if self.signed and (self.window > 1 or self.log):
            raise ValueError("signed coefficients take no window and no log")
        return self
