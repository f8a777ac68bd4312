"""How the pixels under a map's marks look, roughly. It decides between readings of one map."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from texpipe.core.arrays import to_unit
from texpipe.io.label_maps import OUTSIDE, LabelMap

_SAMPLES, _NEIGHBOURS = 200, 7
_RADIUS, _STRIP = 6, 31
_RIDGE = 0.1


def _not_between_classes(places: np.ndarray, outside: int) -> np.ndarray:
    """The strip between two classes' shapes holds their border, which looks like neither."""
    is_outside = places == outside
    highest = ndimage.maximum_filter(np.where(is_outside, -1, places), _STRIP)
    is_clear = is_outside & (
        highest <= ndimage.minimum_filter(np.where(is_outside | (places < 0), 255, places), _STRIP)
    )
    return is_clear if is_clear.sum() > _SAMPLES else is_outside


def _mirrored(indices: np.ndarray, length: int) -> np.ndarray:
    return (length - 1 - np.abs(length - 1 - np.abs(indices))).clip(0)


def looks(image: np.ndarray, label_map: LabelMap) -> list[np.ndarray]:
    """For each mark, features (n, d) at some of its pixels: the level, and the change along four directions."""
    random, features = np.random.default_rng(0), []
    offsets = np.arange(-_RADIUS, _RADIUS + 1)
    step = int(np.sqrt(label_map.places.size / 1e7)) + 1
    for mark in range(len(label_map.marks)):
        is_marked = label_map.places[::step, ::step] == mark
        if label_map.marks[mark] == OUTSIDE:
            is_marked = _not_between_classes(label_map.places[::step, ::step], mark)
        # Away from borders, where the map has room for that.
        inside = ndimage.minimum_filter(is_marked, 5)
        places = np.argwhere(inside if inside.sum() > _SAMPLES else is_marked) * step
        rows, columns = (random.choice(places, _SAMPLES) if len(places) else places).T[..., None] + offsets
        patches = to_unit(image[_mirrored(rows, len(image))[:, :, None], _mirrored(columns, image.shape[1])[:, None]])
        grey = patches.mean(axis=3)
        centre = patches[:, _RADIUS - 1 : _RADIUS + 2, _RADIUS - 1 : _RADIUS + 2].mean(axis=(1, 2))
        changes = [np.diff(grey, axis=1), np.diff(grey, axis=2), grey[:, 2:, 2:] - grey[:, :-2, :-2]]
        changes += [grey[:, 2:, :-2] - grey[:, :-2, 2:], grey - grey.mean(axis=(1, 2), keepdims=True)]
        spreads = [np.sqrt(np.abs(change).mean(axis=(1, 2))) for change in changes]
        features.append(np.column_stack([centre[:, [0, centre.shape[1] // 2, -1]], grey.mean(axis=(1, 2)), *spreads]))
    return features


def resemblance(known: Sequence[np.ndarray], marks: Sequence[np.ndarray]) -> np.ndarray:
    """(marks, classes): the share of each mark's pixels whose nearest neighbours are of each known class."""
    from scipy.spatial import KDTree

    random = np.random.default_rng(0)
    present = [index for index, each in enumerate(known) if len(each)]
    shares = np.zeros((len(marks), len(known)))
    if len(present) > 1:
        points = np.concatenate([random.choice(known[index], 4 * _SAMPLES) for index in present])
        spread = points.std(axis=0) + 1e-9
        tree, classes = KDTree(points / spread), np.repeat(present, 4 * _SAMPLES)
        for row, features in zip(shares, marks, strict=True):
            votes = classes[tree.query(features / spread, _NEIGHBOURS)[1]].ravel()
            row[:] = np.bincount(votes, minlength=len(known)) / max(len(votes), 1)
    return shares


def distinct_share(features: np.ndarray, known: Sequence[np.ndarray]) -> float:
    """The share of pixels that fit their own Gaussian better than that of any known class.

    A mixture of those classes has a broad one, which loses wherever a class is.
    """
    ridge = np.diag(_RIDGE * np.concatenate([features, *known]).var(axis=0) + 1e-12)

    def misfit(group: np.ndarray) -> np.ndarray:
        covariance, offsets = np.cov(group.T) + ridge, features - group.mean(axis=0)
        return np.linalg.slogdet(covariance)[1] + (offsets * np.linalg.solve(covariance, offsets.T).T).sum(axis=1)

    rivals = [misfit(group) for group in known if len(group)]
    return float((misfit(features) < np.min(rivals, axis=0)).mean()) if rivals and len(features) else 0
