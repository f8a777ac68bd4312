"""What is settled about a training set before any image is described."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from texpipe.classification.duplicates import Likeness, source_groups
from texpipe.classification.folds import Pieces
from texpipe.classification.settings import Tile, shortest_side, tile_side
from texpipe.classification.tiles import Described, strips_of
from texpipe.core.arrays import Array
from texpipe.core.errors import InputError
from texpipe.core.intensity import Facts, Profile, training_profile


class Plan(NamedTuple):
    names: Array  # The sorted classes.
    classes: Array  # (n,) indices into them.
    sources: Array  # (n,) Images that share a number are never split by validation.
    profile: Profile
    tile: int  # The tiles' side, or 0 for whole images.
    side: int  # The shortest side of what is described.

    def pieces(self, described: Described) -> Pieces:
        images = described.images
        return Pieces(self.classes[images], self.sources[images], images, strips_of(described))


def plan_training(
    facts: Sequence[Facts], likenesses: Sequence[Likeness], labels: Any, groups: Sequence[Any], tile: Tile
) -> Plan:
    names, classes = np.unique(labels, return_inverse=True)
    if len(names) < 2:
        raise InputError("At least two classes are needed.")
    profile = training_profile(facts)
    sources = source_groups(classes, groups, likenesses)
    side = tile_side(tile, facts, classes, sources)
    return Plan(names, classes, sources, profile, side, side or shortest_side(facts))
