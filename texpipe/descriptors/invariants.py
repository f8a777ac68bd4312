"""Statistics of local shape and colour that hardly change when an image is turned or mirrored."""

import math
from itertools import islice

import numpy as np

from texpipe.core.compiled import compiled
from texpipe.core.device import single_blas_thread, thread_map
from texpipe.descriptors.base import InvariantColumns, PerImage
from texpipe.descriptors.levels import pyramid, resized, without_specks

_LEVELS = 4
_SMALLEST_LEVEL = 24
_ZOOMS = (0.7, 1.4)
_RADIUS = 3
_QUANTILES = (0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98)
_SAMPLED_PIXELS = 1 << 14
_OPPONENTS = np.array([[1 / 3, 1 / 3, 1 / 3], [0.5, 0, -0.5], [-0.25, 0.5, -0.25]])
_FLOOR = 0.003  # Responses below this share of the image's deviation count as flat.
_SHAPE_FEATURES = 67
_STRIP = 8  # Rows at a time, and the side of the largest cell.
_ROOT_3 = math.sqrt(3)

# What `_shapes` finds at each pixel: four strengths, three directions as pairs, and the rest.
_STRENGTHS, _DIRECTIONS, _KEPT, _MAPS = 4, 4, 10, 11


def _opponents(channels: int) -> np.ndarray:
    """Weights (bands, channels) of the brightness and up to two colour differences."""
    if channels < 3:
        return np.array([[1.0]] if channels == 1 else [[0.5, 0.5], [0.5, -0.5]])
    thirds = np.arange(channels) * 3 // channels == np.arange(3)[:, None]
    return _OPPONENTS @ (thirds / thirds.sum(axis=1, keepdims=True))


@compiled
def _read_strip(image: np.ndarray, top: int, mixing: np.ndarray, mean: np.ndarray, bands: np.ndarray) -> None:
    """Fill bands (B, 8 + 6, W + 6) with the opponent colours around a strip, repeating the image's edge."""
    for row in range(bands.shape[1]):
        pixels = image[min(max(top + row - _RADIUS, 0), len(image) - 1)]
        for column in range(bands.shape[2]):
            source = min(max(column - _RADIUS, 0), len(pixels) - 1)
            for band in range(len(bands)):
                total = 0.0
                for channel in range(len(mean)):
                    total += mixing[band, channel] * (pixels[source, channel] - mean[channel])
                bands[band, row, column] = total


