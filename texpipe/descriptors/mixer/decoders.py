"""The learning and compression modules: ridge decoders, summarised column by column."""

from collections.abc import Sequence

import numpy as np

from texpipe.descriptors.mixer.sums import Moments


def solve_decoders(moments: Moments, gamma: float | np.ndarray) -> np.ndarray:
    """A branch's decoders, stacked: (..., C * J * J, w + 1) for gammas (...). Equations 13 and 16."""
    size = moments.grams.shape[-1]
    ridges = np.multiply.outer(gamma, np.eye(size)[None])
    return np.linalg.solve(moments.grams + ridges, moments.targets.mT).mT.reshape(*np.shape(gamma), -1, size)


def summarise(decoders: np.ndarray) -> np.ndarray:
    """The mean and the second to fourth central moments of each column: (..., 4, w + 1)."""
    mean = decoders.mean(axis=-2, keepdims=True)
    centred = decoders - mean
    squares = centred * centred
    return np.concatenate([mean, np.stack([squares, squares * centred, squares**2], axis=-3).mean(axis=-2)], axis=-2)


def compress(summaries: Sequence[np.ndarray]) -> np.ndarray:
    """Pool the branches' summaries (..., 4, w + 1) into features (..., 4 * (w + 1)). Equations 18 and C.6 to C.9.

    The skewness and kurtosis of a column that is constant, up to rounding, are 0.
    """
    means, second, third, fourth = np.moveaxis(np.stack(summaries), -2, 0)
    mean = means.mean(axis=0)
    shift = means - mean
    fourth = (fourth + shift * (4 * third + shift * (6 * second + shift * shift))).mean(axis=0)
    third = (third + shift * (3 * second + shift * shift)).mean(axis=0)
    deviation = np.sqrt((second + shift * shift).mean(axis=0))
    varies = deviation > np.maximum(1e-9 * np.abs(mean), 1e-70)
    unit = np.where(varies, deviation, 1)
    skewness, kurtosis = np.where(varies, third / unit**3, 0), np.where(varies, fourth / unit**4 - 3, 0)
    return np.concatenate([mean, deviation, skewness, kurtosis], axis=-1)
