"""Splits that never put one source on both sides."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

REPEAT = -1  # The strip of a piece that shares pixels with others of its source.


class Pieces(NamedTuple):
    """Where each feature vector comes from. Every field is (n,), of integers from 0."""

    classes: np.ndarray
    groups: np.ndarray  # Its source: an image, or images that belong together.
    images: np.ndarray
    strips: np.ndarray  # Which band of its image it lies in.
    zooms: np.ndarray  # Which magnification of its image it shows.

    def take(self, rows: np.ndarray) -> "Pieces":
        return Pieces(*(field[rows] for field in self))

    def in_lone_source(self) -> np.ndarray:
        """Whether a piece's class has only one source."""
        class_of_source = np.unique(np.stack([self.classes, self.groups]), axis=1)[0]
        return (np.bincount(class_of_source) == 1)[self.classes]

    def _in_split_source(self) -> np.ndarray:
        return np.isin(self.groups, self.groups[self.in_lone_source()])

    def validated(self) -> np.ndarray:
        """The rows that validation uses: all, but for repeats in a source that has to be split."""
        return np.flatnonzero(~(self._in_split_source() & (self.strips == REPEAT)))

    def blocks(self) -> np.ndarray:
        """The parts that are held out whole: sources, but of a class's only source its images, or its one's strips."""
        is_split = self._in_split_source()
        by_strip = (
            is_split & (np.bincount(np.unique(np.stack([self.classes, self.images]), axis=1)[0]) == 1)[self.classes]
        )
        keys = [self.groups, np.where(is_split, self.images, 0), np.where(by_strip, self.strips, 0)]
        return np.unique(keys, axis=1, return_inverse=True)[1]

    def units(self) -> np.ndarray:
        """The parts that get one prediction each: images, or tiles if any source is split by area."""
        return (
            np.arange(len(self.images))
            if self.in_lone_source().any()
            else np.unique(self.images * (self.zooms.max() + 1) + self.zooms, return_inverse=True)[1]
        )


def folds(pieces: Pieces, count: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield (training, held-out) rows. Each block goes to the fold that has least of its classes so far."""
    pieces = pieces.take(rows := pieces.validated())
    blocks = pieces.blocks()
    members = np.split(pieces.classes[np.argsort(blocks, kind="stable")], np.cumsum(np.bincount(blocks))[:-1])
    filled = np.zeros((count, pieces.classes.max() + 1))
    class_sizes, totals = np.bincount(pieces.classes), np.zeros(count)
    fold_of = np.empty(len(members), int)
    for block in np.random.default_rng(0).permutation(len(members)):
        classes, sizes = np.unique(members[block], return_counts=True)
        fold_of[block] = fold = np.lexsort((totals, (filled[:, classes] / class_sizes[classes]).sum(axis=1)))[0]
        filled[fold, classes] += sizes
        totals[fold] += sizes.sum()
    for fold in np.unique(fold_of):
        is_held_out = fold_of[blocks] == fold
        if not is_held_out.all():
            yield rows[~is_held_out], rows[is_held_out]
