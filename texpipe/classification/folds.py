"""Splits that never put one source on both sides."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

REPEAT = -1  # The strip of a piece that shares pixels with others of its source.


def _numbered(*keys: np.ndarray) -> np.ndarray:
    """Each row's rank among the distinct combinations of integer `keys`."""
    ranks = np.zeros(len(keys[0]), int)
    for key in keys:
        ranks = np.unique(ranks * (np.ptp(key) + 1) + key - key.min(), return_inverse=True)[1]
    return ranks


def distinct_per_class(classes: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """How many different `keys` each class has."""
    return np.bincount(classes[np.unique(_numbered(classes, keys), return_index=True)[1]])


class Pieces(NamedTuple):
    """Where each feature vector comes from. Every field is (n,), of integers from 0."""

    classes: np.ndarray
    groups: np.ndarray  # Its source: an image, or images that belong together.
    images: np.ndarray
    strips: np.ndarray  # Which band of its image it lies in.
    zooms: np.ndarray  # Which magnification of its image it shows.

    def take(self, rows: np.ndarray) -> Pieces:
        return Pieces(*(field[rows] for field in self))

    def in_lone_source(self) -> np.ndarray:
        """Whether a piece's class has only one source."""
        return (distinct_per_class(self.classes, self.groups) == 1)[self.classes]

    def _in_split_source(self) -> np.ndarray:
        return np.isin(self.groups, self.groups[self.in_lone_source()])

    def validated(self) -> np.ndarray:
        """The rows that validation uses: all, but for repeats in a source that has to be split."""
        return np.flatnonzero(~(self._in_split_source() & (self.strips == REPEAT)))

    def blocks(self) -> np.ndarray:
        """The parts that are held out whole: sources, but of a class's only source its images, or its one's strips."""
        is_split = self._in_split_source()
        by_strip = is_split & (distinct_per_class(self.classes, self.images) == 1)[self.classes]
        return _numbered(self.groups, np.where(is_split, self.images, 0), np.where(by_strip, self.strips, 0))

    def units(self) -> np.ndarray:
        """The parts that get one prediction each: images, or tiles if any source is split by area."""
        return np.arange(len(self.images)) if self.in_lone_source().any() else _numbered(self.images, self.zooms)


def folds(pieces: Pieces, count: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield (training, held-out) rows. Each block goes to the fold that has least of its classes so far."""
    pieces = pieces.take(rows := pieces.validated())
    blocks = pieces.blocks()
    members: list[list[int]] = [[] for _ in range(blocks.max() + 1)]
    for block, each in zip(blocks.tolist(), pieces.classes.tolist(), strict=True):
        members[block].append(each)
    sizes, filled = np.bincount(pieces.classes).tolist(), [Counter[int]() for _ in range(count)]
    totals, fold_of = [0] * count, np.empty(len(members), int)
    for block in np.random.default_rng(0).permutation(len(members)).tolist():
        shares = [sum(own[each] / sizes[each] for each in set(members[block])) for own in filled]
        fold_of[block] = fold = min(zip(shares, totals, range(count), strict=True))[2]
        filled[fold].update(members[block])
        totals[fold] += len(members[block])
    for fold in np.unique(fold_of):
        is_held_out = fold_of[blocks] == fold
        if not is_held_out.all():
            yield rows[~is_held_out], rows[is_held_out]
