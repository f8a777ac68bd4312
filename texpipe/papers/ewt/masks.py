"""The paper's region maps. Each is (size, size), with regions numbered from 0."""

import numpy as np
from scipy import ndimage

NOISE_REGIONS = 5
_NOISE_GRID = 32
# The paper smooths 256 x 256 noise with sigma 10; that field is fully described on a grid eight times coarser.
_NOISE_SIGMA = 10 * _NOISE_GRID / 256


def noise_mask(size: int, random: np.random.Generator) -> np.ndarray:
    """Smoothed noise cut at its median, drawn until it has five regions (section 4.1).

    The regions are the background and four blobs. Counting the background's parts too would never give five.
    """
    smoothing = ndimage.gaussian_filter1d(np.eye(_NOISE_GRID), _NOISE_SIGMA, axis=0)
    enlarging = ndimage.zoom(np.eye(_NOISE_GRID), (size / _NOISE_GRID, 1), mode="reflect", grid_mode=True)
    while True:
        field = smoothing @ random.standard_normal((_NOISE_GRID, _NOISE_GRID)) @ smoothing.T
        median = np.median(field)
        if ndimage.label(field > median)[1] == NOISE_REGIONS - 1:
            field = enlarging @ field @ enlarging.T
            regions, blobs = ndimage.label(field > np.median(field))
            if blobs == NOISE_REGIONS - 1:
                return regions.astype(np.uint8)


def disc_mask(size: int) -> np.ndarray:
    """Four quadrants and a central disc, all of one area: the layout of the paper's grey test images."""
    offsets = np.arange(size) - (size - 1) / 2
    quadrants = 2 * (offsets[:, None] > 0) + (offsets > 0)
    return np.where(np.hypot(offsets[:, None], offsets) <= size / np.sqrt(5 * np.pi), 4, quadrants).astype(np.uint8)
