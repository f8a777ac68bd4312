"""The one generator of training mosaics: regions filled with warped, refocused and relit pieces of images."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch.nn import functional


class Piece(NamedTuple):
    """What fills one region."""

    image: torch.Tensor  # (C, H, W)
    labels: torch.Tensor | int  # A float map (H, W), or one class for all of it.
    warp: np.ndarray  # (2, 2), from steps across and down the mosaic to steps across and down the image.
    row: float = 0  # Where it is cut, from the image's start (-1) to its end (1).
    column: float = 0
    contrast: float = 1
    brightness: float = 0
    blur: float = 0


def turn(angle: float) -> np.ndarray:
    return np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])


def blurred(image: torch.Tensor, sigma: float) -> torch.Tensor:
    """Gaussian smoothing of (C, H, W)."""
    if sigma < 0.3:
        return image
    radius = int(np.ceil(2.5 * sigma))
    taps = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
    height, width = image.shape[1:]
    image = functional.pad(image, (radius,) * 4, "replicate")
    for axis, size in ((1, height), (2, width)):
        total = torch.zeros_like(image.narrow(axis, 0, size))
        for offset, tap in enumerate(taps / taps.sum()):
            total.add_(image.narrow(axis, offset, size), alpha=tap)
        image = total
    return image


def refocused(image: torch.Tensor, blur: float, sharpening: float, random: np.random.Generator) -> torch.Tensor:
    """(C, H, W) blurred by a sigma of up to `blur`, or with up to `sharpening` more of its detail and noise."""
    if (amount := random.uniform(-1, 1)) > 0:
        return blurred(image, blur * amount)
    return image.lerp(blurred(image, random.uniform(0.7, 2)), sharpening * amount)


def _place(coordinates: torch.Tensor, size: int, position: float) -> torch.Tensor:
    """Move coordinates along an axis of `size` pixels, from its start (-1) to its end (1), in `grid_sample`'s units."""
    low, high = coordinates.aminmax()
    offset = ((size - 1 - high + low) * (position + 1) / 2).round()
    return coordinates.sub_(low - offset).mul_(2 / max(size - 1, 1)).sub_(1)


def render_mosaic(pieces: Sequence[Piece], mask: np.ndarray) -> tuple[torch.Tensor, torch.Tensor]:
    """Pixels (C, S, S) and classes (S, S) for a mask (S, S) that numbers the pieces' regions.

    Each region is cut from a place where its bounding box fits into its image, or else is mirrored.
    """
    device = pieces[0].image.device
    down, across = (torch.arange(size, device=device, dtype=torch.float32) for size in mask.shape)
    pixels = pieces[0].image.new_zeros((len(pieces[0].image), mask.size))
    classes = torch.zeros(mask.size, dtype=torch.long, device=device)
    for region, piece in enumerate(pieces):
        inside = torch.from_numpy(np.flatnonzero(mask == region)).to(device)
        if not len(inside):
            continue
        image = blurred(piece.image, piece.blur)
        x, y = ((across * first + down[:, None] * second).take(inside) for first, second in piece.warp.tolist())
        grid = torch.stack([_place(x, image.shape[2], piece.column), _place(y, image.shape[1], piece.row)], dim=1)
        values = functional.grid_sample(image[None], grid[None, None], "bicubic", "reflection", True)[0, :, 0]
        level = image.mean()
        pixels.index_copy_(1, inside, (values - level) * piece.contrast + level + piece.brightness)
        if isinstance(piece.labels, int):
            classes.index_fill_(0, inside, piece.labels)
        else:
            labels = functional.grid_sample(piece.labels[None, None], grid[None, None], "nearest", "reflection", True)
            classes.index_copy_(0, inside, labels.flatten().long())
    return pixels.view(-1, *mask.shape), classes.view(mask.shape)
