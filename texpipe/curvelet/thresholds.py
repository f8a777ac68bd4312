"""Rules that tell long-lived minima from noise."""

import numpy as np
from scipy.special import erf, erfinv

from texpipe.curvelet.settings import ThresholdRule


def _histogram(lifetimes: np.ndarray) -> np.ndarray:
    """Counts in max(L) equal bins over [min L, max L]; a value on an edge goes to the upper bin."""
    low, high = lifetimes.min(), lifetimes.max()
    return np.bincount(np.minimum((lifetimes - low) * high // (high - low), high - 1), minlength=high)


def _between_class_variance(counts: np.ndarray) -> np.ndarray:
    """For each cut after bin 0, 1, ..., up to a constant factor; 0 where one side is empty."""
    below, moment = np.cumsum(counts), np.cumsum(counts * np.arange(len(counts)))
    spread = (moment[-1] * below - moment * below[-1]).astype(float) ** 2
    return (spread / np.maximum(below * (below[-1] - below), 1))[:-1]


def _otsu(lifetimes: np.ndarray) -> int:
    variance = _between_class_variance(_histogram(lifetimes))
    first = last = int(variance.argmax())
    while last + 2 < len(variance) and variance[last + 1] == variance[first]:
        last += 1
    return (first + last) // 2 + 1


def lifetime_threshold(lifetimes: np.ndarray, rule: ThresholdRule, levels: int) -> tuple[float, np.ndarray]:
    """The threshold for `lifetimes` (Q,) in a scale space of `levels` levels, and which of them pass it."""
    if rule == "halfnormal":
        spread = np.sqrt(np.pi) * lifetimes.mean()
        cut = float(spread * erfinv(erf(levels / spread) - 1 / len(lifetimes)))
        return cut, lifetimes > cut
    if rule == "mean" or lifetimes.min() == lifetimes.max():
        threshold = int(np.ceil(lifetimes.mean()))
    elif rule == "otsu":
        threshold = _otsu(lifetimes)
    elif rule == "empirical":
        threshold = int(np.argmax(np.cumsum(_histogram(lifetimes)) > len(lifetimes) - 1)) + 1
    else:
        # On a line, the best two-means split is the cut of greatest between-class variance: no random starts.
        best_cut = _between_class_variance(np.bincount(lifetimes)).argmax()
        threshold = int(lifetimes[lifetimes > best_cut].min())
    return threshold, lifetimes >= threshold
