"""Opponent-Gabor features, from cross-spectra."""

import math
from functools import lru_cache
from itertools import combinations, product

import numpy as np
from pydantic import Field
from scipy import fft

from texpipe.core.settings import Settings
from texpipe.descriptors.base import PerImage
from texpipe.descriptors.levels import filled

SCALES, ORIENTATIONS = 6, 4
_HIGHEST = 1 / 3  # Cycles per pixel.
# Filters an octave apart meet at half their height.
_WIDTH = 1 / (3 * math.sqrt(2 * math.log(2)))
_BLOCK_SIDE = 512


class _GaborSettings(Settings):
    highest: float = Field(gt=0, le=0.5)


def gabor_bank(shape: tuple[int, ...], scales: int, highest: float = _HIGHEST) -> np.ndarray:
    """Circular Gaussians (scales, orientations, H, W) in the frequency plane, an octave apart, finest first."""
    down, across = fft.fftfreq(shape[0])[:, None], fft.fftfreq(shape[1])
    radius = (highest / 2.0 ** np.arange(scales)).reshape(-1, 1, 1, 1)
    angle = (np.arange(ORIENTATIONS) * np.pi / ORIENTATIONS).reshape(-1, 1, 1)
    distances = ((down / radius - np.sin(angle)) ** 2 + (across / radius - np.cos(angle)) ** 2) / _WIDTH**2
    return np.where(distances < 200, np.exp(-distances / 2), 0)


@lru_cache(maxsize=4)
def _filter_products(shape: tuple[int, ...], highest: float) -> np.ndarray:
    """Each filter times itself, then times the next coarser one: ((2 * scales - 1) * orientations, H * W)."""
    bank = gabor_bank(shape, SCALES, highest)
    return np.concatenate([bank**2, bank[:-1] * bank[1:]]).reshape(-1, math.prod(shape))


class OpponentGabor(PerImage):
    """Gabor energies per channel, and of the differences between channels' normalised responses (Jain and Healey 1998).

    With 6 scales and 4 orientations there are 264 features for RGB, and 24 for grey. `highest` is the finest scale's
    frequency, in cycles per pixel.
    """

    def __init__(self, device: str = "auto", highest: float = _HIGHEST) -> None:
        self.device = device
        self.highest = highest

    def _describe_one(self, image: np.ndarray, mask: np.ndarray) -> np.ndarray:
        channels, highest = image.shape[2], _GaborSettings.checked(self.settings()).highest
        image = image if mask.all() else filled(image, mask)
        pairs = list(combinations(range(channels), 2))
        first, second = np.array([*zip(range(channels), range(channels), strict=True), *pairs]).T
        # By Parseval's theorem, the product of two responses needs no inverse transform.
        products = np.zeros(((2 * SCALES - 1) * ORIENTATIONS, len(first)))
        for rows, columns in product(*(np.array_split(np.arange(n), -(-n // _BLOCK_SIDE)) for n in mask.shape)):
            block = image[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1].transpose(2, 0, 1).astype(float, "C")
            spectra = fft.fft2(block - block.mean(axis=(1, 2), keepdims=True), norm="ortho").reshape(channels, -1)
            cross = spectra.real[first] * spectra.real[second] + spectra.imag[first] * spectra.imag[second]
            products += _filter_products(block.shape[1:], highest) @ cross.T / mask.sum()
        same, adjacent = np.split(products.T.reshape(len(first), -1, ORIENTATIONS), [SCALES], axis=1)
        energies = np.sqrt(same[:channels])
        features = [energies]
        for index, (one, other) in enumerate(pairs, channels):
            inner = np.concatenate([same[index], adjacent[index], adjacent[index]])
            left = np.concatenate([energies[one], energies[one, :-1], energies[one, 1:]])
            right = np.concatenate([energies[other], energies[other, 1:], energies[other, :-1]])
            features.append(np.sqrt(np.maximum(2 - 2 * inner / np.maximum(left * right, 1e-30), 0)))
        return np.concatenate([part.ravel() for part in features])
