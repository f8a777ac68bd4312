"""From the scores of held-out good images to a threshold, and the false-alarm rate that they support."""

from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv

_CONFIDENCE = 0.975
_FEWEST_TO_SUSPECT = 5
_OUTLYING = 6  # In units of a Gumbel law's scale above its median, which one good image in 600 reaches.
_QUARTILES_APART = 1.572  # In the same units.


class Threshold(NamedTuple):
    value: float
    rate: float  # Of false alarms that the sources support: at most this on average, if no suspect is truly good.
    interval: tuple[float, float]
    sources: int
    tail: float  # What the highest score gains when the area grows e times.
    area: int  # Of the largest good image, in pixels.

    def at(self, area: int) -> float:
        """An image that is larger than the good ones has more chances of a false alarm."""
        return self.value + self.tail * float(np.log(max(area / self.area, 1)))


def tail_of(halves: np.ndarray) -> float:
    """The scale of the Gumbel law of maxima, from those (n, 2) of each image's two halves."""
    halves = halves[np.isfinite(halves).all(axis=1)]
    return float(np.median(np.abs(halves[:, 0] - halves[:, 1])) / np.log(3)) if len(halves) else 0.0


def suspects_among(scores: np.ndarray, tail: float) -> np.ndarray:
    """The indices of the few good images, if any, that score far above the rest."""
    if len(scores) < _FEWEST_TO_SUSPECT:
        return np.empty(0, int)
    order = np.argsort(-scores)
    most = max(min(2, len(scores) // 4), len(scores) // 25)
    low, middle, high = np.quantile(scores[order[most // 2 :]], [0.25, 0.5, 0.75])
    # A few scores tell their own spread poorly.
    limit = middle + _OUTLYING * (1 + 2 / len(scores)) * max((high - low) / _QUARTILES_APART, tail)
    return order[:most][scores[order[:most]] > limit]


def choose_threshold(
    scores: np.ndarray, sources: np.ndarray, suspects: np.ndarray, rate: float, tail: float, area: int
) -> Threshold:
    """A new source beats the k-th highest of n with a chance of k / (n + 1), whatever the law of the scores."""
    trusted = np.delete(np.arange(len(scores)), suspects)
    peaks = np.sort([scores[trusted[sources[trusted] == each]].max() for each in np.unique(sources[trusted])])[::-1]
    count, total = len(peaks), len(np.unique(sources))
    rank = max(int(rate * (count + 1) + 1e-9), 1)
    supported = rank / (count + 1)
    # Too few sources: go on along the tail toward the rate that was asked for, but promise only what they show.
    value = peaks[rank - 1] + tail * np.log(max(supported / rate, 1))
    # The suspects may be good after all. There is no lower bound, as the whole committee errs less than its members.
    above = min(rank + len(np.unique(sources[suspects])), total)
    highest = float(betaincinv(above, total + 1 - above, _CONFIDENCE))
    return Threshold(float(value), supported, (0.0, highest), total, tail, area)
