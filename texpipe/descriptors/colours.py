"""Bringing any values and channels to the 8-bit pictures that some descriptors were made for."""

from collections.abc import Sequence

import numpy as np

from texpipe.core.errors import InputError

_TAIL, _BULK = 0.002, 0.02
_OUTLYING = 30  # Tails that stretch the range so many times over are saturated pixels.
_NARROWEST = 64  # Values that span less than this of 0 to 255 are stretched.
_DEVIATION = 50  # Of an ordinary photograph's values.
# Brightness and two weaker colour differences, as rows of RGB.
_OPPONENT_COLOURS = np.array([[1, 1, 1], [0.5, 0, -0.5], [-0.25, 0.5, -0.25]])
_HEADROOM = 64


def value_range(pixels: np.ndarray) -> list[float]:
    """The values to show as 0 and 255, from a sample of all the examples' pixels. A few hot pixels do not count."""
    low, inner_low, inner_high, high = np.quantile(pixels, [_TAIL, _BULK, 1 - _BULK, 1 - _TAIL]).tolist()
    if low == high:
        low, high = float(pixels.min()), float(pixels.max())
    elif 0 < _OUTLYING * (inner_high - inner_low) < high - low:
        low, high = inner_low, inner_high
    is_ordinary = low > -1 and high < 256 and high - low >= _NARROWEST
    return [0.0, 255.0] if is_ordinary or low == high else [low, high]


def stretched(image: np.ndarray, values: Sequence[float] | None) -> np.ndarray:
    """With the range `values` at 0 to 255."""
    if values is None or list(values) == [0, 255]:
        return image
    if len(values) != 2 or not values[0] < values[1]:
        raise InputError(f"value_range must be two values, the lower first, not {values}.")
    return (image - np.float64(values[0])) * (255 / (values[1] - values[0]))


def colour_matrix(pixels: np.ndarray) -> list[list[float]]:
    """For `as_rgb`, from a sample (n, C) of the examples' pixels.

    Grey and RGB keep their look. Of other channel counts, the first three principal components are shown.
    """
    channels = pixels.shape[1]
    if channels in (1, 3):
        low, high = value_range(pixels)
        return (np.vstack([np.broadcast_to(np.eye(channels), (channels, 3)), [-low] * 3]) * 255 / (high - low)).tolist()
    pixels = pixels.astype(float).clip(*np.quantile(pixels, [_TAIL, 1 - _TAIL], axis=0))
    centre, spread = pixels.mean(axis=0), pixels.std(axis=0)
    spread = np.where(spread > 1e-6 * np.abs(centre), spread, np.inf)
    variances, axes = (each[..., :-4:-1] for each in np.linalg.eigh(np.cov(((pixels - centre) / spread).T)))
    axes = axes * np.where(axes.sum(axis=0) < 0, -1, 1)
    # Weak components are raised only half way, or their noise would look like texture.
    deviations = (variances.clip(0.01 * variances[0]) * variances[0]).clip(1e-12) ** 0.25
    matrix = _DEVIATION * (axes / deviations / spread[:, None]) @ _OPPONENT_COLOURS[: len(variances)]
    return np.vstack([matrix, 255 / 2 - centre @ matrix]).tolist()


def as_rgb(image: np.ndarray, colours: Sequence[Sequence[float]] | None) -> np.ndarray:
    """An image (H, W, C) as float32 RGB of about 0 to 255, by a matrix (C + 1, 3) whose last row is added.

    Without one, values are as given, and each third of the channels is averaged.
    """
    channels = image.shape[2]
    if colours is None:
        thirds = np.repeat(np.eye(channels), 3, axis=0).reshape(3, channels, channels).mean(axis=1)
        return (image @ thirds.T).astype(np.float32)
    if np.shape(colours) != (channels + 1, 3):
        raise InputError(f"colours must have the shape {(channels + 1, 3)} for these images, not {np.shape(colours)}.")
    matrix = np.array(colours)
    rgb = image @ matrix[:-1] + matrix[-1]
    if rgb.min() < 0 or rgb.max() > 255:  # Rare bright things stay apart, without swamping a network.
        inside = rgb.clip(0, 255)
        rgb = inside + _HEADROOM * np.arcsinh((rgb - inside) / _HEADROOM)
    return rgb.astype(np.float32)
