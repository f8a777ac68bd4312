"""Training mosaics, kept as masks and recipes and rendered when needed."""

from collections.abc import Sequence

import numpy as np
import torch
from torch.nn import functional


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


def _place(coordinates: torch.Tensor, size: int, position: float) -> torch.Tensor:
    """Move coordinates along an axis of `size` pixels, from its start (-1) to its end (1), in `grid_sample`'s units."""
    low, high = coordinates.aminmax()
    offset = ((size - 1 - high + low) * (position + 1) / 2).round()
    return coordinates.sub_(low - offset).mul_(2 / max(size - 1, 1)).sub_(1)


def render_mosaic(
    textures: Sequence[torch.Tensor],
    mask: np.ndarray,
    recipe: np.ndarray,
    label_maps: Sequence[torch.Tensor] = (),
) -> tuple[torch.Tensor, torch.Tensor]:
    """Fill a mask (S, S) from textures (C, H, W) in [0, 1]. Returns pixels (C, S, S) and classes (S, S).

    Each region is cut from a random place where its bounding box fits into its texture, or else is mirrored.
    A pixel's class is its texture's index, or its value in that texture's float label map (H, W).
    """
    regions = torch.from_numpy(mask).to(textures[0].device).flatten()
    down, across = (torch.arange(size, device=regions.device, dtype=torch.float32) for size in mask.shape)
    pixels = textures[0].new_zeros((len(textures[0]), mask.size))
    classes = torch.zeros_like(regions, dtype=torch.long)
    for region, (index, zoom, angle, row, column, contrast, brightness, blur) in enumerate(recipe.tolist()):
        inside = (regions == region).nonzero()[:, 0]
        if not len(inside):
            continue
        texture = blurred(textures[int(index)], blur)
        cosine, sine = np.cos(angle) / zoom, np.sin(angle) / zoom
        x = (across * cosine - down[:, None] * sine).take(inside)
        y = (across * sine + down[:, None] * cosine).take(inside)
        grid = torch.stack([_place(x, texture.shape[2], column), _place(y, texture.shape[1], row)], dim=1)[None, None]
        values = functional.grid_sample(texture[None], grid, "bicubic", "reflection", align_corners=True)[0, :, 0]
        level = texture.mean()
        pixels.index_copy_(1, inside, ((values - level) * contrast + level + brightness).clamp_(0, 1))
        if label_maps:
            labels = functional.grid_sample(label_maps[int(index)][None, None], grid, "nearest", "reflection", True)
            classes.index_copy_(0, inside, labels.flatten().long())
        else:
            classes.index_fill_(0, inside, int(index))
    return pixels.view(-1, *mask.shape), classes.view(mask.shape)
