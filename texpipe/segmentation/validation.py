"""How well a segmenter does on labels that were held out from its fitting."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, Self

import numpy as np


class Place(NamedTuple):
    """A window of a training image, by its top left corner, and the class indices (h, w) predicted in it."""

    example: int
    top: int
    left: int
    predicted: np.ndarray


class Validation(NamedTuple):
    held_out: Literal["images", "strokes", "blocks"]
    confusion: np.ndarray  # (true, predicted) pixels, perhaps weighted. A class never held out has an empty row.
    worst: list[Place]  # Where held-out labels were missed most.
    unsure: list[Place]  # Where a new label would help most.

    def arrays(self) -> dict[str, Any]:
        """For a model file."""
        arrays = {"held_out": self.held_out, "confusion": self.confusion}
        for kind, places in (("worst", self.worst), ("unsure", self.unsure)):
            arrays[f"{kind}/corners"] = np.array([place[:3] for place in places], int).reshape(-1, 3)
            arrays |= {f"{kind}/{index}": place.predicted for index, place in enumerate(places)}
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any]) -> Self:
        worst, unsure = (
            [
                Place(example, top, left, arrays[f"{kind}/{index}"])
                for index, (example, top, left) in enumerate(arrays[f"{kind}/corners"].tolist())
            ]
            for kind in ("worst", "unsure")
        )
        return cls(arrays["held_out"].item(), arrays["confusion"], worst, unsure)
