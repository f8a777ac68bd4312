"""Telling a label map's classes from the values that resizing, smoothing or lossy saving adds along their borders."""

from collections.abc import Collection

import numpy as np
from scipy import ndimage

from texpipe.core.errors import InputError
from texpipe.io.images import MAX_CLASSES

_MAX_THIN = 12  # More values than this without any solid patch are noise, not classes.
_SOLID_SHARE, _SOLID_PIXELS = 0.3, 12
_ON_RAMP = 0.8
_NOISE, _FAR = 32, 64  # Differences, on the scale 0 to 255.
_STRAY = 0.01
_WIDEST_RAMP = 16
_BLURRED = "as smoothed edges or lossy saving give, and its classes can't be told from them"
_REMEDY = "Draw with a hard brush, resize by nearest neighbour, and save as PNG."


def _number(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct codes, each pixel's index among them, and their counts. Only the starts of runs are sorted."""
    flat = codes.ravel()
    starts = np.flatnonzero(np.append(True, flat[1:] != flat[:-1]))
    values, members = np.unique(flat[starts], return_inverse=True)
    lengths = np.diff(starts, append=flat.size)
    indices = np.repeat(members.astype(np.min_scalar_type(-len(values))), lengths).reshape(codes.shape)
    return values, indices, np.bincount(members, lengths)


def _edges(indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    is_edge = np.zeros(indices.shape, bool)
    for marks, view in ((is_edge, indices), (is_edge.T, indices.T)):
        differs = view[1:] != view[:-1]
        marks[1:] |= differs
        marks[:-1] |= differs
    return np.nonzero(is_edge)  # type: ignore[return-value]


def _is_on_ramp(indices: np.ndarray, levels: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Whether each pixel lies between two opposite neighbours in every channel, and equals neither."""
    padded, own = np.pad(indices, 1, "edge"), indices[rows, columns]
    found = np.zeros(len(own), bool)
    for down, across in ((0, 1), (1, 0), (1, 1), (1, -1)):
        one, other = (padded[rows + 1 + sign * down, columns + 1 + sign * across] for sign in (1, -1))
        is_between = ((levels[one] - levels[own]) * (levels[other] - levels[own]) <= 0).all(axis=1)
        is_wide = np.abs(levels[one] - levels[other]).max(axis=1) > 2  # Not the classes 0, 1 and 2 side by side.
        found |= is_between & is_wide & (one != own) & (other != own)
    return found


def _distances(levels: np.ndarray, others: np.ndarray) -> np.ndarray:
    return np.abs(levels[:, None] - others).max(axis=2)


def _modes(levels: np.ndarray, counts: np.ndarray, flat: np.ndarray, is_solid: np.ndarray) -> list[int]:
    """The classes of a noisy map: values with flat patches, each well apart from the commoner ones."""
    modes: list[int] = []
    candidates = np.flatnonzero(flat >= _SOLID_PIXELS)
    for index in candidates[np.argsort(-flat[candidates])][: 4 * MAX_CLASSES]:
        near = [mode for mode in modes if np.abs(levels[mode] - levels[index]).max() <= _NOISE]
        if not near or (is_solid[index] and counts[index] > _STRAY * counts[near].max()):
            modes.append(index)
    return modes


def _snapped(indices: np.ndarray, levels: np.ndarray, classes: list[int], is_sure: np.ndarray) -> np.ndarray:
    """Each unsure pixel gets the most similar of the classes around it, so a ramp takes none that it merely passes."""
    reach = min(int(ndimage.distance_transform_cdt(~is_sure).max()), _WIDEST_RAMP)
    unsure = np.nonzero(~is_sure)
    own, best, snapped = indices[unsure], np.full(len(unsure[0]), np.inf), indices.copy()
    for index in classes:
        is_around = ndimage.maximum_filter(is_sure & (indices == index), 4 * reach + 1)[unsure]
        cost = np.square(levels - levels[index]).sum(axis=1)[own] + np.where(is_around, 0, 1e9)
        snapped[unsure] = np.where(cost < best, index, snapped[unsure])
        best = np.minimum(best, cost)
    return snapped


def find_classes(
    codes: np.ndarray, is_colour: bool, is_lossy: bool, declared: Collection[int] = ()
) -> tuple[np.ndarray, np.ndarray]:
    """The codes (n,) that are classes, and each pixel's index (H, W) among them. `declared` ones always are.

    Codes are whole numbers, or 0xrrggbb. A negative one is taken as it is.
    """
    values, indices, counts = _number(codes)
    levels = (values[:, None] >> [16, 8, 0] & 255 if is_colour else values[:, None]).astype(np.float32)
    if not is_colour and values[-1] > 32767:
        levels /= 257
    levels[values < 0] = np.nan  # Between nothing, and near nothing.
    span = np.ptp(levels[values >= 0], axis=0).max() if values[-1] >= 0 else 0
    is_declared = np.isin(values, list(declared)) | (values < 0)
    too_many = InputError(f"it has {len(values)} different values, {_BLURRED}. {_REMEDY}")
    if not is_lossy and (span < _FAR or len(values) < 3 or is_declared.all()):
        return values, indices
    rows, columns = _edges(indices)
    at_edge, is_on_ramp = indices[rows, columns], _is_on_ramp(indices, levels, rows, columns)
    flat = counts - np.bincount(at_edge, minlength=len(values))
    ramps = np.bincount(at_edge, is_on_ramp, len(values))
    is_solid = (flat >= _SOLID_SHARE * counts) & (flat >= _SOLID_PIXELS)
    if is_lossy or (~is_solid).sum() > _MAX_THIN:
        classes = sorted({*_modes(levels, counts, flat, is_solid), *np.flatnonzero(is_declared & (flat > 0))})
        real = [index for index in classes if values[index] >= 0]
        if not real or len(classes) > MAX_CLASSES:
            raise too_many
        gaps = _distances(levels, levels[real])
        # Thin marks with no flat patch would be lost, and noise can't be told from a class that is as near.
        lost = ((counts - ramps) * (gaps.min(axis=1) > _FAR)).sum()
        is_crowded = ((gaps[real] <= _NOISE).sum(axis=1) > 1).any()
        if lost > _STRAY * len(rows) or (is_lossy and (is_crowded or (len(real) < 2 and len(values) > 1))):
            raise too_many
    else:
        classes = np.flatnonzero(is_declared | (ramps < _ON_RAMP * counts)).tolist()
        if len(classes) == len(values) - 1:
            (lone,) = np.delete(values, classes)
            raise InputError(
                f"the value {f'#{lone:06x}' if is_colour else lone} lies only along borders, between its neighbours' "
                "values, as resizing gives. If it is a class, list it in a classes.csv; if not, resize by "
                "nearest neighbour."
            )
    if len(classes) == len(values):
        return values, indices
    is_sure = np.isin(np.arange(len(values)), classes)[indices]
    is_sure[rows[is_on_ramp], columns[is_on_ramp]] = False
    indices = _snapped(indices, levels, [index for index in classes if values[index] >= 0], is_sure)
    return values[classes], np.searchsorted(classes, np.arange(len(values))).astype(np.int16)[indices]
