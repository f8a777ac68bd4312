"""Refitting after every stroke."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import clone

from texpipe.segmentation.segmenter import Labelled, TextureSegmenter
from texpipe.segmentation.views import FeatureCache


class LiveSegmenter:
    """A `fast` segmenter for a fixed set of images, whose features it keeps in up to `megabytes` of memory.

    `model` is the latest fit, an ordinary `TextureSegmenter` with these `settings`. One thread may label while
    another fits.
    """

    def __init__(
        self,
        images: Sequence[np.ndarray],
        masks: Sequence[np.ndarray | None] | None = None,
        megabytes: float = 2000,
        **settings: Any,
    ) -> None:
        self.images, self.masks = images, [None] * len(images) if masks is None else masks
        self.model = TextureSegmenter("fast").set_params(**settings)
        self._cache = FeatureCache(megabytes)

    def fit(self, labels: Sequence[np.ndarray | None], progress: Callable[[float], None] | None = None) -> Self:
        """From a map (H, W), -1 where unlabelled, or None for each image. If `progress` raises, `model` stays."""
        maps = [
            np.broadcast_to(-1, image.shape[:2]) if each is None else each
            for image, each in zip(self.images, labels, strict=True)
        ]
        self.model = clone(self.model).fit(self.images, maps, self.masks, progress=progress, cache=self._cache)
        return self

    def label(self, index: int, probabilities: Any = None) -> Labelled:
        """`TextureSegmenter.label` for one of the images."""
        return self.model.label(self.images[index], self.masks[index], probabilities, self._cache)
