"""Settings of the classifier, and the rule that picks its tile size."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, field_validator

from texpipe.classification.folds import distinct_per_class
from texpipe.core.intensity import MIN_SIDE, Facts
from texpipe.core.settings import Settings, one_of
from texpipe.descriptors import DEFAULT_DESCRIPTOR, DESCRIPTORS

Tile = Literal["auto"] | int

# With fewer sources than this in some class, tiles show how a class varies better than whole images can.
_ENOUGH_SOURCES = 5
_PLENTY_OF_IMAGES = 1000
_SMALLEST_TILE, _LARGEST_TILE = 32, 128


class ClassifierSettings(Settings):
    descriptor: Annotated[str, one_of(DESCRIPTORS)] = DEFAULT_DESCRIPTOR
    descriptor_settings: dict[str, Any] = Field(default_factory=dict)
    tile: Tile = "auto"

    @property
    def exported_descriptor(self) -> str:
        """For `features`, whose columns must depend neither on the images nor on the weights at hand."""
        return "fused" if self.descriptor == "auto" else self.descriptor

    @field_validator("tile", mode="before")
    @classmethod
    def _check_tile(cls, tile: Any) -> Any:
        if tile != "auto" and not (str(tile).isdigit() and int(tile) not in range(1, MIN_SIDE)):
            raise ValueError(f"must be auto, 0, or a side of at least {MIN_SIDE} pixels")
        return tile


def shortest_side(facts: Sequence[Facts]) -> int:
    return min(min(each.height, each.width) for each in facts)


def tile_side(
    setting: Tile,
    facts: Sequence[Facts],
    classes: np.ndarray,
    sources: np.ndarray,
    repeats: np.ndarray,
    prefers_whole: bool,
) -> int:
    """The side of the tiles, or 0 for whole images. It depends on sizes and counts alone, not on any pixel."""
    if setting != "auto":
        return setting
    fewest = distinct_per_class(classes, sources).min()
    are_few = not prefers_whole and fewest < _ENOUGH_SOURCES and len(facts) < _PLENTY_OF_IMAGES
    shortest = shortest_side(facts)
    if shortest // 2 < _SMALLEST_TILE or not (are_few or np.bincount(classes[~repeats]).min() == 1):
        return 0
    return min(-(-shortest // 2), max(_LARGEST_TILE, -(-shortest // 3) if prefers_whole else 0))
