"""Seeded region maps for mosaics. Each is (size, size), with regions numbered from 0."""

import numpy as np


def _nearest_seed(
    rows: np.ndarray, columns: np.ndarray, size: int, cells: int, random: np.random.Generator
) -> np.ndarray:
    seed_rows, seed_columns = random.uniform(0, size, (2, cells, 1, 1)).astype(np.float32)
    distances = (rows - seed_rows) ** 2 + (columns - seed_columns) ** 2
    # Several times faster than `argmin` along a first axis.
    ranks = np.arange(cells, 0, -1, dtype=np.uint8)[:, None, None]
    return cells - ((distances == distances.min(axis=0)) * ranks).max(axis=0)


def voronoi_mask(size: int, cells: int, random: np.random.Generator) -> np.ndarray:
    """The Voronoi polygons of random points (section 4.2)."""
    axis = np.arange(size, dtype=np.float32)
    return _nearest_seed(axis[:, None], axis, size, cells, random)


def curved_mask(size: int, cells: int, random: np.random.Generator) -> np.ndarray:
    """Voronoi cells with wavy borders, so that a network does not learn to expect straight ones."""
    axis = np.arange(size, dtype=np.float32)
    amplitude, frequency, phase = (
        random.uniform(0, [size / 10, 16 / size, 2 * np.pi], (2, 3)).astype(np.float32).T[..., None]
    )
    down, across = amplitude * np.sin(frequency * axis + phase)
    return _nearest_seed(axis[:, None] + down, axis + across[:, None], size, cells, random)
