"""Radial and angular spectra on the pseudo-polar grid."""

from functools import lru_cache

import numpy as np
from scipy import fft

from texpipe.core.arrays import as_grey_image
from texpipe.core.device import thread_map

_LINES_PER_BLOCK = 32


@lru_cache(maxsize=2)
def _roots(size: int) -> np.ndarray:
    return np.exp(1j * np.pi * np.arange(2 * size * size) / (size * size))


def _chirp_z(lines: np.ndarray, radii: np.ndarray, size: int) -> np.ndarray:
    """|sum_x lines[..., l, x] exp(-2 pi i l k x / size^2)| for k = -size/2 .. size/2, by Bluestein's method."""
    half = size // 2
    # Phases are reduced as integers, which is both exact and faster than `exp`.
    chirp = _roots(size)[np.outer(radii, np.arange(size + half) ** 2) % (2 * size * size)]
    kernel = fft.fft(chirp[:, np.abs(np.arange(1 - size - half, half + 1))])
    spectrum = fft.fft(lines * chirp[:, :size].conj(), 2 * size)
    spectrum *= kernel
    return np.abs(fft.ifft(spectrum, overwrite_x=True)[..., size - 1 :])


def polar_spectra(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sums of the Fourier magnitude over concentric squares, and along lines through the origin.

    Returns
    -------
    radial : (N,), where N is the longer side rounded up to even
    angular : (2N,), lines evenly spaced in slope
    """
    pixels = as_grey_image(image)
    size = max(pixels.shape) + max(pixels.shape) % 2
    padded = np.zeros((size, size))
    padded[: pixels.shape[0], : pixels.shape[1]] = pixels
    # A real image's magnitudes are even, so radii 0..N stand for all of -N..N-1.
    lines = fft.rfft(np.stack([padded, padded.T]), 2 * size, axis=1)

    def block(start: int) -> np.ndarray:
        radii = np.arange(start, min(start + _LINES_PER_BLOCK, size + 1))
        steep, flat = _chirp_z(lines[:, radii], radii, size)
        return np.hstack([steep[:, -2::-1], flat[:, 1:]])

    magnitudes = np.vstack(thread_map(block, range(0, size + 1, _LINES_PER_BLOCK)))
    angular = 2 * magnitudes[1:-1].sum(axis=0) + magnitudes[0] + magnitudes[-1]
    return magnitudes[:-1].sum(axis=1), angular
