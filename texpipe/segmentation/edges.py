"""Moving borders onto the image's edges.

Strokes seldom touch a border, so nothing shows what the blurred pixels between dark and bright are. They would go to
a class of middling tone, as a rim around every pore.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch.nn import functional

_EDGE_FACTORS = (2.5, 4)  # In medians of the range of values within 1 and 2 pixels.


def _extremes(brightness: torch.Tensor, reach: int) -> tuple[torch.Tensor, ...]:
    """How far the brightest and the darkest pixel within reach differ from each, and their flat positions."""
    # Pooling is several times faster with the channels last.
    both = torch.stack([brightness, -brightness], dim=2)[None].permute(0, 3, 1, 2)
    values, positions = functional.max_pool2d(both, 2 * reach + 1, 1, reach, return_indices=True)
    return *(values - both)[0], *positions[0]


def edge_steps(brightnesses: Sequence[torch.Tensor], kept: Sequence[np.ndarray]) -> list[float]:
    """For each reach, the height from which a step in these images (H, W) is an edge, and not grain."""
    steps = []
    for reach, factor in enumerate(_EDGE_FACTORS, 1):
        ranges = [torch.add(*_extremes(each, reach)[:2]).numpy() for each in brightnesses]
        sample = np.concatenate([each[own][::7] for each, own in zip(ranges, kept, strict=True)])
        steps.append(factor * float(np.median(sample)))
    return steps


def snapped(scores: torch.Tensor, brightness: torch.Tensor, steps: Sequence[float]) -> torch.Tensor:
    """On an edge of `brightness` (H, W), each pixel takes the scores (N, H, W) of the side that it is more like.

    This is the toggle mapping of Kramer and Bruckner (1975), which puts a border at half the edge's height.
    """
    if not len(steps):
        return scores
    sources = torch.arange(brightness.numel(), device=scores.device).view(brightness.shape)
    for reach, step in enumerate(steps, 1):
        up, down, brightest, darkest = _extremes(brightness, reach)
        sources = brightest.where(up < down, darkest).where(up + down > step, sources)
    return scores.flatten(1).index_select(1, sources.flatten()).view(scores.shape)
