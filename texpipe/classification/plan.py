"""What is settled about a training set before any image is described."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from texpipe.classification.duplicates import Likeness, find_sources
from texpipe.classification.folds import REPEAT, Pieces
from texpipe.classification.settings import Tile, shortest_side, tile_side
from texpipe.classification.tiles import SLIGHT_OVERLAP, Described, strips_of
from texpipe.core.arrays import Array
from texpipe.core.errors import InputError
from texpipe.core.intensity import Facts, Profile, training_profile
from texpipe.descriptors.base import Descriptor, Examples, descriptor_name

_MOST_SAMPLED = 2000  # Images.


class Plan(NamedTuple):
    names: Array  # The sorted classes.
    classes: Array  # (n,) indices into them.
    sources: Array  # (n,) Images that share a number are never split by validation.
    repeats: Array  # (n,) Whether an image copies or overlaps one that is no repeat.
    profile: Profile
    tile: int  # The tiles' side, or 0 for whole images.
    side: int  # The shortest side of what is described.
    stand_in: str  # The name of a descriptor that replaces the one asked for, if any does.
    settings: dict[str, Any]  # The descriptor's, with nothing left open, so that every shard is described alike.
    notice: str  # One line that says why there is a stand-in.

    def pieces(self, described: Described) -> Pieces:
        images = described.images
        strips = np.where(self.repeats[images], REPEAT, strips_of(described, self.tile))
        return Pieces(self.classes[images], self.sources[images], images, strips, np.zeros_like(images))

    def unsplittable(self, facts: Sequence[Facts]) -> list[int]:
        """An image of each class that validation can hold nothing out of: it has one image, too small for two tiles."""
        distinct = (np.flatnonzero((self.classes == each) & ~self.repeats) for each in range(len(self.names)))
        lone = [int(members[0]) for members in distinct if len(members) == 1]
        return [at for at in lone if not self.tile or max(facts[at][:2]) < 2 * self.tile - SLIGHT_OVERLAP]


def _examples(facts: Sequence[Facts], likenesses: Sequence[Likeness], profile: Profile, tile: int) -> Examples:
    sampled = likenesses[:: len(likenesses) // _MOST_SAMPLED + 1]
    pixels = np.concatenate([profile.conform(each.pixels[None])[0] for each in sampled])
    sizes = np.array([(each.height, each.width) for each in facts])
    typical = int(np.median(sizes.min(axis=1)))
    return Examples(pixels, min(tile or typical, typical), int(np.ceil(sizes / (tile or sizes)).prod(axis=1).sum()))


def plan_training(
    facts: Sequence[Facts],
    likenesses: Sequence[Likeness],
    labels: Any,
    groups: Sequence[Any],
    tile: Tile,
    descriptor: Descriptor,
) -> Plan:
    names, classes = np.unique(labels, return_inverse=True)
    if len(names) < 2:
        raise InputError("At least two classes are needed.")
    profile = training_profile(facts)
    sources, repeats = find_sources(classes, groups, likenesses)
    descriptor, notice = descriptor.available()
    side = tile_side(tile, facts, classes, sources, repeats, descriptor.prefers_whole)
    settings = descriptor.suited(_examples(facts, likenesses, profile, side)).settings()
    stand_in = descriptor_name(descriptor) if notice else ""
    return Plan(
        names, classes, sources, repeats, profile, side, side or shortest_side(facts), stand_in, settings, notice
    )
