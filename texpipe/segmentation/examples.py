"""Training mosaics cut from people's examples, whether whole textures, full label maps or scribbles."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from texpipe.datasets.masks import curved_mask
from texpipe.datasets.recipes import RECIPE_FIELDS, Jitter, draw_recipe
from texpipe.errors import InputError
from texpipe.images import MAX_CLASSES
from texpipe.intensity import bounding_box
from texpipe.segmentation.mosaics import render_mosaic
from texpipe.segmentation.training import Examples

UNLABELLED = -1
_MASKED = -2
_SIDE, _BATCH = 128, 6
_WINDOW = 176
_MAX_REGIONS = 4
_ANCHORS_PER_IMAGE = 20_000
_JITTER = Jitter(zoom=0.2, contrast=0.2, brightness=0.04, rotation=0.1, blur=0.8)
_TEXTURE, _ROW, _COLUMN = (RECIPE_FIELDS.index(name) for name in ("texture", "row", "column"))


class Example(NamedTuple):
    """An image (H, W, C) and its class indices (H, W), negative where there is none."""

    image: np.ndarray
    labels: np.ndarray


def _check_map(labels: np.ndarray, image: np.ndarray, index: int) -> None:
    if labels.shape != image.shape[:2]:
        raise InputError(f"Label map {index} has the shape {labels.shape}, but its image has {image.shape[:2]}.")
    if labels.dtype.kind not in "bui" or labels.min() < UNLABELLED:
        raise InputError(f"Label map {index} must hold integers: classes from 0, and -1 where unlabelled.")


def index_examples(
    images: Sequence[np.ndarray], labels: Sequence[Any], masks: Sequence[np.ndarray | None]
) -> tuple[np.ndarray, list[Example]]:
    """The sorted classes, and the examples with indices into them. A label is one class or a map."""
    if len(labels) != len(images):
        raise InputError(f"There are {len(images)} images but {len(labels)} labels.")
    arrays, found = [np.asarray(label) for label in labels], []
    for index, (array, image, mask) in enumerate(zip(arrays, images, masks, strict=True)):
        if array.ndim:
            _check_map(array, image, index)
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
        examples.append(
            Example(image[box], indices if mask is None else np.where(mask, indices, np.int16(_MASKED))[box])
        )
    return classes, examples


def _anchors(examples: Sequence[Example], random: np.random.Generator) -> list[np.ndarray]:
    """For each class, a sample of its labelled pixels, as rows of (example, row, column)."""
    found: dict[int, list[np.ndarray]] = {}
    for number, (_, labels) in enumerate(examples):
        for index in np.unique(labels[labels >= 0]).tolist():
            positions = random.choice(np.flatnonzero(labels == index), _ANCHORS_PER_IMAGE // len(examples) + 100)
            found.setdefault(index, []).append(
                np.stack([np.full(len(positions), number), *divmod(positions, labels.shape[1])], axis=1)
            )
    return [np.concatenate(found[index]) for index in sorted(found)]


class ExampleMosaics:
    """Each region of a mosaic shows the surroundings of a labelled pixel, with classes drawn evenly.

    The label map travels with the pixels, so unlabelled ones serve as context and never as examples.
    `prepare` turns pixels (h, w, C) and their mask into a tensor (C, h, w) in about [0, 1].
    """

    def __init__(
        self,
        examples: Sequence[Example],
        prepare: Callable[[np.ndarray, np.ndarray], torch.Tensor],
        seed: int,
    ) -> None:
        self.examples, self.prepare = examples, prepare
        self.anchors = _anchors(examples, np.random.default_rng(seed))

    def _mosaic(self, random: np.random.Generator) -> Examples:
        regions = int(random.integers(1, _MAX_REGIONS + 1))
        recipe = draw_recipe(regions, len(self.anchors), _JITTER, random)
        windows, label_maps = [], []
        for region, treatment in enumerate(recipe):
            anchors = self.anchors[int(treatment[_TEXTURE])]
            number, *anchor = anchors[random.integers(len(anchors))]
            image, labels = self.examples[number]
            size = np.minimum(labels.shape, _WINDOW)
            top, left = corner = np.clip(anchor - size // 2, 0, labels.shape - size)
            window = (slice(top, top + size[0]), slice(left, left + size[1]))
            windows.append(self.prepare(image[window], labels[window] != _MASKED))
            label_maps.append(windows[-1].new_tensor(np.maximum(labels[window], UNLABELLED)))
            treatment[_TEXTURE] = region
            treatment[[_ROW, _COLUMN]] = np.clip(4 * (anchor - corner) / size - 2, -1, 1)
        return render_mosaic(windows, curved_mask(_SIDE, regions, random), recipe, label_maps)

    def batch(self, random: np.random.Generator) -> Examples:
        """Inputs (B, C, S, S) centred on 0, and labels (B, S, S), of which some are not -1."""
        while True:
            pixels, labels = map(torch.stack, zip(*(self._mosaic(random) for _ in range(_BATCH)), strict=True))
            if (labels >= 0).any():
                return pixels - 0.5, labels
