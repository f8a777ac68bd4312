"""Finding crops of one photograph that overlap, though mirrored, turned by right angles or saved with loss.

Each image is reduced to landmarks, which depend on their surroundings alone. Hashing proposes pairs of images, so
that not all pairs are tried, and a pair overlaps if one placement makes many of its landmarks agree.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy import ndimage

from texpipe.core.tiling import tiles

# The eight ways to mirror and turn, as matrices on (row, column).
_POSES = np.array([np.diag([a, b])[::order] for order in (1, -1) for a in (1, -1) for b in (1, -1)])
_GRID = np.stack(np.meshgrid(*[[-4, -2, 0, 2, 4]] * 2, indexing="ij"), axis=-1).reshape(-1, 2)
_STEPS = _GRID @ _POSES.mT  # (8, 25, 2)
_BORDER = 6
_USUAL_COUNT, _MOST = 100, 600
_WIDEST_SPACING = 24
_PLANES = np.random.default_rng(0).normal(size=(6, len(_GRID), 22)).astype(np.float32)
# The pose in which a patch is described is the one that agrees best with this slope.
_UPRIGHT = _GRID @ np.array([np.cos(np.pi / 8), np.sin(np.pi / 8)], np.float32)
# Two patches agree if they are this much closer than different patches of one image tend to be.
_CLOSER = 0.75
_REPETITIVE = 0.2  # Where those are closer than this, the tolerance falls quickly to equal pixels alone.
_LEAST_AGREEMENT, _LEAST_SHARE = 3.9, 0.11


def _spottiness(smooth: np.ndarray) -> np.ndarray:
    """The root of the Hessian's determinant. It is small along lines, where a place would be ill defined."""
    centre = 2 * smooth[2:-2, 2:-2]
    down, across = smooth[4:, 2:-2] + smooth[:-4, 2:-2] - centre, smooth[2:-2, 4:] + smooth[2:-2, :-4] - centre
    twist = (smooth[4:, 4:] + smooth[:-4, :-4] - (smooth[4:, :-4] + smooth[:-4, 4:])) / 4
    strength = np.zeros_like(smooth)
    strength[2:-2, 2:-2] = np.sqrt(np.abs(down * across - twist**2))
    return strength


