"""Checks and conversions for images that arrive as arrays."""

from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import PlainValidator

from texpipe.core.errors import InputError

Batch = Sequence[np.ndarray] | np.ndarray
# An array in a record that is kept as JSON.
Array = Annotated[np.ndarray, PlainValidator(np.asarray)]

# ITU-R BT.601, as Pillow's "L" mode.
LUMA = np.array([0.299, 0.587, 0.114], np.float32)


class Margin(NamedTuple):
    """Pixels left out along each edge."""

    top: int = 0
    right: int = 0
    bottom: int = 0
    left: int = 0

    def inside(self, shape: tuple[int, ...]) -> np.ndarray:
        """The mask (H, W) of what is kept."""
        mask = np.zeros(shape[:2], bool)
        mask[self.top : max(shape[0] - self.bottom, 0), self.left : max(shape[1] - self.right, 0)] = True
        return mask


def as_image(image: Any, name: str = "The image") -> np.ndarray:
    """Check one image and view it as (H, W, C), without copying it, unless it is a masked array."""
    if isinstance(image, list | tuple) and any(isinstance(part, np.ndarray) and part.ndim > 1 for part in image):
        raise InputError(f"{name} must be one array, not a list of images. Pass them one at a time.")
    array = np.asarray(image.filled(0) if np.ma.isMaskedArray(image) else image)
    if array.dtype.kind not in "buif":
        raise InputError(f"{name} must be an array of real numbers, not {array.dtype}. Read files with read_image.")
    if array.ndim not in (2, 3) or array.size == 0:
        raise InputError(f"{name} must have the shape (H, W) or (H, W, C), not {array.shape}.")
    if array.dtype.kind == "f" and not (np.isfinite(array.min()) and np.isfinite(array.max())):
        raise InputError(f"{name} holds NaN or infinite values. Replace them with numbers, or mask them.")
    return np.atleast_3d(array)


def as_grey_image(image: Any) -> np.ndarray:
    """Check a one-channel image and view it as (H, W)."""
    array = as_image(image)
    if array.shape[2] != 1:
        raise InputError(f"A grey image (H, W) is needed, not {array.shape}. Pass one channel.")
    return array[..., 0]


def as_batch(images: Any) -> list[np.ndarray]:
    """Check a sequence or stack of images, and view each as (H, W, C)."""
    is_stack = isinstance(images, np.ndarray) and images.dtype != object
    if is_stack and (images.ndim < 3 or (images.ndim == 3 and images.shape[2] <= 4)):
        raise InputError(f"An array of shape {images.shape} is one image, but a batch is needed. Pass [image].")
    batch = [as_image(image, f"Image {index}") for index, image in enumerate(images)]
    if not batch:
        raise InputError("The batch holds no images.")
    return batch


def full_scale(image: np.ndarray) -> int:
    """The value of white: the largest of an integer type, and 1 for floats and booleans."""
    return int(np.iinfo(image.dtype).max) if image.dtype.kind in "ui" else 1


def to_unit(image: np.ndarray) -> np.ndarray:
    """Scale integers by their type's range and take floats as given; the result is float32."""
    return image.astype(np.float32) / np.float32(full_scale(image))


def _unmasked(image: Any) -> np.ndarray | None:
    return ~np.atleast_3d(np.ma.getmaskarray(image)).max(axis=2) if np.ma.is_masked(image) else None


def as_masks(masks: Sequence[np.ndarray | None] | None, images: Batch) -> list[np.ndarray | None]:
    """One mask (H, W), or None, per image as the caller gave it. A masked array leaves out its masked pixels too."""
    masks = [None] * len(images) if masks is None else masks
    if len(masks) != len(images):
        raise InputError(f"There are {len(images)} images but {len(masks)} masks.")
    checked = []
    for index, (given, image) in enumerate(zip(masks, images, strict=True)):
        mask, own = None if given is None else np.asarray(np.ma.filled(given, 0), bool), _unmasked(image)
        if mask is not None and mask.shape != np.shape(image)[:2]:
            raise InputError(f"Mask {index} must have its image's size, {np.shape(image)[:2]}, not {mask.shape}.")
        if own is not None:
            mask = own if mask is None else mask & own
        if mask is not None and not mask.any():
            raise InputError(f"Mask {index} must keep some pixels.")
        checked.append(mask)
    return checked
