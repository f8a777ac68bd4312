"""The interface of all descriptors."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags

from texpipe.arrays import Batch, as_batch, as_masks
from texpipe.errors import InputError


class Descriptor(TransformerMixin, BaseEstimator):
    """Turns each image into one feature vector. Nothing is learned, so `fit` may be skipped."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = True
        return tags

    def fit(self, images: Batch, labels: Any = None) -> Self:
        return self

    def transform(self, images: Batch, masks: Sequence[np.ndarray | None] | None = None) -> np.ndarray:
        """Features (n, d) of n images, from the pixels where each boolean mask (H, W), if any, is true."""
        batch = as_batch(images)
        if len(channels := {image.shape[2] for image in batch}) > 1:
            raise InputError(f"The images have different channel counts, {sorted(channels)}. Convert them to one.")
        return self._describe(batch, as_masks(masks, batch))

    def _describe(self, images: list[np.ndarray], masks: list[np.ndarray | None]) -> np.ndarray:
        raise NotImplementedError
