"""Describing images, whole or in tiles."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from texpipe.core.device import prefetch, resolve_device
from texpipe.core.intensity import Profile, bounding_box
from texpipe.descriptors.base import Descriptor

_BATCH_VALUES = 1 << 23
_MAX_TILES = 1024

Masked = tuple[np.ndarray, np.ndarray | None]


class Described(NamedTuple):
    """One row per tile: its features (n, d), its image's index (n,) and its top left corner (n, 2).

    `zoomed` is what `Descriptor.zoomed` gives, if the tiles were described for training.
    """

    features: np.ndarray
    images: np.ndarray
    corners: np.ndarray
    zoomed: np.ndarray


def _starts(length: int, side: int) -> range:
    return range(length % side // 2, length - side + 1, side) if length >= side else range(1)


def cut(image: np.ndarray, mask: np.ndarray | None, side: int) -> list[tuple[tuple[int, int], Masked]]:
    """Tiles that do not overlap and are at least half kept, with their corners; the whole kept area if `side` is 0."""
    box = bounding_box(mask)
    image, mask = image[box], None if mask is None else mask[box]
    origin = (box[0].start or 0, box[1].start or 0)
    tiles = []
    for top in _starts(len(image), side) if side else ():
        for left in _starts(image.shape[1], side):
            window = (slice(top, top + side), slice(left, left + side))
            if mask is None or mask[window].mean() >= 0.5:
                tiles.append(
                    (
                        (origin[0] + top, origin[1] + left),
                        (image[window], None if mask is None else mask[window]),
                    )
                )
    # An even sample of a huge image's tiles describes it as well as all of them would.
    chosen = np.linspace(0, len(tiles) - 1, min(len(tiles), _MAX_TILES)).astype(int)
    return [tiles[index] for index in chosen] or [(origin, (image, mask))]


def _batches(images: Iterable[Masked], side: int) -> Iterator[list[tuple[int, tuple[int, int], Masked]]]:
    batch, size = [], 0
    for index, (image, mask) in enumerate(images):
        for corner, tile in cut(image, mask, side):
            batch.append((index, corner, tile))
            if (size := size + tile[0].size) > _BATCH_VALUES:
                yield batch
                batch, size = [], 0
    if batch:
        yield batch


def describe(
    images: Iterable[Masked], descriptor: Descriptor, profile: Profile, side: int, for_training: bool = False
) -> Described:
    """Features of images (H, W, C) with their masks, holding only a batch of them in memory at a time."""
    parts = []
    batches = _batches(images, side)
    for batch in batches if resolve_device(descriptor.device) == "cpu" else prefetch(batches):
        indices, corners, tiles = zip(*batch, strict=True)
        pixels, masks = [profile.conform(tile) for tile, _ in tiles], [mask for _, mask in tiles]
        features = descriptor.transform(pixels, masks).astype(np.float32)
        zoomed = descriptor.zoomed(pixels, masks) if for_training else np.empty((len(tiles), 0, 0))
        parts.append((features, indices, corners, zoomed.astype(np.float32)))
    return Described(*(np.concatenate(field) for field in zip(*parts, strict=True)))


def strips_of(described: Described) -> np.ndarray:
    """Each tile's row in its image, or its column if the image has more of those."""
    strips = np.zeros(len(described.images), int)
    for rows in np.split(np.arange(len(strips)), np.flatnonzero(np.diff(described.images)) + 1):
        if len(rows) > 1:
            strips[rows] = max(
                (np.unique(axis, return_inverse=True)[1] for axis in described.corners[rows].T), key=np.max
            )
    return strips
