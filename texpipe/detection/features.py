"""Describing each cell of 8 x 8 pixels: by curvelets and tones, and by a pretrained network if it is at hand."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from scipy import ndimage
from torch.nn import functional

from texpipe.backbones.dinov2 import Dinov2
from texpipe.curvelet.bank import CurveletBank
from texpipe.descriptors.views import imagenet_inputs

CELL = 8
LEVEL = 115  # The mean to which each image is brought, of 255.
BLOCKS = (4, 8)  # Of the network. Later ones cost more and find no more.
_PADDING = 2 * CELL
_RINGS, _SECTORS = (0.2, 0.4, 0.8, 1.6), np.arange(6) * np.pi / 6 - 0.25 - np.pi / 2
_BOXES = ((3, 3), (7, 7), (15, 15), (31, 31), (3, 31), (31, 3))


def box_mean(maps: torch.Tensor, height: int, width: int) -> torch.Tensor:
    """Of maps (D, h, w), over the part of an odd window that lies inside."""
    if len(maps) > 1 and max(height, width) == 3:
        side_by_side = maps[None].contiguous(memory_format=torch.channels_last)
        return functional.avg_pool2d(side_by_side, 3, 1, 1, count_include_pad=False)[0]
    rows, columns = (
        ndimage.uniform_filter1d(np.ones(length, np.float32), side, mode="constant")
        for length, side in zip(maps.shape[1:], (height, width), strict=True)
    )
    return torch.from_numpy(
        ndimage.uniform_filter(maps.numpy(), (1, height, width), mode="constant") / np.outer(rows, columns)
    )


def _pooled(maps: torch.Tensor, pool: Callable[..., torch.Tensor] = functional.avg_pool2d) -> torch.Tensor:
    """Over cells. A short last one reaches back, since mirrored pixels would break a weave, as a flaw does."""
    for axis, length in enumerate(maps.shape[1:], 1):
        if extra := length % CELL:
            maps = torch.cat([maps.narrow(axis, 0, length - extra), maps.narrow(axis, length - CELL, CELL)], axis)
    return pool(maps, CELL)


@lru_cache(4)
def _bank(_shape: tuple[int, ...]) -> CurveletBank:
    """One for each size, whose filters it keeps."""
    return CurveletBank(_RINGS, _SECTORS)


def _energies(grey: torch.Tensor, bank: CurveletBank) -> torch.Tensor:
    """Each wedge's mean square (24, h, w). The bank is fixed: one fitted to the texture is blind to what it lacks."""
    height, width = grey.shape
    rows, columns = (np.pad(np.arange(side), (_PADDING, _PADDING + -side % 32), "reflect") for side in grey.shape)
    inside = (slice(None), slice(_PADDING, _PADDING + height), slice(_PADDING, _PADDING + width))
    _, *rings = (_pooled(block[inside].square()) for block in bank.channels(grey[rows][:, columns]))
    return torch.cat(rings)


def _tones(pixels: torch.Tensor) -> torch.Tensor:
    """Each cell's colour, and how far its lightest and darkest spots and lines stand out."""
    grey = pixels.mean(0, keepdim=True)
    dot, spot, patch, around, across, down = (box_mean(grey, *size) for size in _BOXES)
    contrasts = torch.cat([dot - patch, spot - around, across - around, down - around]) / (around + 0.2)
    colours = _pooled(torch.cat([grey, pixels - grey]))
    extremes = _pooled(torch.cat([contrasts, -contrasts]), functional.max_pool2d)
    return torch.cat([extremes, colours, *(colours - box_mean(colours, side, side) for side in (5, 13))])


def own_maps(pixels: torch.Tensor) -> torch.Tensor:
    """(D, H / 8, W / 8) for pixels (3, H, W) of about 1."""
    energies = _energies(pixels.mean(0), _bank(pixels.shape))
    return torch.cat([(energies + 1e-6) ** 0.25, (box_mean(energies, 3, 3) + 1e-6) ** 0.25, _tones(pixels)])


def mirrored_in(image: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
    """With masked pixels mirrored from kept ones, so that the mask's edge looks like no flaw."""
    if mask is None or mask.all():
        return image
    nearest = ndimage.distance_transform_edt(~mask, return_distances=False, return_indices=True)
    beyond = (2 * nearest - np.indices(mask.shape)).clip(0, np.subtract(mask.shape, 1)[:, None, None])
    return image[*np.where(mask[*beyond], beyond, nearest)]


def on_cells(maps: torch.Tensor, grid: tuple[int, ...]) -> torch.Tensor:
    """Maps (D, h, w) at another size."""
    return maps if maps.shape[1:] == grid else functional.interpolate(maps[None], grid, mode="bilinear")[0]


class Maps(NamedTuple):
    """Of one window. The first has its cells, and the network's are coarser."""

    parts: list[torch.Tensor]  # Each (D, h, w).

    @property
    def grid(self) -> tuple[int, ...]:
        return tuple(self.parts[0].shape[1:])

    def row_at(self, cell: int) -> torch.Tensor:
        """About one of `rows`, without making the others."""
        shares = (np.array(divmod(cell, self.grid[1])) + 0.5) / self.grid
        return torch.cat([part[:, *(shares * part.shape[1:]).astype(int).tolist()] for part in self.parts])

    def rows(self) -> torch.Tensor:
        """(cells, features)"""
        return torch.cat([on_cells(part, self.grid).flatten(1).T for part in self.parts], dim=1)


def describe(rgb: np.ndarray, network: Dinov2 | None, device: str) -> Maps:
    """Pixels (H, W, 3) of about 0 to 255. The maps are on the CPU."""
    parts = [own_maps(torch.from_numpy(rgb.clip(0) / LEVEL).permute(2, 0, 1).contiguous())]
    if network:
        inputs = imagenet_inputs(rgb)[None].to(device)
        parts += [each[0] for each in network.maps(inputs, BLOCKS)]
    return Maps([part.cpu() for part in parts])
