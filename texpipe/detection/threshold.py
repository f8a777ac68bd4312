"""From the scores of held-out good images to a threshold, and the false-alarm rate that they support."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv

_CONFIDENCE = 0.975
_RINGS, _FEWEST_CELLS = 3, 200
PLAIN_RIM = np.ones(_RINGS + 1, np.float32)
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
    least_share: float = 1  # The smallest good image's share of that.

    def at(self, area: int) -> float:
        """A larger image has more chances of a false alarm. Nothing is known of those below the smallest good one."""
        return self.value + self.tail * float(np.log(max(area / self.area, self.least_share)))


class HeldOut(NamedTuple):
    """How the good images score, each by a member that has not seen its source."""

    scores: np.ndarray  # As if each were as large as the largest.
    sources: np.ndarray
    suspects: np.ndarray  # Indices.
    tail: float
    plain_flaw: float  # What a made-up flaw scores.
    areas: Sequence[int]


def _rings(shape: tuple[int, ...]) -> np.ndarray:
    """How many cells lie between each and the image's edge, up to `_RINGS`."""
    rows, columns = (np.minimum(np.arange(side), np.arange(side)[::-1]).clip(max=_RINGS) for side in shape)
    return np.minimum.outer(rows.astype(np.uint8), columns.astype(np.uint8))


def rim_factors(maps: Sequence[np.ndarray]) -> np.ndarray:
    """Good images are often least regular at their edges. What brings each ring's heat down to that of the inside."""
    values = np.concatenate([each[np.isfinite(each)] for each in maps])
    rings = np.concatenate([_rings(each.shape)[np.isfinite(each)] for each in maps])
    counts = np.bincount(rings, minlength=_RINGS + 1)
    if counts.min() < _FEWEST_CELLS:
        return PLAIN_RIM
    highs = np.array([np.quantile(values[rings == ring], 0.99) for ring in range(_RINGS + 1)], np.float32).clip(0.2)
    return (highs[-1] / highs).clip(max=1)


def rim_weights(shape: tuple[int, ...], factors: np.ndarray) -> np.ndarray:
    return factors[_rings(shape)]


def tail_of(maps: Sequence[np.ndarray]) -> float:
    """The scale of the Gumbel law of maxima, from those of each map's two halves."""
    halves = np.array([[half.max() for half in np.array_split(each, 2, int(np.argmax(each.shape)))] for each in maps])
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


def choose_threshold(held_out: HeldOut, rate: float) -> Threshold:
    """A new source beats the k-th highest of n with a chance of k / (n + 1), whatever the law of the scores."""
    scores, sources, suspects, tail, plain_flaw, areas = held_out
    trusted = np.delete(np.arange(len(scores)), suspects)
    peaks = np.sort([scores[trusted[sources[trusted] == each]].max() for each in np.unique(sources[trusted])])[::-1]
    count, total = len(peaks), len(np.unique(sources))
    rank = max(int(rate * (count + 1) + 1e-9), 1)
    supported = rank / (count + 1)
    # Too few sources: go on along the tail toward the rate that was asked for, but promise only what they show.
    value = peaks[rank - 1] + tail * np.log(max(supported / rate, 1))
    if rank == 1:  # It rests on one image, so some of any room below the flaws is kept for the next batch's drift.
        value += max(plain_flaw - value, 0) / np.sqrt(max(count, 9))
    # The suspects may be good after all. There is no lower bound, as the whole committee errs less than its members.
    above = min(rank + len(np.unique(sources[suspects])), total)
    highest = float(betaincinv(above, total + 1 - above, _CONFIDENCE))
    return Threshold(float(value), supported, (0.0, highest), total, tail, max(areas), min(areas) / max(areas))
