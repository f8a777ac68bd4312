"""How well a segmenter does on labels that were held out from its fitting."""

from typing import Literal, NamedTuple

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
