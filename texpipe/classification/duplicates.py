"""Finding images that are copies of each other, so that no split separates them."""

import hashlib
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from texpipe.core.arrays import to_unit
from texpipe.core.intensity import bounding_box

THUMBNAIL = 16
MAX_COMPARED = 5000
_ALIKE = 0.97
_ROWS_PER_BLOCK = 256


def pixel_digest(image: np.ndarray, is_grey: bool) -> str:
    """Equal for one picture (H, W, C) at 8 or 16 bits, as grey or RGB, in any lossless format."""
    digest = hashlib.blake2b(repr(image.shape[:2]).encode(), digest_size=12)
    for top in range(0, len(image), _ROWS_PER_BLOCK):
        digest.update(
            np.ascontiguousarray(to_unit(image[top : top + _ROWS_PER_BLOCK, :, : 1 if is_grey else None])).data
        )
    return digest.hexdigest()


def thumbnail(image: np.ndarray) -> np.ndarray:
    """A unit vector that survives resizing and lossy saving. Shading, which distinct images share, is removed."""
    for _ in ("rows", "columns"):
        edges = np.linspace(0, len(image), THUMBNAIL + 1).round().astype(int)
        bands = [image[min(low, len(image) - 1) : max(high, low + 1)] for low, high in pairwise(edges)]
        image = np.stack([band.mean(axis=0, dtype=np.float64) for band in bands], axis=1)
    detail = np.diff(np.diff(image.mean(axis=2), axis=0), axis=1)
    return (detail / (np.linalg.norm(detail) or 1)).astype(np.float16)


class Likeness(NamedTuple):
    """What shows that two images are one."""

    digest: str
    thumbnail: np.ndarray

    @classmethod
    def of(cls, image: np.ndarray, mask: np.ndarray | None, is_grey: bool) -> Self:
        kept = image[bounding_box(mask)]
        return cls(pixel_digest(kept, is_grey), thumbnail(kept))


def _components(count: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return connected_components(
        coo_array((np.ones(len(first), bool), (first, second)), (count, count)), directed=False
    )[1]


def _look_alikes(thumbnails: np.ndarray) -> np.ndarray:
    """Cluster numbers for one class's thumbnails (n, s, s), counting mirrored and turned copies."""
    thumbnails = thumbnails.astype(np.float32)
    flat = thumbnails.reshape(len(thumbnails), -1)
    is_alike = np.zeros((len(flat), len(flat)), bool)
    for view in (np.rot90(side, turns, (1, 2)) for side in (thumbnails, thumbnails.mT) for turns in range(4)):
        is_alike |= np.abs(flat @ view.reshape(flat.shape).T) > _ALIKE
    clusters = _components(len(flat), *np.nonzero(is_alike))
    # What most of a class shares is its pattern, as in a woven or printed one, and no sign of copying.
    is_pattern = np.bincount(clusters)[clusters] > max(2, len(flat) / 2)
    return np.where(is_pattern, len(flat) + np.arange(len(flat)), clusters)


def source_groups(classes: np.ndarray, groups: Sequence[Any], likenesses: Sequence[Likeness]) -> np.ndarray:
    """Number the sources: images that share a group (unless it is ""), their pixels, or a class and their looks."""
    digests, thumbnails = map(np.array, zip(*likenesses, strict=True))
    links = []

    def link(members: np.ndarray, keys: np.ndarray) -> None:
        _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
        links.append(np.stack([members, members[first[inverse]]]))

    names = np.array([str(group) for group in groups])
    link(np.flatnonzero(names != ""), names[names != ""])
    link(np.arange(len(classes)), digests)
    for members in (np.flatnonzero(classes == each) for each in np.unique(classes)):
        for part in np.array_split(members, -(-len(members) // MAX_COMPARED)):
            link(part, _look_alikes(thumbnails[part]))
    return _components(len(classes), *np.hstack(links)).astype(np.int64)
