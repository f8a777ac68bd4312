"""SST and VCTex: randomized autoencoders of 3 x 3 patches, the forerunners of Mixer."""

from collections.abc import Iterator
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from texpipe.core.tiling import band_rows
from texpipe.descriptors.bands import padded_band
from texpipe.descriptors.base import PerImage
from texpipe.descriptors.levels import extended
from texpipe.descriptors.mixer.decoders import solve_decoders
from texpipe.descriptors.mixer.sums import Moments, patch_statistics
from texpipe.descriptors.mixer.weights import standard_sequence

_BAND_VALUES = 49152
_EPSILON = 0.001


@cache
def _weights(units: int, inputs: int) -> np.ndarray:
    return standard_sequence(units * (inputs + 1)).reshape(units, -1)


def _patches(image: np.ndarray, mask: np.ndarray, origin: np.ndarray) -> Iterator[np.ndarray]:
    """Bands of the kept pixels' patches (9 * C, n), less `origin` (C,)."""
    for rows in band_rows(image.shape, _BAND_VALUES // image.shape[2]):
        band = np.subtract(padded_band(image, rows, 3).transpose(2, 0, 1), origin[:, None, None], order="C")
        patches = sliding_window_view(band.astype(np.float32), mask[rows].shape, (1, 2)).reshape(9 * len(band), -1)
        yield patches if mask[rows].all() else patches[:, mask[rows].ravel()]


def _normal_equations(image: np.ndarray, mask: np.ndarray, heads: int, widths: tuple[int, ...]) -> list[Moments]:
    """Per width. Each head reads its share of the channels, and its `targets` (9 * C, width + 1) cover all of them.

    Products are in float32, of centred pixels and of tanh(s / 2) = 2 sigmoid(s) - 1, which loses fewer digits.
    """
    image = extended(image, mask, 1)
    origin = np.array([channel.mean(where=mask, dtype=float) for channel in image.transpose(2, 0, 1)])
    total, squares = np.sum(
        [[band.sum(axis=1), np.vecdot(band, band)] for band in _patches(image, mask, origin)], axis=0, dtype=float
    )
    _, mean, deviation = patch_statistics(int(mask.sum()), total, squares, np.zeros(1))
    # A unit of no weights and a large bias gives the decoder's constant.
    weights = np.vstack(
        [100 * np.eye(1, 1 + len(total) // heads), *(_weights(each, len(total) // heads) for each in widths)]
    )
    slopes = weights[:, 1:] / 2 / (deviation + _EPSILON).reshape(heads, 1, -1)
    offsets = (weights[:, :1] / 2 + slopes @ mean.reshape(heads, -1, 1)).astype(np.float32)
    grams, targets = np.zeros((heads, len(weights), len(weights))), np.zeros((len(total), heads * len(weights)))
    for band in _patches(image, mask, origin):
        hidden = slopes.astype(np.float32) @ band.reshape(heads, slopes.shape[2], -1)
        np.tanh(np.subtract(hidden, offsets, out=hidden), out=hidden)
        grams += hidden @ hidden.mT
        targets += band @ hidden.reshape(targets.shape[1], -1).T
    to_sigmoid = (np.eye(len(weights)) - np.eye(1, len(weights))) / 2
    to_sigmoid[0, 0] = 1
    grams = to_sigmoid @ grams @ to_sigmoid.T
    targets = targets.reshape(len(total), heads, -1).swapaxes(0, 1) @ to_sigmoid.T
    targets -= np.repeat(origin, 9)[:, None] * grams[:, :1]
    units = [np.append(0, each) for each in np.split(np.arange(1, len(weights)), np.cumsum(widths)[:-1])]
    return [Moments(grams[:, each[:, None], each], targets[..., each]) for each in units]


class SST(PerImage):
    """Decoders from each channel's 13 random units to its own patches and the next channel's (Fares and Ribas 2024).

    There are 756 features for RGB, and 126 for grey.
    """

    def _describe_one(self, image: np.ndarray, mask: np.ndarray) -> np.ndarray:
        channels = image.shape[2]
        (moments,) = _normal_equations(image, mask, channels, (13,))
        decoders = solve_decoders(moments, 0.001).reshape(channels, channels, 9, -1)
        pairs = [(source, (source + step) % channels) for step in range(min(channels, 2)) for source in range(channels)]
        return np.hstack([decoders[pair] for pair in pairs]).ravel()


class VCTex(PerImage):
    """Decoders of all channels' patches together, from 5 and from 17 random units (Fares and Ribas 2025).

    There are 216 features per channel.
    """

    def _describe_one(self, image: np.ndarray, mask: np.ndarray) -> np.ndarray:
        return np.concatenate(
            [solve_decoders(each, 1000).ravel() for each in _normal_equations(image, mask, 1, (5, 17))]
        )
