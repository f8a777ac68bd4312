"""Settings of the classifier, and the rule that picks its tile size."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, field_validator

from texpipe.core.intensity import MIN_SIDE, Facts
from texpipe.core.settings import Settings, one_of
from texpipe.descriptors import DEFAULT_DESCRIPTOR, DESCRIPTORS

Tile = Literal["auto"] | int

# With fewer sources than this in some class, tiles show how a class varies better than whole images can.
_ENOUGH_SOURCES = 5
_SMALLEST_TILE, _LARGEST_TILE = 32, 128


class ClassifierSettings(Settings):
    descriptor: Annotated[str, one_of(DESCRIPTORS)] = DEFAULT_DESCRIPTOR
    descriptor_settings: dict[str, Any] = Field(default_factory=dict)
    tile: Tile = "auto"

    @field_validator("tile", mode="before")
    @classmethod
    def _check_tile(cls, tile: Any) -> Any:
        if tile != "auto" and not (str(tile).isdigit() and int(tile) not in range(1, MIN_SIDE)):
            raise ValueError(f"must be auto, 0, or a side of at least {MIN_SIDE} pixels")
        return tile


def shortest_side(facts: Sequence[Facts]) -> int:
    return min(min(each.height, each.width) for each in facts)


def tile_side(setting: Tile, facts: Sequence[Facts], classes: np.ndarray, groups: np.ndarray) -> int:
    """The side of the tiles, or 0 for whole images. It depends on sizes and counts alone, not on any pixel."""
    if setting != "auto":
        return setting
    sources = np.bincount(np.unique(np.stack([classes, groups]), axis=1)[0])
    side = shortest_side(facts) // 2
    return min(side, _LARGEST_TILE) if sources.min() < _ENOUGH_SOURCES and side >= _SMALLEST_TILE else 0
