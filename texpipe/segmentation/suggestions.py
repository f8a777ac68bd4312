"""Where a new stroke would teach a segmenter most."""

from collections.abc import Mapping
from typing import NamedTuple, TypeVar

import numpy as np
from scipy import ndimage
from skimage.measure import block_reduce

Key = TypeVar("Key")

_CELL = 8
_REACH = 1.5  # In cells. A stroke teaches about a patch, so a thin line of doubt along a border counts little.
_CLEAR = 24  # Pixels from the nearest label.
_APART = 96  # Pixels between two places.
_REPEAT = 0.6  # What a place is still worth after a better one in its tile, and after one of its class.


class Candidates(NamedTuple):
    """For each class, by cell (N, h, w), the doubt in the pixels around that are given that class; and their areas."""

    doubts: np.ndarray
    areas: np.ndarray


def doubt_of(probabilities: np.ndarray) -> np.ndarray:
    """(H, W) from (N, H, W): 1 where the two likeliest classes tie, and 0 where one is certain, or none is given."""
    first, second = np.zeros((2, *probabilities.shape[1:]), np.float32)
    for shares in probabilities:
        second = np.maximum(second, np.minimum(first, shares))
        first = np.maximum(first, shares)
    return np.where(first > 0, 1 - first + second, 0)


def candidates_in(probabilities: np.ndarray, is_labelled: np.ndarray | None) -> Candidates:
    """For one tile's probabilities (N, H, W)."""
    some = probabilities[:, ::2, ::2]
    is_given = (some.argmax(axis=0) == np.arange(len(some))[:, None, None]) & some.any(axis=0)
    cells = block_reduce(is_given * doubt_of(some), (1, _CELL // 2, _CELL // 2), np.mean)
    doubts = ndimage.gaussian_filter(cells, (0, _REACH, _REACH), mode="constant") * cells.any(axis=0)
    if is_labelled is not None and is_labelled.any():
        doubts *= ndimage.distance_transform_edt(~block_reduce(is_labelled, _CELL, np.any)) * _CELL > _CLEAR
    return Candidates(doubts.astype(np.float32), is_given.sum(axis=(1, 2)))


def ranked(tiles: Mapping[Key, Candidates], count: int) -> list[tuple[Key, tuple[int, int]]]:
    """Up to `count` places, best first: a tile, and a pixel's row and column in it.

    A place's worth is the doubt around it, where rare classes count more, as they do in the mean IoU.
    """
    if not tiles:
        return []
    areas = np.sum([each.areas for each in tiles.values()], axis=0)
    weights = (areas / max(areas.sum(), 1) + 0.01) ** -0.5
    worths = {key: np.tensordot(weights, each.doubts, 1) for key, each in tiles.items()}
    best, places = {key: each.max() for key, each in worths.items()}, list[tuple[Key, tuple[int, int]]]()
    while len(places) < count and best[key := max(best, key=best.__getitem__)] > 0:
        row, column = map(int, np.unravel_index(worths[key].argmax(), worths[key].shape))
        places.append((key, (row * _CELL, column * _CELL)))
        down, across = np.ogrid[: len(worths[key]), : worths[key].shape[1]]
        worths[key] *= _REPEAT * (np.hypot(down - row, across - column) * _CELL > _APART)
        best[key] = worths[key].max()
    return places
