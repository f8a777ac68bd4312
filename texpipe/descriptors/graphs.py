"""Descriptors that treat pixels as the vertices of a network: SSN and CNTD."""

import math
from collections.abc import Sequence
from itertools import product

import numpy as np
from scipy.special import entr
from sklearn.base import clone

from texpipe.core.compiled import compiled
from texpipe.descriptors.base import Descriptor, Examples, PerImage
from texpipe.descriptors.colours import stretched, value_range
from texpipe.descriptors.rounding import noise_level

_DEGREE_BINS = (5, 8, 16, 20, 32, 32)  # By radius.
_CNTD_RADIUS, _FIRST_THRESHOLD, _THRESHOLD_STEP, _THRESHOLDS = 3, 0.005, 0.015, 36


def _offsets(above: int, up_to: int) -> np.ndarray:
    """The steps (n, 2) whose squared length is more than `above`, and at most `up_to`."""
    steps = range(-math.isqrt(up_to), math.isqrt(up_to) + 1)
    return np.array([step for step in product(steps, steps) if above < step[0] ** 2 + step[1] ** 2 <= up_to])


@compiled
def _add_links(
    own: np.ndarray, other: np.ndarray, kept: np.ndarray, offsets: np.ndarray, noise: float, maps: np.ndarray
) -> None:
    """Add to maps (3, H, W) the in-degree, in-strength and out-strength that `own` has from `other`, unscaled."""
    height, width = own.shape
    one = np.float32(1)
    for row in range(height):
        for index in range(len(offsets)):
            down, across = offsets[index]
            first, last = max(-across, 0), min(width - across, width)
            if not 0 <= row + down < height or last <= first:
                continue
            factor = np.float32(down**2 + across**2 + 1)
            centres, neighbours = own[row, first:last], other[row + down, first + across :]
            present = kept[row + down, first + across :]
            degree, incoming, outgoing = maps[0, row, first:], maps[1, row, first:], maps[2, row, first:]
            for x in range(len(centres)):
                rise = centres[x] - neighbours[x]
                rise = rise if abs(rise) > noise else np.float32(0)
                weight = ((abs(rise) + one) * factor - one) * present[x]
                flows_in, flows_out = np.float32(rise >= 0), np.float32(rise <= 0)  # 1 or 0, to spare a branch.
                degree[x] += present[x] * flows_in
                incoming[x] += weight * flows_in
                outgoing[x] += weight * flows_out


@compiled
def _statistics(values: np.ndarray, bins: int, unit: float) -> np.ndarray:
    """The mean and deviation of `values / unit`, and four statistics of the shares in their histogram."""
    low, high, total, squares = values[0], values[0], 0.0, 0.0
    for value in values:
        low, high = min(low, value), max(high, value)
        total += value
        squares += np.float64(value) ** 2
    variance = max(squares - total**2 / len(values), 0) / max(len(values) - 1, 1)
    shares, scale = np.zeros(bins), bins / max(np.float64(high - low), 1e-30)
    for value in values:  # As in MATLAB's `hist`, a value on an edge goes to the lower bin.
        shares[int(max((value - low) * scale - 1e-9, 0))] += 1
    energy = entropy = second = third = fourth = 0.0
    for count in shares:
        power, excess = (count / len(values)) ** 2, count / len(values) - 1 / bins
        energy += power
        entropy -= power * math.log(max(power, 1e-300))
        second, third, fourth = second + excess**2 / bins, third + excess**3 / bins, fourth + excess**4 / bins
    second = max(second, 1e-30)
    mean, deviation = total / len(values) / unit, math.sqrt(variance) / unit
    return np.array([mean, deviation, energy, entropy, third / second**1.5, fourth / second**2])


class _EightBit(PerImage):
    """A method for values from 0 to 255, to which it maps `value_range`. A classifier sets that from its examples."""

    value_range: Sequence[float] | None

    def suited(self, examples: Examples) -> Descriptor:
        return clone(self).set_params(value_range=self.value_range or value_range(examples.pixels))

    def _planes(self, image: np.ndarray, mask: np.ndarray) -> tuple[np.ndarray, np.float32]:
        """The mapped channels (C, H, W), and their rounding noise."""
        planes = np.ascontiguousarray(stretched(image, self.value_range).transpose(2, 0, 1), np.float32)
        return planes, np.float32(noise_level(image, mask) * 255 / np.ptp(self.value_range or (0, 255)))


