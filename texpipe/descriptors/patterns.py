"""Histograms of local binary codes, channel by channel: LPQ and CLBP."""

import math
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from texpipe.compiled import compiled
from texpipe.descriptors.bands import band_rows, padded_band
from texpipe.descriptors.base import PerChannel
from texpipe.descriptors.levels import with_whole_windows
from texpipe.settings import Odd, Settings

_BAND_PIXELS = 4096
_CORRELATION = 0.9
_POINTS, _RADIUS = 16, 2


class _LpqSettings(Settings):
    window: Odd


@cache
def _phase_filters(window: int) -> np.ndarray:
    """The real and imaginary parts of four low frequencies, decorrelated: (8, window * window)."""
    wave = np.exp(-2j * np.pi * np.arange(window // 2, -window // 2, -1) / window)  # Reversed, to convolve.
    flat = np.ones(window)
    waves = np.array(
        [np.outer(*pair).ravel() for pair in ((flat, wave), (wave, flat), (wave, wave), (wave, wave.conj()))]
    )
    filters = np.stack([waves.real, waves.imag], axis=1).reshape(8, -1)
    places = np.add.outer(np.arange(window), 1j * np.arange(window)).ravel()
    tie_breaking = filters * (1 + 1e-6 * np.arange(7, -1, -1))[:, None]
    axes = np.linalg.svd(tie_breaking @ _CORRELATION ** np.abs(places[:, None] - places) @ tie_breaking.T)[2]
    # Libraries differ in the axes' signs, so each one's first large entry is made positive.
    leading = axes[np.arange(8), (np.abs(axes) > 0.3).argmax(axis=1)]
    return np.sign(leading)[:, None] * axes @ filters


class LPQ(PerChannel):
    """Local phase quantisation (Ojansivu and Heikkila 2008): per channel, the shares of 256 codes."""

    def __init__(self, window: int = 3, device: str = "auto") -> None:
        self.window = window
        self.device = device

    def _describe_channel(self, channel: np.ndarray, mask: np.ndarray) -> np.ndarray:
        window = _LpqSettings.checked({"window": self.window}).window
        image, mask = with_whole_windows(channel[..., None], mask, window // 2)
        counts = np.zeros(256)
        for rows in band_rows(mask.shape, _BAND_PIXELS):
            band = padded_band(image, rows, window)[..., 0].astype(float)
            patches = sliding_window_view(band, mask[rows].shape).reshape(window**2, -1)
            # The filters sum to 0, and without the centre a flat patch gives exactly that.
            bits = _phase_filters(window) @ (patches - patches[window**2 // 2]) > 1e-9
            codes = (bits.view(np.uint8) << np.arange(8, dtype=np.uint8)[:, None]).sum(axis=0, dtype=np.uint8)
            counts += np.bincount(codes[mask[rows].ravel()], minlength=256)
        return counts / counts.sum()


@compiled
def _ring_differences(padded: np.ndarray, row: int, differences: np.ndarray) -> None:
    """Fill (points, W) with a row's neighbours on the circle, less their centres. `padded` has a margin of 3."""
    for point in range(_POINTS):
        angle = 2 * math.pi * point / _POINTS
        down, across = round(-_RADIUS * math.sin(angle), 9), round(_RADIUS * math.cos(angle), 9)
        top, left = math.floor(down), math.floor(across)
        upper, lower = padded[row + 3 + top, 3 + left :], padded[row + 4 + top, 3 + left :]
        centres, down, across = padded[row + 3, 3:], down - top, across - left
        for x in range(differences.shape[1]):
            first = upper[x] - centres[x] + across * (upper[x + 1] - upper[x])
            second = lower[x] - centres[x] + across * (lower[x + 1] - lower[x])
            differences[point, x] = first + down * (second - first)


@cache
def _uniform_labels() -> np.ndarray:
    """For each circular pattern, its count of ones if it has at most two transitions, and else points + 1."""
    codes = np.arange(1 << _POINTS, dtype=np.uint16)
    transitions = np.bitwise_count(codes ^ (codes << 1 | codes >> _POINTS - 1))
    return np.where(transitions <= 2, np.bitwise_count(codes), _POINTS + 1)


@compiled
def _joint_counts(padded: np.ndarray, mask: np.ndarray, level: float, labels: np.ndarray) -> np.ndarray:
    differences, total = np.empty((_POINTS, mask.shape[1])), 0.0
    for row in range(len(mask)):
        _ring_differences(padded, row, differences)
        for point, x in np.ndindex(differences.shape):
            total += abs(differences[point, x]) * mask[row, x]
    threshold = total / (_POINTS * mask.sum())
    counts = np.zeros((2, _POINTS + 2, _POINTS + 2))
    for row in range(len(mask)):
        _ring_differences(padded, row, differences)
        for x in range(mask.shape[1]):
            signs = magnitudes = 0
            for point in range(_POINTS):
                signs |= (differences[point, x] > -1e-9) << point
                magnitudes |= (abs(differences[point, x]) >= threshold) << point
            counts[int(padded[row + 3, x + 3] >= level), labels[magnitudes], labels[signs]] += mask[row, x]
    return counts


class CLBP(PerChannel):
    """Completed local binary patterns (Guo, Zhang and Zhang 2010), with 16 points at radius 2.

    Per channel, the joint shares of centre (2), magnitude (18) and sign (18) labels.
    """

    def _describe_channel(self, channel: np.ndarray, mask: np.ndarray) -> np.ndarray:
        image, inner = with_whole_windows(channel[..., None], mask, _RADIUS)
        padded = np.pad(image[..., 0].astype(np.float32), 3, "edge")
        counts = _joint_counts(padded, inner, channel.mean(where=mask, dtype=float), _uniform_labels())
        return counts.ravel() / counts.sum()
