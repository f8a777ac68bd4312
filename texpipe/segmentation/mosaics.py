"""Training mosaics, kept as masks and recipes and rendered when needed."""

from collections.abc import Sequence

import numpy as np
import torch
from torch.nn import functional

from texpipe.segmentation.settings import Jitter

RECIPE_FIELDS = ("texture", "zoom", "angle", "row", "column", "contrast", "brightness")


def draw_recipe(regions: int, textures: int, jitter: Jitter, random: np.random.Generator) -> np.ndarray:
    """What fills each region of one mosaic: (regions, len(RECIPE_FIELDS)). Textures repeat only if they must."""
    order = np.concatenate([random.permutation(textures) for _ in range(-(-regions // textures))])
    zoom, angle, row, column, contrast, brightness = random.uniform(-1, 1, (6, regions))
    columns = [
        order[:regions],
        np.exp(jitter.zoom * zoom),
        jitter.rotation * angle,
        row,
        column,
        np.exp(jitter.contrast * contrast),
        jitter.brightness * brightness,
    ]
    return np.stack(columns, axis=1)


def render_mosaic(
    textures: Sequence[torch.Tensor], mask: np.ndarray, recipe: np.ndarray
) -> tuple[torch.Tensor, torch.Tensor]:
    """Fill a mask (S, S) from textures (C, H, W) in [0, 1]. Returns pixels (C, S, S) and classes (S, S).

    Each region is cut from a random place where its bounding box fits into its texture, or else is mirrored.
    """
    device = textures[0].device
    regions = torch.from_numpy(mask).to(device).long()
    pixels = textures[0].new_zeros((len(textures[0]), *mask.shape))
    for region, (index, zoom, angle, row, column, contrast, brightness) in enumerate(recipe):
        texture = textures[int(index)]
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
    return pixels, torch.from_numpy(recipe[:, 0]).to(device).long()[regions]
