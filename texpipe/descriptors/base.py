"""The interface of all descriptors."""

import pkgutil
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags

from texpipe.core.arrays import Batch, as_batch, as_masks
from texpipe.core.device import single_blas_thread, thread_map
from texpipe.core.errors import InputError
from texpipe.descriptors import DESCRIPTORS


class InvariantColumns(NamedTuple):
    """The first `total` features hardly depend on which way up the image is.

    Only the first `usable` of those rest on enough pixels to be free of the image's size.
    """

    usable: int = 0
    total: int = 0


class Descriptor(TransformerMixin, BaseEstimator):
    """Turns each image into one feature vector. Nothing is learned, so `fit` may be skipped."""

    device: str

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = True
        return tags

    def settings(self) -> dict[str, Any]:
        """The parameters that decide the features."""
        return {name: value for name, value in self.get_params().items() if name != "device"}

    def invariant_features(self, channels: int, side: int) -> InvariantColumns:
        """For training images whose shortest side is `side`."""
        return InvariantColumns()

    def zoomed(self, images: list[np.ndarray], masks: list[np.ndarray | None]) -> np.ndarray:
        """The invariant features (n, zooms, total) of the images at other magnifications, for training."""
        return np.empty((len(images), 0, 0))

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
