"""Moving borders onto the image's edges.

Strokes seldom touch a border, so nothing shows what the blurred pixels between dark and bright are. They would go to
a class of middling tone, as a rim around every pore.
"""

from collections.abc import Sequence

import numpy as np
import torch

from texpipe.core.compiled import compiled

_EDGE_FACTOR = 2.5  # In medians of the local range.


@compiled
def _toggle(brightness: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For the 3 x 3 pixels around each (H, W): their range, and the flat position of the extreme nearer to it."""
    height, width = brightness.shape
    ranges, sources = np.empty_like(brightness), np.empty(brightness.shape, np.int64)
    for row in range(height):
        for column in range(width):
            low = high = own = brightness[row, column]
            darkest = brightest = row * width + column
            for down in range(max(row - 1, 0), min(row + 2, height)):
                for across in range(max(column - 1, 0), min(column + 2, width)):
                    value, position = brightness[down, across], down * width + across
                    darkest, brightest = position if value < low else darkest, position if value > high else brightest
                    low, high = min(low, value), max(high, value)
            ranges[row, column], sources[row, column] = high - low, brightest if high - own < own - low else darkest
    return ranges, sources


def edge_step(brightnesses: Sequence[torch.Tensor], kept: Sequence[np.ndarray]) -> float:
    """The height from which a step in these images (H, W) is an edge, and not grain."""
    ranges = [_toggle(each.contiguous().numpy())[0][own][::7] for each, own in zip(brightnesses, kept, strict=True)]
    return _EDGE_FACTOR * float(np.median(np.concatenate(ranges)))


def snapped(scores: torch.Tensor, brightness: torch.Tensor, step: float) -> torch.Tensor:
    """On an edge of `brightness` (H, W), each pixel takes the scores (N, H, W) of the side that it is more like.

    This toggle mapping moves a border by a pixel toward half the edge's height. A `step` of 0 turns it off.
    """
    if not step:
        return scores
    ranges, sources = _toggle(brightness.cpu().contiguous().numpy())
    sources = np.where(ranges.ravel() > step, sources.ravel(), np.arange(ranges.size))
    return scores.flatten(1).index_select(1, torch.from_numpy(sources).to(scores.device)).view(scores.shape)
