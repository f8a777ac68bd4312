"""The interface of all descriptors."""

import pkgutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from texpipe.core.arrays import Batch, as_batch, as_masks
from texpipe.core.device import single_blas_thread, thread_map
from texpipe.core.errors import InputError
from texpipe.descriptors import DESCRIPTORS
from texpipe.descriptors.rounding import without_noise

Masks = Sequence[np.ndarray | None] | None

_PROBE_SIDE = 32


class InvariantColumns(NamedTuple):
    """The first `total` features hardly depend on which way up the image is.

    Only the first `usable` of those rest on enough pixels to be free of the image's size.
    """

    usable: int = 0
    total: int = 0


class Part(NamedTuple):
    """Columns that get a discriminant of their own, and its say before any example has been held out."""

    name: str
    start: int
    stop: int
    trust: float


class Examples(NamedTuple):
    """What a descriptor may suit itself to."""

    pixels: np.ndarray  # A sample (n, C) of their values, as the descriptor will get them.
    side: int  # The typical shorter side of what is described.
    pieces: int  # How many images or tiles that is.


class Descriptor(TransformerMixin, BaseEstimator):
    """Turns each image into one feature vector. Nothing is learned, so `fit` may be skipped."""

    device: str
    prefers_whole = False  # Whether tiles cost so much, and show it so little, that they should be few.

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        tags.transformer_tags.preserves_dtype = []
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = True
        return tags

    def settings(self) -> dict[str, Any]:
        """The parameters that decide the features."""
        params = self.get_params().items()
        return {name: str(value) if isinstance(value, Path) else value for name, value in params if name != "device"}

    def available(self) -> tuple[Descriptor, str]:
        """Itself; or, if it lacks weights that it can do without, a stand-in and one line that says so."""
        return self, ""

    def suited(self, examples: Examples) -> Descriptor:
        """With whatever its settings leave open decided."""
        return self

    def arrays(self) -> dict[str, Any]:
        """What a saved model needs beside the settings."""
        return {}

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        """Take back what `arrays` gave."""

    def parts(self, channels: int, side: int) -> list[Part]:
        """For training images whose shortest side is `side`. The first part says what is unfamiliar."""
        return []

    def invariant_features(self, channels: int, side: int) -> InvariantColumns:
        """For training images whose shortest side is `side`."""
        return InvariantColumns()

    def zoomed(self, images: list[np.ndarray], masks: list[np.ndarray | None]) -> np.ndarray:
        """The invariant features (n, zooms, total) of the images at other magnifications, for training."""
        return np.empty((len(images), 0, 0))

    def fit(self, images: Batch, labels: Any = None, masks: Masks = None) -> Self:
        """Only counts the features, for `get_feature_names_out`."""
        self.transform([np.zeros((_PROBE_SIDE, _PROBE_SIDE, as_batch(images)[0].shape[2]), np.uint8)])
        return self

    def fit_transform(self, images: Batch, y: Any = None, masks: Masks = None) -> np.ndarray:
        return self.transform(images, masks)

    def transform(self, images: Batch, masks: Masks = None) -> np.ndarray:
        """Features (n, d) of n images, from the pixels where each boolean mask (H, W), if any, is true."""
        return self.describe(as_batch(images), as_masks(masks, images))

    def describe(self, images: list[np.ndarray], masks: list[np.ndarray | None]) -> np.ndarray:
        """`transform` for checked images (H, W, C). It gives an array, whatever scikit-learn is set to give."""
        if len(channels := {image.shape[2] for image in images}) > 1:
            raise InputError(f"The images have different channel counts, {sorted(channels)}. Convert them to one.")
        features = self._describe([*map(without_noise, images, masks, strict=True)], masks)
        self._feature_count = features.shape[1]
        return features

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """f0, f1, ..., as in `features.csv`, for images with as many channels as the last ones seen."""
        if not hasattr(self, "_feature_count"):
            raise NotFittedError("The number of features depends on the channels. Call fit or transform first.")
        return np.array([f"f{index}" for index in range(self._feature_count)], object)

    def _describe(self, images: list[np.ndarray], masks: list[np.ndarray | None]) -> np.ndarray:
        raise NotImplementedError


class PerImage(Descriptor):
    """A descriptor that runs on the CPU, an image to a thread."""

    def __init__(self, device: str = "auto") -> None:
        self.device = device

    def _describe(self, images: list[np.ndarray], masks: list[np.ndarray | None]) -> np.ndarray:
        def describe(index: int) -> np.ndarray:
            image, mask = images[index], masks[index]
            return self._describe_one(
                image, np.ones(image.shape[:2], bool) if mask is None else np.ascontiguousarray(mask)
            )

        with single_blas_thread():
            return np.stack(thread_map(describe, range(len(images))))

    def _describe_one(self, image: np.ndarray, mask: np.ndarray) -> np.ndarray:
        raise NotImplementedError


class PerChannel(PerImage):
    """A grey-level method, applied to each channel in turn (the "integrative" way)."""

    def _describe_one(self, image: np.ndarray, mask: np.ndarray) -> np.ndarray:
        return np.concatenate([self._describe_channel(channel, mask) for channel in image.transpose(2, 0, 1)])

    def _describe_channel(self, channel: np.ndarray, mask: np.ndarray) -> np.ndarray:
        raise NotImplementedError


def make_descriptor(name: str, settings: Mapping[str, Any], device: str) -> Descriptor:
    """The descriptor registered as `name`."""
    if name not in DESCRIPTORS:
        raise InputError(f"Unknown descriptor {name!r}. Choose one of: {', '.join(DESCRIPTORS)}.")
    descriptor = pkgutil.resolve_name(DESCRIPTORS[name])(device=device)
    if unknown := settings.keys() - (known := descriptor.get_params().keys()):
        raise InputError(f"Descriptor {name} has no setting {min(unknown)!r}. It has: {', '.join(known)}.")
    return descriptor.set_params(**settings)


def descriptor_name(descriptor: Descriptor) -> str:
    location = f"{type(descriptor).__module__}:{type(descriptor).__name__}"
    for name, registered in DESCRIPTORS.items():
        if registered == location:
            return name
    raise InputError(f"{location} is not in texpipe.descriptors.DESCRIPTORS, so a saved model could not load it.")
