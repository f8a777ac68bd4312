"""The radial and angular windows whose products are the curvelet filters (equations 3 to 7)."""

import numpy as np


def _rise(position: np.ndarray, half_width: float) -> np.ndarray:
    """sin(pi/2 beta(.)): 0 below -half_width, 1 above half_width. Its mirror image is the matching cosine."""
    window = (position >= half_width).astype(np.float64)
    inside = np.abs(position) < half_width
    x = (position[inside] + half_width) / (2 * half_width)
    window[inside] = np.sin(np.pi / 2 * x**4 * (35 - 84 * x + 70 * x**2 - 20 * x**3))
    return window


def transition_widths(radial: np.ndarray, angular: np.ndarray, shape: tuple[int, int]) -> tuple[float, float]:
    """The largest gamma and delta-theta for which only neighbouring windows overlap."""
    margin = 1 - 1 / max(max(shape) | 1, 3)
    edges = np.append(radial, np.pi)
    gamma = margin * (np.diff(edges) / (edges[1:] + edges[:-1])).min(initial=1)
    if gamma > edges[0]:
        gamma = margin * edges[0]
    return gamma, margin * np.diff(np.append(angular, angular[:1] + np.pi)).min(initial=np.pi) / 2


def _frequencies(size: int) -> np.ndarray:
    return np.fft.ifftshift(np.arange(size) - size // 2) * np.pi / (size // 2 + 1)


def ring_windows(radial: np.ndarray, gamma: float, shape: tuple[int, int]) -> np.ndarray:
    """The low-pass and the rings on the half plane of `rfft2`: (1 + len(radial), H, W // 2 + 1)."""
    radius = np.hypot(_frequencies(shape[0])[:, None], _frequencies(shape[1])[: shape[1] // 2 + 1])
    rings = np.ones((len(radial) + 1, *radius.shape))
    for index, boundary in enumerate(radial):
        rings[index] *= _rise(boundary - radius, gamma * boundary)
        rings[index + 1] *= _rise(radius - boundary, gamma * boundary)
    return rings


def _sectors_at(angle: np.ndarray, angular: np.ndarray, half_width: float) -> np.ndarray:
    # Angles count from the start of the first sector's rising edge, modulo pi.
    angle = (angle - angular[0] + half_width) % np.pi - half_width
    edges = np.append(angular - angular[0], np.pi)
    sectors = np.empty((len(angular), *angle.shape))
    for index, sector in enumerate(sectors):
        sector[...] = _rise(angle - edges[index], half_width) * _rise(edges[index + 1] - angle, half_width)
    sectors[-1] += _rise(-angle, half_width)
    return sectors


def sector_windows(angular: np.ndarray, half_width: float, shape: tuple[int, int]) -> np.ndarray:
    """The sectors on the half plane of `rfft2`: (max(1, len(angular)), H, W // 2 + 1)."""
    height, width = shape
    columns = width // 2 + 1
    if len(angular) < 2:
        return np.ones((1, height, columns))
    v, u = _frequencies(height), _frequencies(width)
    sectors = _sectors_at(np.arctan2(v[:, None], u[:columns]), angular, half_width)

    def symmetric(angle: np.ndarray) -> np.ndarray:
        squares = _sectors_at(angle, angular, half_width) ** 2
        return np.sqrt((squares + np.roll(squares[:, ::-1], 1, axis=1)) / 2)

    # A Nyquist line is its own mirror image. Averaging squares keeps the filters even and the frame tight.
    if height % 2 == 0:
        sectors[:, height // 2] = symmetric(np.arctan2(v[height // 2], u))[:, :columns]
    if width % 2 == 0:
        sectors[:, :, -1] = symmetric(np.arctan2(v, u[width // 2]))
    return sectors
