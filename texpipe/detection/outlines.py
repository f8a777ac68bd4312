"""From where the heat passes the threshold to each flaw's whole extent, and no more.

The threshold says whether there is a flaw, but not where it ends: it cuts a faint flaw near its peak, and a strong one
far out in its glow. Both steps here keep the highest heat, and leave the heat above 0 on just the flaws.
"""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

_EIGHT = np.ones((3, 3), bool)
JUST_BELOW = np.float32(-1e-3)
_HEIGHT = 0.5  # A flaw's cells are at least this far up from an ordinary cell's heat to its peak.
_GLOW = 1 / 3  # But the weaker parts of a strong flaw count, down to this share of its peak.
_RING, _FEWEST_AROUND = 16, 200  # Pixels around a warm region, which show what is usual there.
_LARGEST_BOX = 1 << 20  # In a region so large, a few pixels at its edge do not matter.
_SIGMAS = ((0.6, 0.6), (1.5, 1.5), (0.6, 5), (5, 0.6), (3, 3))  # The long ones follow threads.
_NEARLY_BEST, _CLEAR, _TAIL = 0.9, 3.2, 2.5
_PLAIN = 1.8  # So many times the strongest usual contrast is a flaw's own.
_EDGE, _FAINTEST = 0.45, 0.7  # A flaw ends at this share of its contrast nearby, or of the strongest usual one.
_BLUR, _NEARBY = 5, 25  # The sides of squares.
_MOST = 0.9


def _joined(candidates: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    return ndimage.binary_propagation(seeds & candidates, _EIGHT, candidates)


def at_half_height(cells: np.ndarray, threshold: float, reach: Sequence[int]) -> np.ndarray:
    """Heat (h, w) less `threshold`, stretched to pass 0 about half way up to the highest peak within `reach`."""
    peaks = ndimage.maximum_filter(cells, [2 * each - 1 for each in reach]).clip(0)
    depth = max(threshold, 0.1)
    levels = np.minimum(_HEIGHT * (peaks + depth) - depth, _GLOW * peaks)
    # An image that is warm all over must not be taken for one flaw.
    levels = np.maximum(levels, np.minimum(_HEIGHT * peaks + (1 - _HEIGHT) * np.median(cells), 0))
    above = (cells - levels) / (peaks - levels).clip(1e-9) * peaks
    below = np.minimum((cells - levels) * depth / (levels + depth), JUST_BELOW)
    is_flaw = _joined(cells > levels, cells > 0)
    # Only a flaw's neighbours are warmed, so that interpolation puts its edge in the right place.
    below = np.where(ndimage.binary_dilation(is_flaw, _EIGHT), below, np.minimum(below, cells))
    return np.where(peaks > 0, np.where(is_flaw, above, below), cells)


def _contrast(image: np.ndarray, around: np.ndarray) -> np.ndarray:
    """Pixels (h, w, C) less the plane that fits those `around`."""
    design = np.dstack([np.ones(around.shape), *np.indices(around.shape)]).astype(np.float32)
    return image - design @ np.linalg.lstsq(design[around], image[around])[0]


def _strength(contrast: np.ndarray, warm: np.ndarray, around: np.ndarray) -> np.ndarray:
    """The contrast toward the flaw's tone, in units of the strongest that is usual.

    It is smoothed at the finest scale that shows the flaw clearly, or about as well as any.
    """
    scales = []
    for sigma in _SIGMAS:
        inside = (smooth := ndimage.gaussian_filter(contrast, sigma, axes=(0, 1)))[warm]
        tone = inside[np.linalg.norm(inside, axis=1).argmax()]
        strength = smooth @ (tone / (np.linalg.norm(tone) + 1e-30))
        high, highest = np.quantile(np.abs(strength[around]), [0.9, 0.995])  # The flaw's ends may be among these.
        scales.append(strength / (min(highest, _TAIL * high) + 1e-3 * strength.max() + 1e-30))
    peaks = np.array([each[warm].max() for each in scales])
    return scales[np.argmax(peaks >= min(_NEARLY_BEST * peaks.max(), _CLEAR))]


def _own_pixels(strength: np.ndarray, warm: np.ndarray, around: np.ndarray) -> np.ndarray:
    """Those of another tone, if they account for the `warm` region. A patch of another texture has none."""
    edges = np.maximum(_EDGE * ndimage.maximum_filter(strength * warm, _NEARBY), _FAINTEST)
    own = _joined((warm | around & (strength > _PLAIN)) & (strength > edges), warm & (strength > _PLAIN))
    excess = warm * (strength**2 - np.mean(strength[around] ** 2))
    return own & (excess[ndimage.maximum_filter(own, _BLUR)].sum() >= _MOST * excess.sum())


def narrow(heat: np.ndarray, image: np.ndarray, kept: np.ndarray) -> None:
    """Cool the `heat` (H, W) beside each flaw that stands out by its tone in the image (H, W, C)."""
    regions = ndimage.label(heat > 0, _EIGHT)[0]
    for number, tight in enumerate(ndimage.find_objects(regions), 1):
        box = tuple(slice(max(each.start - _RING, 0), each.stop + _RING) for each in tight)
        if regions[box].size > _LARGEST_BOX:
            continue
        warm, values = regions[box] == number, heat[box]
        around = (values <= 0) & kept[box] & ndimage.maximum_filter(warm, 2 * _RING + 1)
        if around.sum() >= _FEWEST_AROUND:
            contrast = np.where(kept[box][..., None], _contrast(image[box].astype(np.float32), around), 0)
            if (own := _own_pixels(strength := _strength(contrast, warm, around), warm, around)).any():
                peak, values[warm] = values[warm].max(), JUST_BELOW
                values[own] = strength[own] / strength[own].max() * peak
