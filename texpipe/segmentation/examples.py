"""People's examples for the segmenter: whole textures, full label maps or scribbles."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from texpipe.core.errors import InputError
from texpipe.core.intensity import bounding_box
from texpipe.core.tiling import Window
from texpipe.io.images import MAX_CLASSES

UNLABELLED = -1
MASKED = -2


class Example(NamedTuple):
    """An image (H, W, C) and its class indices (H, W), negative where there is none, cut to what its mask keeps."""

    image: np.ndarray
    labels: np.ndarray
    corner: tuple[int, int] = (0, 0)  # Where it starts in the image as given.
    is_texture: bool = False  # One class was named for all of it.

    def kept(self, window: Window) -> np.ndarray | None:
        """The mask of a window, if it leaves anything out."""
        is_kept = self.labels[window] != MASKED
        return None if is_kept.all() else is_kept


def _unmasked(label: Any) -> np.ndarray:
    """What a masked array hides is unlabelled."""
    if np.ma.is_masked(label) and label.dtype.kind in "bui":
        return label.astype(np.int64).filled(UNLABELLED)
    return np.asarray(label)


def _check_map(labels: np.ndarray, image: np.ndarray, index: int) -> None:
    if labels.shape != image.shape[:2]:
        raise InputError(f"Label map {index} has the shape {labels.shape}, but its image has {image.shape[:2]}.")
    if labels.dtype.kind not in "bui" or labels.min() < UNLABELLED:
        raise InputError(f"Label map {index} must hold integers: classes from 0, and -1 where unlabelled.")


def as_labels(images: Sequence[np.ndarray], labels: Sequence[Any]) -> list[np.ndarray]:
    """Check that each image has one class, or a map."""
    if len(labels) != len(images):
        raise InputError(f"There are {len(images)} images but {len(labels)} labels.")
    arrays = [_unmasked(label) for label in labels]
    for index, (array, image) in enumerate(zip(arrays, images, strict=True)):
        if array.ndim:
            _check_map(array, image, index)
    return arrays


def index_examples(
    images: Sequence[np.ndarray], labels: Sequence[Any], masks: Sequence[np.ndarray | None]
) -> tuple[np.ndarray, list[Example]]:
    """The sorted classes, and the examples with indices into them. A label is one class or a map."""
    arrays, found = as_labels(images, labels), []
    for array, mask in zip(arrays, masks, strict=True):
        values = np.unique(array if mask is None or not array.ndim else array[mask])
        found.append(values[values != UNLABELLED] if array.ndim else values)
    if len({values.dtype.kind == "U" for values in found}) > 1:
        raise InputError("The labels mix names with numbers or label maps. Number all the classes.")
    classes = np.unique(np.concatenate(found))
    if not 2 <= len(classes) <= MAX_CLASSES:
        raise InputError(f"The labels hold {len(classes)} classes, and 2 to {MAX_CLASSES} are needed.")
    examples = []
    for array, image, mask in zip(arrays, images, masks, strict=True):
        indices = np.searchsorted(classes, array).astype(np.int16)
        indices = (
            np.where(array == UNLABELLED, np.int16(UNLABELLED), indices)
            if array.ndim
            else np.broadcast_to(indices, image.shape[:2])
        )
        box = bounding_box(mask)
        indices = indices if mask is None else np.where(mask, indices, np.int16(MASKED))[box]
        examples.append(Example(image[box], indices, (int(box[0].start or 0), int(box[1].start or 0)), not array.ndim))
    return classes, examples
