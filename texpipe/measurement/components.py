"""Sums over the connected objects of a label map or volume, taken a band of rows at a time."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from skimage.measure import label

from texpipe.core.tiling import band_rows
from texpipe.io.label_store import BAND_PIXELS

# A border pixel's share of the perimeter, by its border neighbours along the axes and the diagonals (Benkrid 2000).
_LENGTHS = np.zeros((5, 5))
_LENGTHS[2:4, :3], _LENGTHS[:2, 2:4], _LENGTHS[1, 1:3] = 1, [[2**0.5, 0], [0, 2**0.5]], (1 + 2**0.5) / 2
_SIDES, _CORNERS = ((0, 1), (1, 0), (0, -1), (-1, 0)), ((1, 1), (1, -1), (-1, 1), (-1, -1))


class Sums(NamedTuple):
    """An entry per object, in the order of their first pixels. Coordinates are (z, y, x)."""

    classes: np.ndarray
    pixels: np.ndarray
    first: np.ndarray  # (n, 3), of the coordinates.
    second: np.ndarray  # (n, 3, 3), of their products.
    perimeter: np.ndarray
    contacts: np.ndarray  # With the edge or with what is left out.


def _shifted(padded: np.ndarray, down: int, across: int, margin: int = 1) -> np.ndarray:
    return padded[margin + down : len(padded) - margin + down, margin + across : padded.shape[1] - margin + across]


def _band_sums(padded: np.ndarray, ids: np.ndarray, count: int, depth: int, top: int) -> Sums:
    """`padded` has two more pixels on each side than `ids`, which numbers the band's objects from 1."""
    labels = padded[2:-2, 2:-2]
    is_start = np.diff(ids, axis=1, prepend=-1) != 0
    rows, starts = np.nonzero(is_start)
    lengths, owners = np.diff(rows * ids.shape[1] + starts, append=ids.size).astype(float), ids[is_start]

    def total(values: np.ndarray, of: np.ndarray = owners) -> np.ndarray:
        return np.bincount(of, values, count + 1)[1:]

    centres = [np.full(len(rows), depth), rows + top, starts + (lengths - 1) / 2]
    second = np.transpose([[total(lengths * one * other) for other in centres] for one in centres])
    second[:, 2, 2] += total(lengths * (lengths**2 - 1) / 12)
    is_border = np.any([_shifted(padded, *step) != _shifted(padded, 0, 0) for step in _SIDES], axis=0)
    down, across = np.nonzero(is_border[1:-1, 1:-1])
    own = labels[down, across]
    sides, corners = (
        np.sum(
            [
                is_border[down + 1 + dy, across + 1 + dx] & (padded[down + 2 + dy, across + 2 + dx] == own)
                for dy, dx in steps
            ],
            axis=0,
        )
        for steps in (_SIDES, _CORNERS)
    )
    contacts = np.sum([padded[down + 2 + dy, across + 2 + dx] < 0 for dy, dx in _SIDES], axis=0)
    classes = np.zeros(count + 1, np.int64)
    classes[owners] = labels[is_start]
    first = np.transpose([total(lengths * each) for each in centres])
    return Sums(
        classes[1:],
        total(lengths),
        first,
        second,
        total(_LENGTHS[sides, corners], ids[down, across]),
        total(contacts, ids[down, across]),
    )


def _links(
    one: tuple[np.ndarray, np.ndarray], other: tuple[np.ndarray, np.ndarray], downs: tuple[int, ...]
) -> np.ndarray:
    """Pairs (2, n) of ids that are of one class and at most a pixel apart, from two pairs of labels and ids."""
    labels, ids = (np.pad(array, 1, constant_values=-1) for array in other)
    pairs = []
    for step in ((down, across) for down in downs for across in (-1, 0, 1)):
        touches = (one[0] == _shifted(labels, *step)) & (one[0] >= 0)
        codes = one[1][touches] << 32 | _shifted(ids, *step)[touches]
        pairs.append(codes[np.diff(codes, prepend=-1) != 0])
    return np.array(np.divmod(np.unique(np.concatenate(pairs)), 1 << 32))


def object_sums(read: Callable[[int, slice], np.ndarray], depth: int, shape: tuple[int, int]) -> Sums:
    """`read(z, rows)` gives class indices, with -1 for none. Pixels that touch at a corner are connected."""
    parts, links, exposed, count = [], [np.zeros((2, 0), np.int64)], [], 0
    below = None
    for z in range(depth):
        plane: list[tuple[np.ndarray, np.ndarray]] = []
        for rows in band_rows(shape, BAND_PIXELS):
            outer = slice(max(rows.start - 2, 0), min(rows.stop + 2, shape[0]))
            missing = (outer.start - rows.start + 2, rows.stop + 2 - outer.stop)
            padded = np.pad(read(z, outer), (missing, (2, 2)), constant_values=-1)
            ids, found = label(labels := padded[2:-2, 2:-2], background=-1, return_num=True, connectivity=2)
            parts.append(_band_sums(padded, ids, found, z, rows.start))
            ids, count = ids.astype(np.int64) + (count - 1), count + found
            if plane:
                links.append(_links((labels[:1], ids[:1]), (plane[-1][0][-1:], plane[-1][1][-1:]), (0,)))
            plane = [*plane, (labels, ids)] if depth > 1 else [(labels, ids)]
        if depth > 1:
            here = np.concatenate([each for each, _ in plane]), np.concatenate([each for _, each in plane])
            if below:
                links.append(_links(here, below, (-1, 0, 1)))
                exposed += [
                    np.unique(one[1][(one[0] >= 0) & (other[0] < 0)]) for one, other in ((here, below), (below, here))
                ]
            if z in (0, depth - 1):
                exposed.append(np.unique(here[1][here[0] >= 0]))
            below = here
    sums = Sums(*map(np.concatenate, zip(*parts, strict=True)))
    for ids in exposed:
        sums.contacts[ids] += 1
    pairs = np.hstack(links)
    objects, members = connected_components(
        coo_array((np.ones(pairs.shape[1], bool), pairs), (count, count)), directed=False
    )
    joined = Sums(*(np.zeros((objects, *field.shape[1:]), field.dtype) for field in sums))
    joined.classes[members] = sums.classes
    for whole, part in zip(joined[1:], sums[1:], strict=True):
        np.add.at(whole, members, part)
    return joined
