"""Moving borders onto the image's edges.

Strokes seldom touch a border, so nothing shows what the blurred pixels between dark and bright are. They would go to
a class of middling tone, as a rim around every pore.
"""

import torch
from torch.nn import functional


def _extremes(brightness: torch.Tensor, reach: int) -> tuple[torch.Tensor, ...]:
    """How far the brightest and the darkest pixel within reach differ from each, and their flat positions."""
    # Pooling is several times faster with the channels last.
    both = torch.stack([brightness, -brightness], dim=2)[None].permute(0, 3, 1, 2)
    values, positions = functional.max_pool2d(both, 2 * reach + 1, 1, reach, return_indices=True)
    return *(values - both)[0], *positions[0]


def local_range(brightness: torch.Tensor, reach: int) -> torch.Tensor:
    up, down, _, _ = _extremes(brightness, reach)
    return up + down


def snapped(scores: torch.Tensor, brightness: torch.Tensor, reach: int, least_step: float) -> torch.Tensor:
    """On an edge of `brightness` (H, W), each pixel takes the scores (N, H, W) of the side that it is more like.

    This is the toggle mapping of Kramer and Bruckner (1975), which puts a border at half the edge's height.
    """
    if not reach:
        return scores
    up, down, brightest, darkest = _extremes(brightness, reach)
    own = torch.arange(brightness.numel(), device=scores.device).view(brightness.shape)
    sources = brightest.where(up < down, darkest).where(up + down > least_step, own)
    return scores.flatten(1).index_select(1, sources.flatten()).view(scores.shape)