class SSN(_EightBit):
    """The spatio-spectral network (Scabini, Ribas and Bruno 2020), for values from 0 to 255.

    Six statistics of three maps, per radius from 1 to 6, network (within and between channels) and channel.
    There are 648 features for RGB, and 108 for grey.
    """

    def __init__(self, device: str = "auto", value_range: Sequence[float] | None = None) -> None:
        self.device = device
        self.value_range = value_range

    def _describe_one(self, image: np.ndarray, mask: np.ndarray) -> np.ndarray:
        (planes, noise), kept = self._planes(image, mask), mask.astype(np.float32)
        places = slice(None) if mask.all() else mask.ravel()
        maps, features = np.empty((3, *mask.shape), np.float32), []
        networks = (False, True)[: len(planes)]
        for (radius, bins), is_between in product(enumerate(_DEGREE_BINS, 1), networks):
            links_own_place = is_between and radius == 1
            offsets = _offsets(-1 if links_own_place else (radius - 1) ** 2, radius**2)
            bins *= len(planes) - 1 if is_between else 1
            heaviest = 256.0 * (radius**2 + 1) - 1
            for channel, own in enumerate(planes):
                maps[:] = 0
                for index, other in enumerate(planes):
                    if (index != channel) == is_between:
                        _add_links(own, other, kept, offsets, noise, maps)
                for values, factor, unit in zip(maps, (1, 10, 10), (1.0, heaviest, heaviest), strict=True):
                    features.append(_statistics(values.ravel()[places], bins * factor, unit))
        return np.concatenate(features)


@compiled
def _degree_counts(
    channel: np.ndarray, mask: np.ndarray, offsets: np.ndarray, noise: float, signed: bool
) -> np.ndarray:
    """How many kept pixels have each degree, at each threshold: (thresholds, neighbours + 1)."""
    height, width = channel.shape
    counts = np.zeros((_THRESHOLDS, len(offsets) + 1), np.int64)
    joining = np.zeros((_THRESHOLDS + 1, width), np.uint8)  # The links that each threshold is the first to keep.
    for row in range(height):
        joining[:] = 0
        for index in range(len(offsets)):
            down, across = offsets[index]
            distance = (down**2 + across**2) / (2 * _CNTD_RADIUS**2)
            for x in range(max(-across, 0), min(width - across, width) if 0 <= row + down < height else 0):
                difference = channel[row, x] - channel[row + down, x + across]
                weight = distance + ((difference if signed else abs(difference)) - noise) / 510
                first = min(max((weight - _FIRST_THRESHOLD) / _THRESHOLD_STEP + 1 - 1e-9, 0), _THRESHOLDS)
                joining[int(first), x] += mask[row + down, x + across]
        for threshold in range(_THRESHOLDS):
            for x in range(width):
                counts[threshold, joining[threshold, x]] += mask[row, x]
                joining[threshold + 1, x] += joining[threshold, x]
    return counts


class CNTD(_EightBit):
    """The complex network descriptor (Backes, Casanova and Bruno 2013), for values from 0 to 255.

    Per channel, the energy, entropy and contrast of the degree distribution at 36 thresholds. With `signed`, links
    are weighted by the signed difference, as the authors' feature files suggest; otherwise by its magnitude.
    """

    def __init__(self, signed: bool = True, device: str = "auto", value_range: Sequence[float] | None = None) -> None:
        self.signed = signed
        self.device = device
        self.value_range = value_range

    def _describe_one(self, image: np.ndarray, mask: np.ndarray) -> np.ndarray:
        (planes, noise), offsets, features = self._planes(image, mask), _offsets(0, _CNTD_RADIUS**2), []
        for plane in planes:
            shares = _degree_counts(plane, mask, offsets, noise, bool(self.signed)) / mask.sum()
            contrast = shares @ np.arange(1, len(offsets) + 2) ** 2
            features += [np.square(shares).sum(axis=1), entr(shares).sum(axis=1), contrast]
        return np.concatenate(features)