@compiled
def _shapes(
    smooth: np.ndarray, mask: np.ndarray, cells: np.ndarray, products: np.ndarray, others: np.ndarray, kinds: np.ndarray
) -> None:
    """Add up one strip's derivatives, over the whole strip and in `cells` of 2 x 2 pixels."""
    logs = np.ones((cells.shape[1], _STRENGTHS))
    for row, column in np.ndindex(mask.shape):
        if not mask[row, column]:
            continue
        y, x = row + 2, column + 2
        value = smooth[y, x]
        falling, rising = smooth[y + 1, x + 1] - smooth[y - 1, x - 1], smooth[y - 1, x + 1] - smooth[y + 1, x - 1]
        across = (smooth[y, x + 1] - smooth[y, x - 1] + (falling + rising) / 2) / 4
        down = (smooth[y + 1, x] - smooth[y - 1, x] + (falling - rising) / 2) / 4
        # The Hessian is a Laplacian plus a saddle, whose two components turn at twice the image's angle.
        beside, over = smooth[y, x + 2] + smooth[y, x - 2], smooth[y + 2, x] + smooth[y - 2, x]
        saddle, wide = (beside - over) / 4, (beside + over) / 4 - value
        twist = (smooth[y + 1, x + 1] + smooth[y - 1, x - 1] - smooth[y + 1, x - 1] - smooth[y - 1, x + 1]) * 0.45
        narrow = (smooth[y, x + 1] + smooth[y, x - 1] + smooth[y + 1, x] + smooth[y - 1, x]) / 4 - value
        slope, bend = math.sqrt(across**2 + down**2 + _FLOOR**2), math.sqrt(saddle**2 + twist**2 + _FLOOR**2)
        inverse = 1 / slope
        cosine, sine = (across**2 - down**2) * inverse, 2 * across * down * inverse
        strengths = slope, bend, abs(wide) + _FLOOR, abs(narrow) + _FLOOR
        turned = cosine, sine, saddle, twist, (cosine**2 - sine**2) * inverse, 2 * cosine * sine * inverse, 1.0
        for index, strength in enumerate(strengths):
            cells[row // 2, column // 2, index] += strength
            logs[column // 2, index] *= strength  # One logarithm of a product is cheaper than sixteen.
            for place, partner in enumerate((1.0, strength, value, value**2, slope)):
                products[place, index] += strength * partner
        for index, part in enumerate(turned):
            cells[row // 2, column // 2, _DIRECTIONS + index] += part
        alignment = cosine * saddle + sine * twist
        for index, part in enumerate((wide * abs(wide), wide**2, value * abs(value), abs(value), value**2, alignment)):
            others[index] += part
        # Six shapes from cap to cup, each at three ratios of slope to curvature.
        shape = (wide > -_ROOT_3 * bend) + (wide > -bend / _ROOT_3) + (wide > _FLOOR / 8)
        shape += (wide > bend / _ROOT_3) + (wide > _ROOT_3 * bend)
        curvature = wide**2 + bend**2
        kinds[3 * shape + (slope**2 > 0.25 * curvature) + (slope**2 > 1.44 * curvature)] += 1
    products[5] += np.log(logs).sum(axis=0)


@compiled
def _pool(cells: np.ndarray, logs: np.ndarray, coherence: np.ndarray) -> None:
    """Add up the cells' log strengths and the lengths of their directions, then merge them two by two in place."""
    for size in range(3):
        step = 1 << size
        for row in range(0, len(cells), step):
            for column in range(0, cells.shape[1], step):
                cell = cells[row, column]
                for index in range(_STRENGTHS if cell[_KEPT] and size < 2 else 0):
                    logs[size, index] += cell[_KEPT] * math.log(cell[index] / cell[_KEPT])
                for index in range(3):
                    first = _DIRECTIONS + 2 * index
                    coherence[size, index] += math.sqrt(cell[first] ** 2 + cell[first + 1] ** 2)
                if size < 2 and (row | column) & step:
                    for index in range(_MAPS):
                        cells[row & ~step, column & ~step, index] += cell[index]


@compiled
def _add_contrasts(bands: np.ndarray, mask: np.ndarray, contrasts: np.ndarray, covariance: np.ndarray) -> None:
    """Add the products of each band's value and its differences from three rings of four neighbours."""
    count = len(bands)
    for row in range(len(mask)):
        y = row + _RADIUS
        for band in range(count):
            maps = bands[band]
            for column in range(mask.shape[1]):
                x, weight = column + _RADIUS, 1.0 if mask[row, column] else 0.0
                near = maps[y, x - 1] + maps[y, x + 1] + maps[y - 1, x] + maps[y + 1, x]
                diagonal = maps[y - 1, x - 1] + maps[y + 1, x + 1] + maps[y - 1, x + 1] + maps[y + 1, x - 1]
                far = maps[y, x - 2] + maps[y, x + 2] + maps[y - 2, x] + maps[y + 2, x]
                for index, ring in enumerate((near, diagonal, far, 0.0)):
                    contrasts[index * count + band, column] = weight * (maps[y, x] - ring / 4)
        for first in range(len(contrasts)):
            for second in range(first + 1):
                total = 0.0
                for column in range(mask.shape[1]):
                    total += contrasts[first, column] * contrasts[second, column]
                covariance[first, second] += total


@compiled
def _level_sums(image: np.ndarray, mask: np.ndarray, mixing: np.ndarray, mean: np.ndarray) -> tuple[np.ndarray, ...]:
    width, count = mask.shape[1], 4 * len(mixing) if len(mixing) > 1 else 0
    bands = np.empty((len(mixing), _STRIP + 2 * _RADIUS, width + 2 * _RADIUS))
    smooth, contrasts = np.empty((_STRIP + 4, width + 4)), np.empty((count, width))
    products, others, kinds = np.zeros((6, _STRENGTHS)), np.zeros(6), np.zeros(18)
    logs, coherence, direction = np.zeros((2, _STRENGTHS)), np.zeros((3, 3)), np.zeros(6)
    covariance, grey = np.zeros((count, count)), bands[0]
    for top in range(0, len(mask), _STRIP):
        _read_strip(image, top, mixing, mean, bands)
        for y, x in np.ndindex(smooth.shape):
            sides = grey[y, x + 1] + grey[y + 2, x + 1] + grey[y + 1, x] + grey[y + 1, x + 2]
            corners = grey[y, x] + grey[y, x + 2] + grey[y + 2, x] + grey[y + 2, x + 2]
            smooth[y, x] = (4 * grey[y + 1, x + 1] + 2 * sides + corners) / 16
        cells = np.zeros((_STRIP // 2, -(-width // _STRIP) * _STRIP // 2, _MAPS))
        _shapes(smooth, mask[top : top + _STRIP], cells, products, others, kinds)
        _pool(cells, logs, coherence)
        for index in range(6):
            direction[index] += cells[0, :: _STRIP // 2, _DIRECTIONS + index].sum()
        if count:
            _add_contrasts(bands, mask[top : top + _STRIP], contrasts, covariance)
    return products, others, kinds, logs, coherence, direction, covariance


def _sample(image: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """The kept pixels (C, n), evenly thinned if they are very many."""
    positions = np.flatnonzero(mask)
    positions = positions[:: (len(positions) - 1) // _SAMPLED_PIXELS + 1 | 1]
    return np.ascontiguousarray(image.reshape(mask.size, -1).take(positions, axis=0).T)


def _describe_level(image: np.ndarray, mask: np.ndarray) -> np.ndarray:
    sample = _sample(image, mask)
    mean = sample.mean(axis=1, dtype=float)
    deviation = max(math.sqrt(sample.var(axis=1, dtype=float).mean()), 1e-5 * np.abs(mean).max(), 1e-30)
    sums = _level_sums(image, mask, _opponents(image.shape[2]) / deviation, mean)
    count = np.count_nonzero(mask)
    products, others, kinds, pooled_logs, coherence, direction, covariance = (each / count for each in sums)
    strength, square, by_value, by_square, by_slope, logs = products
    signed_wide, wide_power, signed_value, magnitude, power, alignment = others
    power, directed = power + _FLOOR**2, strength[[0, 1, 0]]
    variances, axes = np.linalg.eigh(covariance)
    log_covariance = axes * np.log((variances.clip(0) + _FLOOR**2) * deviation**2) @ axes.T
    features = [
        np.log(strength / np.sqrt(power)),
        np.log(square / strength**2),
        np.vstack([logs, pooled_logs]) - np.log(strength),
        by_value / strength / np.sqrt(power),
        by_square / strength / power,
        by_slope / strength / strength[0],
        [signed_wide / (wide_power + _FLOOR**2), signed_value / power, magnitude / np.sqrt(power)],
        [alignment / strength[0] / strength[1], np.log(power * deviation**2)],
        coherence / directed,
        np.hypot(direction[::2], direction[1::2]) / directed,
        np.sqrt(kinds),
        log_covariance[np.tri(len(axes), dtype=bool)],
    ]
    return np.concatenate([np.ravel(part) for part in features])


class Invariants(PerImage):
    """Quantiles of the colours, and at four sizes the statistics of derivatives that do not depend on direction.

    Per size: how strong and how clustered slopes and curvatures are, how well their directions agree, a histogram
    of local shapes and, in colour, the matrix logarithm of the covariance of centre-surround contrasts.
    """

    def invariant_features(self, channels: int, side: int) -> InvariantColumns:
        contrasts = 4 * min(channels, 3) if channels > 1 else 0
        first, per_level = len(_QUANTILES) * channels, _SHAPE_FEATURES + contrasts * (contrasts + 1) // 2
        levels = 1 + sum(side >> level >= _SMALLEST_LEVEL for level in range(1, _LEVELS))
        return InvariantColumns(first + levels * per_level, first + _LEVELS * per_level)

    def zoomed(self, images: list[np.ndarray], masks: list[np.ndarray | None]) -> np.ndarray:
        def describe(index: int) -> list[np.ndarray]:
            return [self._describe_one(*resized(images[index], masks[index], zoom)) for zoom in _ZOOMS]

        with single_blas_thread():
            return np.array(thread_map(describe, range(len(images))))

    def _describe_one(self, image: np.ndarray, mask: np.ndarray) -> np.ndarray:
        image, mask = without_specks(np.ascontiguousarray(image, np.float32), mask)
        colours = _sample(image, mask)
        colours = np.sort(_OPPONENTS.astype(np.float32) @ colours if len(colours) == 3 else colours)
        quantiles = colours[:, np.multiply(_QUANTILES, colours.shape[1]).astype(int)]
        levels = islice(pyramid(image, mask, _RADIUS), _LEVELS)
        return np.concatenate([quantiles.ravel(), *(_describe_level(*level) for level in levels)])
