"""Scale-space detection of the boundaries between a spectrum's modes (Gilles and Heal, 2014)."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import ive

from texpipe.core.arrays import as_grey_image
from texpipe.curvelet.settings import Detection
from texpipe.curvelet.spectra import polar_spectra
from texpipe.curvelet.thresholds import lifetime_threshold

FIRST_ANGLE = -3 * np.pi / 4
# pyewt labels tracks in 8 bits, so it sees no joins beyond this index. Matching it keeps the boundaries equal.
_LAST_JOINABLE = 127


class Partition(NamedTuple):
    """A spectrum (n,) and the indices at which it is cut. Index p is at pi * p / n radians from its start."""

    spectrum: np.ndarray
    cuts: np.ndarray

    @property
    def radians(self) -> np.ndarray:
        return np.pi * self.cuts / len(self.spectrum)


def local_minima(values: np.ndarray) -> np.ndarray:
    """Positions of strict minima, with a flat valley counted once at its middle."""
    slope = np.diff(values)
    changes = np.flatnonzero(slope)
    falls, rises = changes[:-1], changes[1:]
    is_valley = (slope[falls] < 0) & (slope[rises] > 0)
    first, last = falls[is_valley] + 1, rises[is_valley]
    return ((first + last + 1) // 2)[first < len(values) - 2]


def scale_space_minima(spectrum: np.ndarray, step: float) -> np.ndarray:
    """Where the ever smoother spectrum has minima, as booleans (levels, n)."""
    kernel = ive(np.abs(np.arange(-3, 4)), step)
    minima = np.zeros((-(-len(spectrum) // 3) + 1, len(spectrum)), bool)
    for level in minima:
        level[local_minima(spectrum)] = True
        if not level.any():
            break
        spectrum = np.convolve(spectrum, kernel)[3:-3]
    return minima


def lifetimes_of(minima: np.ndarray) -> np.ndarray:
    """For each minimum of level 0, the number of levels through which it can be followed."""
    position = np.flatnonzero(minima[0])
    lifetimes = np.ones(len(position), int)
    alive = np.arange(len(position))
    for level in minima[1:]:
        position = np.where(level[position], position, np.where(level[position - 1], position - 1, position + 1))
        alive, position = alive[level[position]], position[level[position]]
        lifetimes[alive] += 1
    return lifetimes


def _drop_joined(survivors: list[int], spectrum: np.ndarray, minima: np.ndarray, threshold: float) -> list[int]:
    """Of two neighbouring tracks that join below the threshold, keep the one from the deeper minimum."""
    owner: dict[tuple[int, int], int] = {}
    dropped = set()
    for previous, start in zip([-1, *survivors], survivors, strict=False):
        position, has_met = start, previous > _LAST_JOINABLE
        for level in range(1, len(minima)):
            owner[level - 1, position] = start
            move = next((move for move in (-1, 0, 1) if minima[level, position + move]), None)
            if move is None:
                break
            position += move
            if move <= 0 and not has_met and owner.get((level, position)) == previous:
                has_met = True
                if spectrum[previous] < spectrum[start]:
                    dropped.add(start)
                    break
                dropped.add(previous)
            if level > threshold or level == len(minima) - 2:
                break
    return [position for position in survivors if position not in dropped]


def partition_spectrum(spectrum: np.ndarray, settings: Detection) -> Partition:
    minima = scale_space_minima(spectrum, settings.step)
    positions = np.flatnonzero(minima[0])
    if len(positions):
        threshold, passed = lifetime_threshold(lifetimes_of(minima), settings.rule, len(minima))
        positions = np.array(_drop_joined(positions[passed].tolist(), spectrum, minima, threshold), int)
    return Partition(spectrum, positions)


def partition_image(image: np.ndarray, settings: Detection) -> tuple[Partition, Partition]:
    """The radial and the angular partition of a grey image (H, W)."""
    pixels = as_grey_image(image).astype(np.float64)
    radial, angular = polar_spectra(pixels - pixels.mean() if settings.remove_mean else pixels)
    if settings.log:
        radial = np.log(np.maximum(radial, np.finfo(float).tiny))
    return partition_spectrum(radial, settings), partition_spectrum(angular, settings)


def detect_boundaries(image: np.ndarray, **settings: Any) -> tuple[np.ndarray, np.ndarray]:
    """Find the scale and orientation boundaries of a grey image (H, W).

    `settings` are the fields of `texpipe.curvelet.settings.Detection`: rule, step, log and remove_mean.

    Returns
    -------
    radial : increasing, in (0, pi)
    angular : increasing, in [-3 pi / 4, pi / 4)
    """
    radial, angular = partition_image(image, Detection.checked(settings))
    return radial.radians, angular.radians + FIRST_ANGLE