class Landmarks(NamedTuple):
    """An image's most striking spots."""

    places: np.ndarray  # (n, 3): row, column and pose.
    patches: np.ndarray  # (n, 25) unit vectors.
    tolerance: float  # Small where the texture repeats itself, so that a period is not taken for an overlap.
    shape: tuple[int, ...]

    @classmethod
    def of(cls, image: np.ndarray, mask: np.ndarray | None) -> Self:
        """For an image (H, W, C)."""
        spacing = int(np.clip(np.sqrt(image.shape[0] * image.shape[1] / _USUAL_COUNT) / 3, 1, _WIDEST_SPACING))
        found = []
        for tile in tiles(image.shape, 1024, margin=spacing + 2 * _BORDER):
            grey = image[tile.window].mean(axis=2, dtype=np.float32)
            kept = np.zeros(grey.shape, bool)
            kept[_BORDER:-_BORDER, _BORDER:-_BORDER] = True
            if mask is not None:
                grey = np.where(mask[tile.window], grey, 0)
                kept &= ndimage.minimum_filter(mask[tile.window], 2 * _BORDER + 1)
            smooth = ndimage.gaussian_filter(grey, 1.0, radius=2)
            strength = _spottiness(smooth)
            kept &= (strength == ndimage.maximum_filter(strength, 2 * spacing + 1)) & (strength > 1e-5 * np.abs(smooth))
            spots = np.argwhere(kept[tile.inner]) + np.array([each.start for each in tile.inner])
            spots = spots[np.argsort(-strength[*spots.T], kind="stable")[:_MOST]]
            posed = smooth[*np.moveaxis(spots[:, None, None] + _STEPS, 3, 0)] - smooth[*spots.T, None, None]
            poses = (posed @ _UPRIGHT).argmax(axis=1)
            places = np.column_stack([spots + np.array([each.start for each in tile.window]), poses])
            found.append((strength[*spots.T], places, posed[np.arange(len(spots)), poses]))
        strengths, places, patches = map(np.concatenate, zip(*found, strict=True))
        strongest = np.argsort(-strengths, kind="stable")[:_MOST]
        patches = patches[strongest] - patches[strongest].mean(axis=1, keepdims=True)
        patches /= np.linalg.norm(patches, axis=1, keepdims=True).clip(1e-30)
        tolerance = 0.0
        if len(patches) >= _LEAST_AGREEMENT:
            nearest = np.sort((patches @ patches.T - 2 * np.eye(len(patches))).max(axis=1))
            apart = float(np.sqrt(2 - 2 * min(nearest[len(nearest) * 3 // 4] + 1e-6, 1)))
            tolerance = _CLOSER * apart * min(apart / _REPETITIVE, 1) ** 2
        return cls(places[strongest].astype(np.int32), patches.astype(np.float16), tolerance, image.shape[:2])


def _proposals(images: Sequence[Landmarks]) -> np.ndarray:
    """Rows of two images and the matrix (2, 3) that takes the second's places to the first's; the likeliest first."""
    owners = np.repeat(np.arange(len(images)), [len(each.places) for each in images])
    places = np.concatenate([each.places for each in images])
    patches = np.concatenate([each.patches for each in images]).astype(np.float32)
    tolerances = np.array([each.tolerance for each in images])[owners]
    # All patches are peaks or pits on a slope. Hashes tell them apart only once that is taken out.
    whitened = patches @ np.linalg.inv(np.linalg.cholesky(patches.T @ patches / len(patches) + 1e-2 * np.eye(25))).T
    whitened = (whitened - whitened.mean(axis=0)).astype(np.float32)
    pairs = []
    for planes in _PLANES:
        order = np.argsort((whitened @ planes > 0) @ (1 << np.arange(planes.shape[1])), kind="stable")
        for one, other in ((order[:-gap], order[gap:]) for gap in (1, 2)):
            is_near = np.linalg.norm(patches[one] - patches[other], axis=1) < np.minimum(*tolerances[[one, other]])
            pairs.append(np.sort(np.column_stack([one, other])[is_near & (owners[one] != owners[other])]))
    one, other = np.divmod(np.unique(np.concatenate(pairs) @ [len(places), 1]), len(places))
    turns = _POSES[places[one, 2]] @ _POSES[places[other, 2]].mT
    shifts = places[one, :2, None] - turns @ places[other, :2, None]
    rows = np.column_stack([owners[one], owners[other], np.concatenate([turns, shifts], axis=2).reshape(-1, 6)])
    rows, votes = np.unique(rows, axis=0, return_counts=True)
    return rows[np.argsort(-votes, kind="stable")][: np.count_nonzero(votes > 1)]


def _agree(one: Landmarks, other: Landmarks, move: np.ndarray) -> bool:
    """Whether many landmarks are the same where `move` (3, 3) lays the other image over the one."""
    if one.shape == other.shape and np.abs(move - np.eye(3))[:2, :2].max() == 0 and np.abs(move[:2, 2]).max() <= 1:
        return False  # No crop, but a fixed camera's background or a caption.
    spots = one.places[:, :2], other.places[:, :2] @ move[:2, :2].T + move[:2, 2]
    corners = np.array([[_BORDER] * 2, np.subtract(other.shape, _BORDER + 1)]) @ move[:2, :2].T + move[:2, 2]
    low, high = (
        np.maximum(corners.min(axis=0), _BORDER),
        np.minimum(corners.max(axis=0), np.subtract(one.shape, _BORDER + 1)),
    )
    mine, theirs = (np.flatnonzero(((each >= low) & (each <= high)).all(axis=1)) for each in spots)
    pairs = np.nonzero(np.abs(spots[0][mine, None] - spots[1][theirs]).max(axis=2) <= 1)
    gaps = np.linalg.norm(one.patches[mine[pairs[0]]].astype(float) - other.patches[theirs[pairs[1]]], axis=1)
    # Repeats of a woven or printed pattern only just come within the tolerance, and so count for little.
    agreement = np.sum((1 - gaps / min(one.tolerance, other.tolerance)).clip(0))
    return bool(agreement >= max(_LEAST_AGREEMENT, _LEAST_SHARE * min(len(mine), len(theirs))))


def photographs(images: Sequence[Landmarks]) -> tuple[np.ndarray, np.ndarray]:
    """For each image the first of those that are linked to it by overlaps, and whether it repeats pixels.

    The images that do not repeat any are as many as a greedy choice finds, and none overlaps another.
    """
    roots, members = np.arange(len(images)), {index: [index] for index in range(len(images))}
    frames = np.tile(np.eye(3, dtype=int), (len(images), 1, 1))  # From each image's places to its root's.
    for one, other, *entries in _proposals(images).tolist() if any(each.tolerance for each in images) else ():
        if roots[one] == roots[other] or not _agree(
            images[one], images[other], move := np.reshape([*entries, 0, 0, 1], (3, 3))
        ):
            continue
        change = frames[one] @ move @ np.linalg.inv(frames[other])
        if len(members[roots[one]]) < len(members[roots[other]]):
            one, other, change = other, one, np.linalg.inv(change)
        joining = members.pop(roots[other])
        frames[joining], roots[joining] = np.rint(change @ frames[joining]), roots[one]
        members[roots[one]] += joining
    corners = np.array([[[0, 0, 1], [each.shape[0] - 1, each.shape[1] - 1, 1]] for each in images]) @ frames[:, :2].mT
    low, high = corners.min(axis=1), corners.max(axis=1)
    repeats = np.zeros(len(images), bool)
    for linked in (np.array(each) for each in members.values() if len(each) > 1):
        roots[linked] = linked.min()
        waiting = linked[np.lexsort((linked, low[linked, 1], low[linked, 0]))]
        while len(waiting):
            first, waiting = waiting[0], waiting[1:]
            repeats[waiting] = ((low[waiting] <= high[first]) & (high[waiting] >= low[first])).all(axis=1)
            waiting = waiting[~repeats[waiting]]
    return roots, repeats
