"""Finding images that copy or overlap each other, so that no split separates them."""

import hashlib
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from texpipe.classification.overlaps import Landmarks, photographs
from texpipe.core.arrays import to_unit
from texpipe.core.intensity import bounding_box

THUMBNAIL = 16
MAX_COMPARED = 3000
_ALIKE, _PERIODIC = 0.97, 0.9
_ROWS_PER_BLOCK = 256
_SAMPLED_PIXELS = 256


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


def _poses(images: np.ndarray, axes: tuple[int, int]) -> list[np.ndarray]:
    """The eight ways to mirror and turn, upright first."""
    return [np.rot90(side, turns, axes) for side in (images, images.swapaxes(*axes)) for turns in range(4)]


def _posed_digest(image: np.ndarray, is_grey: bool) -> str:
    """A `pixel_digest` that mirrored and turned copies share: that of the pose with the least first row."""
    poses = _poses(image[..., : 1 if is_grey else None], (0, 1))
    keys = [(pose.shape, to_unit(pose[0]).tobytes()) for pose in poses]
    return min(pixel_digest(pose, is_grey) for pose, key in zip(poses, keys, strict=True) if key == min(keys))


class Likeness(NamedTuple):
    """What shows that two images are one, and a few pixels (n, C) for what is decided from all images' values."""

    digest: str
    thumbnail: np.ndarray
    landmarks: Landmarks
    pixels: np.ndarray

    @classmethod
    def of(cls, image: np.ndarray, mask: np.ndarray | None, is_grey: bool) -> Self:
        box = bounding_box(mask)
        image, mask = image[box], None if mask is None or mask[box].all() else mask[box]
        shown = image if mask is None else np.where(mask[..., None], image, np.zeros((), image.dtype))
        digest, shape = _posed_digest(shown, is_grey), image.shape[:2]
        random = np.random.default_rng(int(digest, 16))  # Or a camera's hot pixel could be in every sample.
        if mask is None:
            rows, columns = random.integers(shape, size=(_SAMPLED_PIXELS, 2)).T
        else:
            rows = random.choice(len(mask), _SAMPLED_PIXELS, p=mask.sum(axis=1) / mask.sum())
            columns = (mask[rows] * random.uniform(1, 2, (_SAMPLED_PIXELS, shape[1]))).argmax(axis=1)
        return cls(digest, thumbnail(image), Landmarks.of(image, mask), image[rows, columns])


def _components(count: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return connected_components(
        coo_array((np.ones(len(first), bool), (first, second)), (count, count)), directed=False
    )[1]


def _is_periodic(thumbnails: np.ndarray) -> np.ndarray:
    """Whether each of (n, s, s) is like itself when shifted, so that other images may be like it by chance."""
    pairs = (
        (side[:, shift:], side[:, :-shift])
        for side in (thumbnails, thumbnails.mT)
        for shift in range(2, THUMBNAIL // 2 + 1)
    )
    return np.logical_or.reduce(
        [
            2 * np.abs((one * other).sum(axis=(1, 2))) > _PERIODIC * (one**2 + other**2).sum(axis=(1, 2))
            for one, other in pairs
        ]
    )


def _look_alikes(thumbnails: np.ndarray) -> np.ndarray:
    """Cluster numbers for one class's thumbnails (n, s, s), counting mirrored and turned copies."""
    thumbnails = thumbnails.astype(np.float32)
    thumbnails[_is_periodic(thumbnails)] = 0
    flat = thumbnails.reshape(len(thumbnails), -1)
    upright, *turned = (np.abs(flat @ view.reshape(flat.shape).T) > _ALIKE for view in _poses(thumbnails, (1, 2)))
    clusters = _components(len(flat), *np.nonzero(np.logical_or.reduce([upright, *turned])))
    # What most of a class shares the same way up is its pattern, as in a woven or printed one, and no sign of copying.
    unturned = _components(len(flat), *np.nonzero(upright))
    is_common = np.isin(clusters, clusters[np.bincount(unturned)[unturned] > max(2, len(flat) / 4)])
    is_pattern = is_common & (np.bincount(clusters)[clusters] > len(flat) / 2)
    return np.where(is_pattern, len(flat) + np.arange(len(flat)), clusters)


def is_missing(value: Any) -> bool:
    """None, a blank, or what is not equal to itself: NaN, NaT and pandas's NA."""
    return value is None or not (isinstance(same := value == value, bool | np.bool_) and same and str(value).strip())


def _links(members: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Pairs (2, n) of each member and the first with its key."""
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return np.stack([members, members[first[inverse]]])


def find_sources(
    classes: np.ndarray, groups: Sequence[Any], likenesses: Sequence[Likeness]
) -> tuple[np.ndarray, np.ndarray]:
    """Number the sources, and say which images only repeat others of their class.

    A source is images that share a group or their pixels, or within a class their looks or some of their area.
    """
    digests, names = (
        np.array([each.digest for each in likenesses]),
        np.array(["" if is_missing(group) else str(group).strip() for group in groups]),
    )
    links = [_links(np.flatnonzero(names != ""), names[names != ""]), _links(np.arange(len(classes)), digests)]
    repeats = np.ones(len(classes), bool)
    for members in (np.flatnonzero(classes == each) for each in np.unique(classes)):
        copies = [_links(members, digests[members])]
        for part in np.array_split(members, -(-len(members) // MAX_COMPARED)):
            copies.append(
                _links(part, _look_alikes(np.array([likenesses[index].thumbnail for index in part.tolist()])))
            )
        originals = np.unique(_links(members, _components(len(classes), *np.hstack(copies))[members])[1])
        roots, repeats[originals] = photographs([likenesses[index].landmarks for index in originals])
        links += [*copies, _links(originals, roots)]
    return _components(len(classes), *np.hstack(links)).astype(np.int64), repeats
