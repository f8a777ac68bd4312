"""Telling the rounding of floats from texture. In a flat area, signs and standardised values are all rounding."""

import numpy as np

_STEPS = 4
_SAMPLED = 4096


def noise_level(image: np.ndarray, mask: np.ndarray | None) -> float:
    """The largest difference that may be float32's rounding alone; 0 for integers. Hot pixels do not raise it."""
    if image.dtype.kind != "f":
        return 0.0
    stride = max(1, int((image.shape[0] * image.shape[1] / _SAMPLED) ** 0.5))
    sample = image[::stride, ::stride]
    if mask is not None:
        sample = sample[kept] if (kept := mask[::stride, ::stride]).any() else image[mask]
    return _STEPS * float(np.finfo(np.float32).eps) * float(np.quantile(np.abs(sample), 0.99))


def without_noise(image: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
    """The image (H, W, C), with each channel that is constant but for rounding made exactly so."""
    if image.dtype.kind != "f":
        return image
    cleaned = image
    for index, channel in enumerate(image.transpose(2, 0, 1)):
        values = channel if mask is None else channel[mask]
        low, high = float(values.min()), float(values.max())
        if 0 < high - low <= _STEPS * float(np.finfo(np.float32).eps) * abs(high):
            cleaned = image.copy() if cleaned is image else cleaned
            cleaned[..., index] = np.median(values)
    return cleaned
