"""Describing images, whole or in tiles."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from texpipe.classification.folds import REPEAT
from texpipe.core.device import prefetch, resolve_device
from texpipe.core.intensity import Profile, bounding_box
from texpipe.core.tiling import Window, tiles
from texpipe.descriptors.base import Descriptor

_BATCH_VALUES = 1 << 23
# An even sample of a huge image's tiles describes it as well as all of them would.
_MOST_TILES, _MOST_COSTLY_TILES = 1024, 128
SLIGHT_OVERLAP = 2  # Pixels, as when an odd side is halved.

Masked = tuple[np.ndarray, np.ndarray | None]


class Described(NamedTuple):
    """One row per tile: its features (n, d), its image's index (n,) and its top left corner (n, 2).

    `zoomed` is what `Descriptor.zoomed` gives, if the tiles were described for training.
    """

    features: np.ndarray
    images: np.ndarray
    corners: np.ndarray
    zoomed: np.ndarray


def _windows(shape: tuple[int, ...], side: int, centred: bool) -> Iterator[Window]:
    """Squares row by row, the last of which end at the image's edge; if `centred`, only those that fit side by side."""
    insets = [length % side // 2 if centred and length > side else 0 for length in shape[:2]]
    covered = tuple(max(length, side) for length in shape[:2])
    for tile in tiles(covered, side, remainder="drop" if centred else "short"):
        rows, columns = (
            slice(place.stop - side + inset, place.stop + inset)
            for place, inset in zip(tile.place, insets, strict=True)
        )
        yield rows, columns


def cut(
    image: np.ndarray, mask: np.ndarray | None, side: int, most: int = _MOST_TILES, centred: bool = False
) -> list[tuple[tuple[int, int], Masked]]:
    """Tiles that are at least half kept, with their corners; the whole kept area if `side` is 0."""
    box = bounding_box(mask)
    image, mask = image[box], None if mask is None else mask[box]
    top, left = box[0].start or 0, box[1].start or 0
    kept = [
        each
        for each in (_windows(image.shape, side, centred) if side else ())
        if mask is None or mask[each].mean() >= 0.5
    ]
    chosen = (kept[index] for index in np.linspace(0, len(kept) - 1, min(len(kept), most), dtype=int))
    return [
        ((top + each[0].start, left + each[1].start), (image[each], None if mask is None else mask[each]))
        for each in chosen
    ] or [((top, left), (image, mask))]


def describe(
    images: Iterable[Masked],
    descriptor: Descriptor,
    profile: Profile,
    side: int,
    for_training: bool = False,
    centred: bool = False,
) -> Described:
    """Features of images (H, W, C) with their masks, holding only a batch of them in memory at a time.

    Models of formats 1 and 2 were fitted on `centred` tiles, which leave out what does not divide.
    """
    most = _MOST_COSTLY_TILES if descriptor.prefers_whole else _MOST_TILES

    def batches() -> Iterator[list[tuple[int, tuple[int, int], Masked]]]:
        batch, size = [], 0
        for index, (image, mask) in enumerate(images):
            for corner, tile in cut(image, mask, side, most, centred):
                batch.append((index, corner, tile))
                if (size := size + tile[0].size) > _BATCH_VALUES:
                    yield batch
                    batch, size = [], 0
        if batch:
            yield batch

    parts = []
    for batch in batches() if resolve_device(descriptor.device) == "cpu" else prefetch(batches()):
        indices, corners, pieces = zip(*batch, strict=True)
        pixels, masks = [profile.conform(tile) for tile, _ in pieces], [mask for _, mask in pieces]
        features = descriptor.describe(pixels, masks).astype(np.float32)
        zoomed = descriptor.zoomed(pixels, masks) if for_training else np.empty((len(pieces), 0, 0))
        parts.append((features, indices, corners, zoomed.astype(np.float32)))
    return Described(*(np.concatenate(field) for field in zip(*parts, strict=True)))


def strips_of(described: Described, side: int) -> np.ndarray:
    """Each tile's row in its image, or its column if the image has more of those; REPEAT if that overlaps another."""

    def along(starts: np.ndarray) -> np.ndarray:
        edges, strips = np.unique(starts, return_inverse=True)
        return np.where((np.diff(edges, prepend=-side) < side - SLIGHT_OVERLAP)[strips], REPEAT, strips)

    strips = np.zeros(len(described.images), int)
    for rows in np.split(np.arange(len(strips)), np.flatnonzero(np.diff(described.images)) + 1):
        if len(rows) > 1:
            strips[rows] = max(map(along, described.corners[rows].T), key=np.max)
    return strips
