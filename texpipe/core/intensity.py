"""The channels and intensity scale that a model was trained on, and bringing other images to them."""

from collections.abc import Sequence
from itertools import permutations
from typing import NamedTuple, Self

import numpy as np

from texpipe.core.arrays import LUMA, full_scale
from texpipe.core.errors import refuse

MIN_SIDE = 16
# An image is on another scale if even its brightest pixel is this far below the dimmest training image's mean,
# or if its mean is this far above the brightest training pixel.
_SCALE_FACTOR = 4
_WHITES = (1, 255, 4095)
_OVERSHOOT = 1.25  # What filtering or resizing adds to white.


class Facts(NamedTuple):
    """One image's kept area. Values are after integers are scaled to [0, 1]; RGB that is all grey has 1 channel."""

    height: int
    width: int
    channels: int
    dtype: str
    low: float
    high: float
    level: float  # The mean magnitude.

    @property
    def size(self) -> int:
        return self.height * self.width * self.channels

    @classmethod
    def of(cls, image: np.ndarray, mask: np.ndarray | None = None) -> Self:
        """For an image (H, W, C) and its mask (H, W)."""
        height, width, channels = image[bounding_box(mask)].shape
        values = image
        if mask is not None:  # In bands, since indexing by a mask takes 16 bytes a pixel.
            values = np.concatenate([image[top : top + 256][mask[top : top + 256]] for top in range(0, len(mask), 256)])
        if channels == 3 and all(np.array_equal(values[..., 0], values[..., other]) for other in (1, 2)):
            channels = 1
        magnitudes = values if values.dtype.kind in "bu" else np.abs(values)
        statistics = np.array([values.min(), values.max(), magnitudes.mean(dtype=np.float64)], float)
        return cls(height, width, channels, image.dtype.name, *(statistics / full_scale(image)).tolist())


def bounding_box(mask: np.ndarray | None) -> tuple[slice, slice]:
    if mask is None:
        return slice(None), slice(None)
    rows, columns = np.flatnonzero(mask.any(axis=1)), np.flatnonzero(mask.any(axis=0))
    return slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)


class Profile(NamedTuple):
    """What a model's training images had in common."""

    channels: int
    low: float
    high: float
    dimmest: float
    dtypes: list[str]

    @classmethod
    def summarise(cls, facts: Sequence[Facts]) -> Self:
        counts = [each.channels for each in facts]
        commonest = max(set(counts), key=counts.count)
        return cls(
            channels=3 if commonest == 1 and 3 in counts else commonest,
            low=min(each.low for each in facts),
            high=max(each.high for each in facts),
            dimmest=min(each.level for each in facts),
            dtypes=sorted({each.dtype for each in facts}),
        )

    def _scale_problem(self, facts: Facts) -> str:
        peak, own_peak = max(self.high, -self.low), max(facts.high, -facts.low)
        # Between 8-bit images there is only one scale, and a black image is on all of them.
        if {facts.dtype, *self.dtypes} <= {"uint8", "bool"} or not own_peak or not peak:
            return ""
        if facts.level <= _SCALE_FACTOR * peak and _SCALE_FACTOR * own_peak >= self.dimmest:
            return ""
        return (
            f"its values ({facts.low:.4g} to {facts.high:.4g}, from {facts.dtype}) are on another "
            "scale than the training "
            f"images' ({self.low:.4g} to {self.high:.4g}, from {', '.join(self.dtypes)}). Rescale "
            "it; integers count as "
            "shares of their type's range, and floats as given."
        )

    def problem(self, facts: Facts, check_scale: bool = True) -> str:
        """Why a model with this profile cannot take an image; empty if it can."""
        if min(facts.height, facts.width) < MIN_SIDE:
            return (
                f"too small: {facts.width} x {facts.height} pixels are in use, and at least {MIN_SIDE} "
                f"x {MIN_SIDE} are needed."
            )
        if facts.channels != self.channels and {facts.channels, self.channels} != {1, 3}:
            return f"it has {facts.channels} channels, but the model takes {self.channels}. Convert or remove it."
        return self._scale_problem(facts) if check_scale else ""

    def check(self, facts: Sequence[Facts]) -> None:
        refuse([f"Image {index}: {problem}" for index, each in enumerate(facts) if (problem := self.problem(each))])

    def conform(self, image: np.ndarray) -> np.ndarray:
        """An image (H, W, C) with the model's channels, on the scale 0 to 255 that descriptors expect."""
        # Signed and unsigned integers of one size hold the same numbers, not the same shares.
        twin = np.empty(0, self.dtypes[0])
        is_twin = len(self.dtypes) == 1 and twin.dtype.name.lstrip("u") == image.dtype.name.lstrip("u")
        white = full_scale(twin if is_twin else image)
        if image.dtype != np.uint8 or white != 255:
            image = np.multiply(image, 255 / white, out=np.empty(image.shape, np.float32), dtype=np.float64)
        if image.shape[2] == 3 and self.channels == 1:
            # Written about the red channel, so that grey stored as RGB keeps its exact values.
            red = image[..., :1]
            return red + (image[..., 1:] - red.astype(np.float32)) @ LUMA[1:, None]
        return np.broadcast_to(image, (*image.shape[:2], self.channels))


def _on_smaller_scale(facts: Sequence[Facts], members: Sequence[int]) -> dict[int, str]:
    """Among images of one type, those that just fill a usual range, such as 0 to 1, which all the others far exceed."""
    dtype = facts[members[0]].dtype
    unit = full_scale(np.empty(0, dtype))
    for white in _WHITES:
        inside = [index for index in members if facts[index].high * unit <= _OVERSHOOT * white]
        levels = [facts[index].level * unit for index in set(members).difference(inside)]
        is_filled = any(facts[index].high * unit > white / 2 for index in inside)
        if is_filled and levels and min(levels) > 2 * white and (white > 1 or dtype.startswith("float")):
            message = (
                f"its values (up to {white}) are on another scale than those of the other {dtype} images (up to "
                f"{max(facts[index].high for index in members) * unit:.4g}). Save them all on one scale."
            )
            return dict.fromkeys(inside, message)
    return {}


def training_problems(facts: Sequence[Facts], names: Sequence[str]) -> list[str]:
    """Why images cannot be trained on together, each under its name."""
    common = Profile.summarise(facts)
    problems = {index: common.problem(each, check_scale=False) for index, each in enumerate(facts)}
    members = {dtype: [index for index, each in enumerate(facts) if each.dtype == dtype] for dtype in common.dtypes}
    for fewer, more in permutations(members.values(), 2):
        if (len(fewer), more[0]) < (len(more), fewer[0]):
            others = Profile.summarise([facts[index] for index in more])._replace(channels=common.channels)
            problems |= {index: problems[index] or others.problem(facts[index]) for index in fewer}
    for dtype in (dtype for dtype in members if f"u{dtype}" in members):
        problems[members[dtype][0]] = (
            f"it is {dtype}, and others are u{dtype}, whose white is twice as high. Convert it."
        )
    for alike in members.values():
        problems |= _on_smaller_scale(facts, alike)
    return [f"{names[index]}: {problem}" for index, problem in problems.items() if problem]


def training_profile(facts: Sequence[Facts]) -> Profile:
    refuse(training_problems(facts, [f"Image {index}" for index in range(len(facts))]))
    return Profile.summarise(facts)
