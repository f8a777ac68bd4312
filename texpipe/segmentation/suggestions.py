"""Where a new stroke would teach a segmenter most.

The classes take turns, each with the patch that is given to it with most doubt. Going by doubt alone would spend all
strokes on one border, and none on a rare class.
"""

from collections.abc import Mapping
from itertools import cycle, islice

import numpy as np
from scipy import ndimage
from skimage.measure import block_reduce

_CELL = 8
_REACH = 1.5  # In cells. A stroke teaches about a patch, so a thin line of doubt along a border counts little.
_CLEAR = 24  # Pixels from the nearest label.
_APART = 96  # Pixels between two places.
_REPEAT = 0.6  # What a tile's other places are still worth once one is taken.
_OTHERS = 0.02  # What doubt in other classes counts, so that one which is predicted nowhere has a place too.
_LUCK = 0.25  # Places are drawn by the fourth power of their doubt, since the very worst are often hopeless.


def doubt_of(probabilities: np.ndarray) -> np.ndarray:
    """(H, W) from (N, H, W): 1 where the two likeliest classes tie, and 0 where one is certain, or none is given."""
    first, second = np.zeros((2, *probabilities.shape[1:]), np.float32)
    for shares in probabilities:
        second = np.maximum(second, np.minimum(first, shares))
        first = np.maximum(first, shares)
    return np.where(first > 0, 1 - first + second, 0)


def worths_in(probabilities: np.ndarray, is_labelled: np.ndarray | None, random: np.random.Generator) -> np.ndarray:
    """What a stroke is worth to each class in each cell (N, H / 8, W / 8), from a tile's probabilities (N, H, W)."""
    some = probabilities[:, ::2, ::2]
    is_given = some.argmax(axis=0) == np.arange(len(some))[:, None, None]
    cells = block_reduce((is_given + _OTHERS) * doubt_of(some), (1, _CELL // 2, _CELL // 2), np.mean)
    worths = ndimage.gaussian_filter(cells, (0, _REACH, _REACH), mode="constant") * some[:, ::4, ::4].any(axis=0)
    if is_labelled is not None and is_labelled.any():
        worths *= ndimage.distance_transform_edt(~block_reduce(is_labelled, _CELL, np.any)) * _CELL > _CLEAR
    return (worths * np.exp(_LUCK * random.gumbel(size=worths.shape[1:]))).astype(np.float32)


def ranked[Key](tiles: Mapping[Key, np.ndarray], count: int, seed: int) -> list[tuple[Key, tuple[int, int]]]:
    """Up to `count` places in the order to visit them: a tile, and a pixel's row and column in it.

    `tiles` hold what `worths_in` gave. `seed` sets the order of the classes, and should change with the labels.
    """
    keys, worths, places = list(tiles), list(tiles.values()), []
    best = np.array([each.max(axis=(1, 2)) for each in worths])
    for turn in islice(cycle(np.random.default_rng(seed).permutation(best.shape[1]) if tiles else ()), count):
        if not best[tile := best[:, turn].argmax(), turn]:
            break
        row, column = map(int, np.unravel_index(worths[tile][turn].argmax(), worths[tile].shape[1:]))
        places.append((keys[tile], (row * _CELL, column * _CELL)))
        down, across = np.indices(worths[tile].shape[1:])
        worths[tile] = worths[tile] * _REPEAT * (np.hypot(down - row, across - column) * _CELL > _APART)
        best[tile] = worths[tile].max(axis=(1, 2))
    return places
