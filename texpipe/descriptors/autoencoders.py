"""SST and VCTex: randomized autoencoders of 3 x 3 patches, the forerunners of Mixer."""

from collections.abc import Iterator
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from texpipe.descriptors.bands import band_rows, first_pixel, padded_band
from texpipe.descriptors.base import PerImage
from texpipe.descriptors.mixer.decoders import solve_decoders
from texpipe.descriptors.mixer.sums import Moments, patch_statistics
from texpipe.descriptors.mixer.weights import standard_sequence

_BAND_PIXELS = 2048
_EPSILON = 0.001


@cache
def _weights(units: int, inputs: int) -> np.ndarray:
    return standard_sequence(units * (inputs + 1)).reshape(units, -1)


def _patches(image: np.ndarray, mask: np.ndarray, origin: np.ndarray) -> Iterator[np.ndarray]:
    """Bands of the kept pixels' patches (C, 9, n), less `origin` (C,)."""
    for rows in band_rows(image.shape, _BAND_PIXELS):
        band = np.subtract(padded_band(image, rows, 3).transpose(2, 0, 1), origin[:, None, None], order="C")
        patches = sliding_window_view(band, mask[rows].shape, (1, 2)).reshape(len(band), 9, -1)
        yield patches if mask[rows].all() else patches[..., mask[rows].ravel()]


def _moments(image: np.ndarray, mask: np.ndarray, heads: int, units: int) -> Moments:
    """Each head reads its share of the channels. Its `targets` (heads, 9 * C, units + 1) cover all of them."""
    origin = first_pixel(image, mask)
    bands = _patches(image, mask, origin)
    total, squares = np.sum([[patches.sum(axis=2), np.vecdot(patches, patches)] for patches in bands], axis=0)
    _, mean, deviation = patch_statistics(int(mask.sum()), total, squares, 0 * origin)
    weights = _weights(units, mean.size // heads)
    slopes = weights[:, 1:] / (deviation + _EPSILON).reshape(heads, 1, -1)
    offsets = weights[:, :1] + slopes @ mean.reshape(heads, -1, 1)
    grams, targets = np.zeros((heads, units + 1, units + 1)), np.zeros((heads, mean.size, units + 1))
    for patches in _patches(image, mask, origin):
        hidden = np.full((heads, units + 1, patches.shape[2]), -1.0)
        sums = slopes @ patches.reshape(heads, slopes.shape[2], -1) - offsets
        hidden[:, 1:] = 0.5 + 0.5 * np.tanh(sums.astype(np.float32) / 2)  # The sigmoid, without overflow.
        grams += hidden @ hidden.mT
        targets += patches.reshape(mean.size, -1) @ hidden.mT
    return Moments(grams, targets - np.repeat(origin, 9)[:, None] * grams[:, :1])


class SST(PerImage):
    """Decoders from each channel's 13 random units to its own patches and the next channel's (Fares and Ribas 2024).

    There are 756 features for RGB, and 126 for grey.
    """

    def _describe_one(self, image: np.ndarray, mask: np.ndarray) -> np.ndarray:
        channels = image.shape[2]
        decoders = solve_decoders(_moments(image, mask, channels, 13), 0.001).reshape(channels, channels, 9, -1)
        pairs = [(source, (source + step) % channels) for step in range(min(channels, 2)) for source in range(channels)]
        return np.hstack([decoders[pair] for pair in pairs]).ravel()


class VCTex(PerImage):
    """Decoders of all channels' patches together, from 5 and from 17 random units (Fares and Ribas 2025).

    There are 216 features per channel.
    """

    def _describe_one(self, image: np.ndarray, mask: np.ndarray) -> np.ndarray:
        return np.concatenate([solve_decoders(_moments(image, mask, 1, units), 1000).ravel() for units in (5, 17)])
