"""Histograms of local binary codes, channel by channel: LPQ and CLBP."""

import math
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from pydantic import Field

from texpipe.core.compiled import compiled
from texpipe.core.settings import Odd, Settings
from texpipe.core.tiling import band_rows
from texpipe.descriptors.bands import padded_band
from texpipe.descriptors.base import PerChannel
from texpipe.descriptors.levels import with_whole_windows
from texpipe.descriptors.rounding import noise_level

_BAND_PIXELS = 4096
_CORRELATION = 0.9


class _LpqSettings(Settings):
    window: Odd = Field(ge=3, le=31)


class _ClbpSettings(Settings):
    points: int = Field(ge=4, le=24)
    radius: int = Field(ge=1, le=32)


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
        window = _LpqSettings.checked(self.settings()).window
        image, mask = with_whole_windows(channel[..., None], mask, window // 2)
        counts, filters = np.zeros(256), _phase_filters(window)
        least = 1e-9 + noise_level(channel, mask) * np.abs(filters).sum(axis=1, keepdims=True)
        for rows in band_rows(mask.shape, _BAND_PIXELS):
            band = padded_band(image, rows, window)[..., 0].astype(float)
            patches = sliding_window_view(band, mask[rows].shape).reshape(window**2, -1)
            # The filters sum to 0, and without the centre a flat patch gives exactly that.
            bits = filters @ (patches - patches[window**2 // 2]) > least
            codes = (bits.view(np.uint8) << np.arange(8, dtype=np.uint8)[:, None]).sum(axis=0, dtype=np.uint8)
            counts += np.bincount(codes[mask[rows].ravel()], minlength=256)
        return counts / counts.sum()


@compiled
def _ring_differences(padded: np.ndarray, row: int, radius: int, noise: float, differences: np.ndarray) -> None:
    """Fill (points, W) with a row's neighbours on the circle, less their centres. The margin is radius + 1."""
    margin = radius + 1
    for point in range(len(differences)):
        angle = 2 * math.pi * point / len(differences)
        down, across = round(-radius * math.sin(angle), 9), round(radius * math.cos(angle), 9)
        top, left = math.floor(down), math.floor(across)
        upper, lower = padded[row + margin + top, margin + left :], padded[row + margin + top + 1, margin + left :]
        centres, down, across = padded[row + margin, margin:], down - top, across - left
        for x in range(differences.shape[1]):
            first = upper[x] - centres[x] + across * (upper[x + 1] - upper[x])
            second = lower[x] - centres[x] + across * (lower[x + 1] - lower[x])
            difference = first + down * (second - first)
            differences[point, x] = difference if abs(difference) > noise else 0.0


@cache
def _uniform_labels(points: int) -> np.ndarray:
    """For each circular pattern, its count of ones if it has at most two transitions, and else points + 1."""
    codes = np.arange(1 << points, dtype=np.uint32)
    transitions = np.bitwise_count(codes ^ (codes >> 1 | (codes & 1) << points - 1))
    return np.where(transitions <= 2, np.bitwise_count(codes), points + 1)


@compiled
def _joint_counts(
    padded: np.ndarray, mask: np.ndarray, level: float, noise: float, points: int, radius: int, labels: np.ndarray
) -> np.ndarray:
    differences, total = np.empty((points, mask.shape[1])), 0.0
    for row in range(len(mask)):
        _ring_differences(padded, row, radius, noise, differences)
        for point, x in np.ndindex(differences.shape):
            total += abs(float(differences[point, x])) if mask[row, x] else 0.0
    threshold = total / (points * mask.sum())
    counts = np.zeros((2, points + 2, points + 2))
    for row in range(len(mask)):
        _ring_differences(padded, row, radius, noise, differences)
        for x in range(mask.shape[1]):
            signs = magnitudes = 0
            for point in range(points):
                signs |= (differences[point, x] > -1e-9) << point
                magnitudes |= (abs(differences[point, x]) >= threshold) << point
            is_bright = padded[row + radius + 1, x + radius + 1] >= level - noise
            counts[int(is_bright), labels[magnitudes], labels[signs]] += mask[row, x]
    return counts


class CLBP(PerChannel):
    """Completed local binary patterns (Guo, Zhang and Zhang 2010).

    Per channel, the joint shares of the centre's (2), magnitudes' (points + 2) and signs' (points + 2) labels.
    """

    def __init__(self, points: int = 8, radius: int = 1, device: str = "auto") -> None:
        self.points = points
        self.radius = radius
        self.device = device

    def _describe_channel(self, channel: np.ndarray, mask: np.ndarray) -> np.ndarray:
        ring = _ClbpSettings.checked(self.settings())
        image, inner = with_whole_windows(channel[..., None], mask, ring.radius)
        padded, level = (
            np.pad(image[..., 0].astype(np.float32), ring.radius + 1, "edge"),
            channel.mean(where=mask, dtype=float),
        )
        noise = noise_level(channel, mask)
        counts = _joint_counts(padded, inner, level, noise, ring.points, ring.radius, _uniform_labels(ring.points))
        return counts.ravel() / counts.sum()
