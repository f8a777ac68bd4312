"""Telling whether an image is unlike all the examples."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from torch.nn import functional

from texpipe.core.tiling import Window
from texpipe.segmentation.features import LOCAL_MAPS, STRIDE, Maps

_BANK = 512
_NEAR = 3  # Cells this close to each other see the same pixels.
_ALLOWANCE, _ALLOWANCE_IF_VARIED = 1.3, 1.12


class Cells(NamedTuple):
    """Features (n, D) and places (n, 2) within one source image."""

    source: int
    values: np.ndarray
    places: np.ndarray


def cells_of(maps: Maps, inner: Window, mask: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """Coarse features (n, D) of the cells of 32 x 32 pixels that lie in `inner` and `mask`, and their places (n, 2)."""
    grid = [side // STRIDE for side in maps[0].shape[2:]]
    coarse = [each for each in maps[LOCAL_MAPS - 1 :] if each.shape[2] <= 2 * grid[0]]
    # Each map counts alike, and a pretrained one only by its direction.
    coarse[1:] = [functional.normalize(each) * 4 for each in coarse[1:]]
    coarse[0] = coarse[0] / coarse[0].shape[1] ** 0.5
    cells = torch.cat([functional.avg_pool2d(each, each.shape[2] // grid[0]) for each in coarse], dim=1)
    centres = [np.arange(each.start, each.stop, STRIDE) for each in inner]
    centres = [(each + np.minimum(each + STRIDE, span.stop)) // 2 for each, span in zip(centres, inner, strict=True)]
    rows, columns = (each.ravel() for each in np.meshgrid(*centres, indexing="ij"))
    places = np.column_stack([rows, columns])[slice(None) if mask is None else mask[rows, columns]] // STRIDE
    return cells[0].permute(1, 2, 0).cpu().numpy()[places[:, 0], places[:, 1]], places


def _distances(cells: np.ndarray, bank: np.ndarray) -> np.ndarray:
    return torch.cdist(torch.from_numpy(cells), torch.from_numpy(bank).float()).numpy()


class Novelty(NamedTuple):
    """Cells of the examples (n, D), and the distance from the nearest beyond which a cell is strange."""

    bank: np.ndarray
    limit: float

    @classmethod
    def of(cls, windows: Sequence[Cells], are_varied: bool) -> Self | None:
        """None if the examples are too small to tell."""
        cells, places = np.vstack([each.values for each in windows]), np.vstack([each.places for each in windows])
        examples = np.concatenate([np.full(len(own), number) for number, own, _ in windows])
        kept = np.random.default_rng(0).permutation(len(cells))[:_BANK]
        distances = _distances(cells, bank := cells[kept].astype(np.float16))
        is_near = (examples[:, None] == examples[kept]) & (np.abs(places[:, None] - places[kept]).max(axis=2) <= _NEAR)
        nearest = np.where(is_near, np.inf, distances).min(axis=1, initial=np.inf)
        if not len(nearest := nearest[np.isfinite(nearest)]):
            return None
        return cls(
            bank, (_ALLOWANCE_IF_VARIED if are_varied else _ALLOWANCE) * float(np.quantile(nearest, 0.75)) + 0.05
        )

    def is_strange(self, cells: np.ndarray) -> np.ndarray:
        return _distances(cells, self.bank).min(axis=1) > self.limit
