"""Which labels are held out together: whole images, or else whole strokes or blocks."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from skimage.measure import label

from texpipe.core.tiling import tiles
from texpipe.segmentation.examples import Example

FOLDS = 4
NEVER = -1  # The fold of pixels that are never held out.
_BLOCKS_A_SIDE, _LEAST_BLOCK = 4, 32
_DENSE = 0.25  # Maps with more than this share labelled are not strokes.
_GAP = 6  # Labels this close to another block are learned from, but not scored.

Kind = Literal["images", "strokes", "blocks"]


class Split(NamedTuple):
    """Each example's map (H, W) of folds, and of whether a pixel may be scored."""

    kind: Kind
    folds: list[np.ndarray]
    is_clear: list[np.ndarray]
    is_held: np.ndarray  # By class. One that lies in a single fold is never held out, or no model would know it.

    def of(self, number: int, labels: np.ndarray, window: tuple[slice, slice]) -> np.ndarray:
        """The folds of a window of example `number` that has `labels`."""
        return np.where((labels < 0) | self.is_held[labels.clip(0)], self.folds[number][window], NEVER)


def _deal(counts: np.ndarray) -> np.ndarray:
    """A fold for each unit, from its pixels by class (units, classes), that shares out every class, rare ones first."""
    shares = counts / counts.sum(axis=0).clip(1)
    filled, sizes, folds = np.zeros((FOLDS, counts.shape[1])), np.zeros(FOLDS), np.zeros(len(counts), np.int8)
    for unit in np.argsort(-shares.max(axis=1), kind="stable"):
        folds[unit] = fold = np.argmin(filled @ shares[unit] + 1e-9 * sizes)
        filled[fold] += shares[unit]
        sizes[fold] += 1
    return folds if len(counts) > FOLDS else np.arange(len(counts), dtype=np.int8)


def _blocks(example: Example) -> tuple[np.ndarray, np.ndarray]:
    shape = example.labels.shape
    side = max(-(-max(shape) // (2 if example.is_texture else _BLOCKS_A_SIDE)), _LEAST_BLOCK)
    units, is_clear = np.zeros(shape, np.int8), np.zeros(shape, bool)
    for unit, tile in enumerate(tiles(shape, side, remainder="even")):
        units[tile.place] = unit
        rows, columns = (
            slice(each.start and each.start + _GAP, None if each.stop == size else each.stop - _GAP)
            for each, size in zip(tile.place, shape, strict=True)
        )
        is_clear[rows, columns] = True
    return units, is_clear


def _split_by(kind: Kind, examples: Sequence[Example], classes: int) -> Split:
    units, is_clear, counts = [], [], []
    for example in examples:
        labels = example.labels
        own, clear = np.broadcast_to(0, labels.shape), np.broadcast_to(True, labels.shape)
        if kind == "strokes":
            own = label(labels.clip(-1), background=-1)
        elif kind == "blocks":
            own, clear = _blocks(example)
        count = np.zeros((int(own.max()) + 1) * classes, int)
        for place, _, _ in tiles(labels.shape, 1024):
            is_labelled = labels[place] >= 0
            pairs = own[place][is_labelled].astype(int) * classes + labels[place][is_labelled]
            count += np.bincount(pairs, minlength=len(count))
        units.append(own)
        is_clear.append(clear)
        counts.append(count.reshape(-1, classes))
    table = np.concatenate(counts)
    dealt, is_used = np.zeros(len(table), np.int8), table.any(axis=1)
    dealt[is_used] = _deal(table[is_used])
    is_held = np.sum([table[dealt == fold].any(axis=0) for fold in range(FOLDS)], axis=0) > 1
    by_example = np.split(dealt, np.cumsum([len(each) for each in counts])[:-1])
    folds = [
        np.broadcast_to(own[0], each.shape) if kind == "images" else own[each]
        for own, each in zip(by_example, units, strict=True)
    ]
    return Split(kind, folds, is_clear, is_held)


def split_examples(examples: Sequence[Example], classes: int) -> Split:
    """By images if most classes lie in several, or else by strokes or blocks, whichever holds out more classes."""
    split = _split_by("images", examples, classes)
    if split.is_held.mean() > 0.5:
        return split
    if all((example.labels >= 0).mean() < _DENSE for example in examples):
        split = _split_by("strokes", examples, classes)
    if split.kind == "strokes" and split.is_held.all():
        return split
    return max(split, _split_by("blocks", examples, classes), key=lambda each: each.is_held.sum())
