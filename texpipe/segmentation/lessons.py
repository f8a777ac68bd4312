"""What one fit learns from, and what it is checked on."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy import ndimage
from skimage.measure import label

from texpipe.segmentation.examples import UNLABELLED, Example
from texpipe.segmentation.folds import FOLDS, Split, split_examples
from texpipe.segmentation.views import SIDE, Window, choose_windows

_CHECKED_WINDOWS = 24  # As an area, in windows of 256 x 256.
_CHECKED_SCORES = 40e6  # Pixels times classes. With many classes, smaller windows are checked.
_SPARSE = 0.25
_CLEARANCE = 17  # The side of the square around a pixel in which no border may be predicted, for a stroke to spread.


class Lessons(NamedTuple):
    examples: Sequence[Example]
    split: Split
    windows: list[Window]  # For the heads.
    checked: list[Window]  # For all that held-out labels decide.
    is_pasted: bool  # Whether the heads learn from mosaics.

    @classmethod
    def of(cls, examples: Sequence[Example], classes: int, most: int) -> Self:
        split, are_textures = split_examples(examples, classes), all(example.is_texture for example in examples)
        windows = candidates = choose_windows(examples, split, most)
        if (side := int(_CHECKED_SCORES**0.5 / classes) // 32 * 32) < SIDE:
            candidates = choose_windows(examples, split, classes, max(side, 32))
        areas = np.cumsum([window.labels.size for window in candidates]) / SIDE**2
        # Within a texture, one window is like the next.
        enough = np.searchsorted(
            areas, min(2 * classes, _CHECKED_WINDOWS) if are_textures else _CHECKED_WINDOWS, "right"
        )
        shows_all = np.cumsum([window.counts for window in candidates], axis=0).all(axis=1).argmax()
        return cls(examples, split, windows, candidates[: max(enough, shows_all + 1)], are_textures)

    @property
    def classes(self) -> int:
        return len(self.split.is_held)

    @property
    def counts(self) -> np.ndarray:
        """The windows' pixels by class."""
        return np.sum([window.counts for window in self.windows], axis=0)

    @property
    def area(self) -> int:
        return sum(window.labels.size for window in self.windows)

    @property
    def is_sparse(self) -> bool:
        return not self.is_pasted and bool(self.counts.sum() < _SPARSE * self.area)

    def spread(self, predicted: Sequence[np.ndarray], most: int) -> Self:
        """With the insides of the checked windows' `predicted` regions labelled too, where a stroke confirms them."""
        labels = {window.example: self.examples[window.example].labels.copy() for window in self.checked}
        folds = [each.copy() if number in labels else each for number, each in enumerate(self.split.folds)]
        for window, found in zip(self.checked, predicted, strict=True):
            regions, near = label(found, background=-1), window.folds_near()
            is_new = np.isin(regions, regions[found == window.labels]) & (window.labels == UNLABELLED) & (near < FOLDS)
            is_new &= ndimage.maximum_filter(found, _CLEARANCE) == ndimage.minimum_filter(found, _CLEARANCE)
            labels[window.example][window.tile.place][is_new] = found[is_new]
            folds[window.example][window.tile.place][is_new] = near[is_new]
        examples = [each._replace(labels=labels.get(number, each.labels)) for number, each in enumerate(self.examples)]
        split = self.split._replace(folds=folds)
        return self._replace(
            examples=examples, split=split, windows=choose_windows(examples, split, most), is_pasted=True
        )
