"""What one pass over an image yields, and how it becomes the decoders' normal equations."""

from typing import Any, NamedTuple

import numpy as np

from texpipe.descriptors.mixer.weights import NORM_EPSILON


class PatchStatistics(NamedTuple):
    """The pixel count, and each patch position's mean and divisor (C, J * J) in equation 9."""

    pixels: int
    mean: np.ndarray
    scale: np.ndarray


class Sums(NamedTuple):
    """Sums over pixels, which add up over tiles. X is the standardised patches under a row of -1.

    Z is each channel's embedding less its `Encoder.mean_embedding`, and S is the sum of the Z.
    """

    grams: np.ndarray  # Z Z' per channel, then S S': (C + 1, w, w)
    direct: np.ndarray  # X Z': (C, 1 + J * J, w)
    crossed: np.ndarray  # X S': (C, 1 + J * J, w)


class Moments(NamedTuple):
    """One branch's normal equations, bias included: `targets` (n, rows, w + 1) and `grams` (n, w + 1, w + 1)."""

    grams: np.ndarray
    targets: np.ndarray


def patch_statistics(count: int, total: Any, squares: Any, origin: Any) -> PatchStatistics:
    """From sums (C, J * J) of the pixel values less `origin` (C,)."""
    variance = np.maximum(squares - total**2 / count, 0) / max(count - 1, 1)
    return PatchStatistics(count, total / count + origin[:, None], np.sqrt(variance) + NORM_EPSILON)


def _moments(
    grams: np.ndarray, cross: np.ndarray, centres: np.ndarray, count: int, mean: np.ndarray, scale: np.ndarray
) -> Moments:
    """Undo the centring of the embeddings and the standardising of the targets, and put the -1 bias first."""
    centred_totals = -cross[:, 0]
    totals = np.pad(centred_totals + count * centres, ((0, 0), (1, 0)), constant_values=-count)
    shift = centres[:, :, None] * (centred_totals + count / 2 * centres)[:, None]
    full = np.empty((len(grams), totals.shape[1], totals.shape[1]))
    full[:, 1:, 1:] = grams + shift + shift.mT
    full[:, 0] = full[:, :, 0] = -totals
    targets = mean[..., None] * totals[:, None]
    targets[..., 1:] += scale[..., None] * cross[:, 1:]
    return Moments(full, targets)


def branch_moments(sums: Sums, centres: np.ndarray, statistics: PatchStatistics) -> dict[str, Moments]:
    """The matrices of equation 13 ("direct") and equation 16 ("mixed")."""
    channels, width = centres.shape
    centres = centres.astype(np.float64)
    count, mean, scale = statistics
    crossed = np.concatenate([sums.crossed[0, :1], sums.crossed[:, 1:].reshape(-1, width)]) / channels
    mixed_gram, mixed_centre = sums.grams[-1:] / channels**2, centres.mean(axis=0, keepdims=True)
    return {
        "direct": _moments(sums.grams[:-1], sums.direct, centres, count, mean, scale),
        "mixed": _moments(mixed_gram, crossed[None], mixed_centre, count, mean.reshape(1, -1), scale.reshape(1, -1)),
    }
