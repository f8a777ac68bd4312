"""Merging the boundaries of a dictionary's textures into one set (the paper's Algorithm 1)."""

from collections.abc import Sequence

import numpy as np

from texpipe.curvelet.boundaries import FIRST_ANGLE, Partition
from texpipe.curvelet.settings import Merging


def _supports(cuts: np.ndarray, length: int, circular: bool) -> tuple[np.ndarray, np.ndarray]:
    """Lower and upper ends. On a circle the last support wraps, and so ends past `length`."""
    edges = np.append(cuts, cuts[0] + length) if circular else np.concatenate([[0], cuts, [length]])
    return edges[:-1], edges[1:]


def _peaks(partition: Partition, circular: bool) -> list[int]:
    """The position of the spectrum's maximum on each closed support (equation 2)."""
    spectrum, cuts = partition
    if not len(cuts):
        return [int(spectrum.argmax())]
    values = np.tile(spectrum, 2) if circular else spectrum
    return [
        int(low + values[low : high + 1].argmax()) % len(spectrum)
        for low, high in zip(*_supports(cuts, len(spectrum), circular), strict=True)
    ]


def _collapse(cuts: np.ndarray, support: int, length: int, circular: bool) -> np.ndarray:
    """Replace a support's ends by their midpoint; where one end is fixed, delete the other."""
    if not circular and support in (0, len(cuts)):
        return cuts[1:] if support == 0 else cuts[:-1]
    low, high = _supports(cuts, length, circular)
    ends = [support, (support + 1) % len(cuts)] if circular else [support - 1, support]
    return np.sort(np.append(np.delete(cuts, ends), (low[support] + high[support]) / 2 % length))


def merge_partitions(partitions: Sequence[Partition], narrowest: float, circular: bool, spared: int = 0) -> np.ndarray:
    """Boundaries in radians from the spectrum's start. All but the first `spared` supports exceed `narrowest`."""
    # Index units keep ties exact. Textures of other sizes are stretched to the longest spectrum.
    length = max(len(partition.spectrum) for partition in partitions)
    stretches = [length / len(partition.spectrum) for partition in partitions]
    pairs = list(zip(partitions, stretches, strict=True))
    cuts = np.unique(np.concatenate([partition.cuts * stretch for partition, stretch in pairs]))
    peaks = np.sort(np.concatenate([np.multiply(_peaks(part, circular), stretch) for part, stretch in pairs]))
    if circular:
        peaks = np.append(peaks, peaks + length)

    while len(cuts) > 1:
        low, high = _supports(cuts, length, circular)
        is_empty = np.searchsorted(peaks, low, "left") == np.searchsorted(peaks, high, "right")
        if not is_empty.any():
            break
        cuts = _collapse(cuts, int(is_empty.argmax()), length, circular)
    while len(cuts) > 1:
        low, high = _supports(cuts, length, circular)
        widths = (high - low)[spared:]
        if widths.min() > narrowest * length / np.pi:
            break
        cuts = _collapse(cuts, spared + int(widths.argmin()), length, circular)
    return np.pi * cuts / length


def merge_boundaries(
    partitions: Sequence[tuple[Partition, Partition]], settings: Merging
) -> tuple[np.ndarray, np.ndarray]:
    """The (radial, angular) boundaries of a dictionary, from each texture's pair of partitions."""
    radial, angular = zip(*partitions, strict=True)
    return (
        merge_partitions(radial, settings.radial, circular=False, spared=int(settings.narrow_low_pass)),
        merge_partitions(angular, settings.angular, circular=True) + FIRST_ANGLE,
    )
