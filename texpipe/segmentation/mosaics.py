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
    device = textures[0].device
    regions = torch.from_numpy(mask).to(device).long()
    pixels = textures[0].new_zeros((len(textures[0]), *mask.shape))
    classes = torch.from_numpy(recipe[:, 0]).to(device).long()[regions]
    for region, (index, zoom, angle, row, column, contrast, brightness, blur) in enumerate(recipe):
        texture = blurred(textures[int(index)], blur)
        is_inside = regions == region
        points = is_inside.nonzero().flip(1).float()
        if not len(points):
            continue
        turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]) / zoom
        points = points @ points.new_tensor(turn)
        points -= points.amin(dim=0)
        extent = points.new_tensor(texture.shape[:0:-1]) - 1
        points += ((extent - points.amax(dim=0)) * points.new_tensor([column + 1, row + 1]) / 2).round()
        grid = (2 * points / extent.clamp(min=1) - 1)[None, None]
        values = functional.grid_sample(texture[None], grid, "bicubic", "reflection", align_corners=True)[0, :, 0]
        level = texture.mean()
        pixels[:, is_inside] = ((values - level) * contrast + level + brightness).clamp(0, 1)
        if label_maps:
            labels = functional.grid_sample(label_maps[int(index)][None, None], grid, "nearest", "reflection", True)
            classes[is_inside] = labels.flatten().long()
    return pixels, classes
