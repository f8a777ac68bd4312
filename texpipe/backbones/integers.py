"""Linear layers on whole numbers, which an x86 processor multiplies at least twice as fast as floats.

The rounding adds noise of about a seventh to a transformer's tokens, so it suits only models that are fitted with it.
"""

from typing import NamedTuple, Self

import numpy as np
import torch

from texpipe.core.compiled import compiled

_LEVELS = np.float32(127)  # With more, AVX2's sums of two products could overflow.


def has_integer_products(device: str) -> bool:
    is_x86 = torch.backends.cpu.get_cpu_capability().startswith("AVX")
    return device == "cpu" and is_x86 and torch.backends.mkldnn.is_available()


@compiled
def _round_row(values: np.ndarray, levels: np.ndarray, grid: np.ndarray) -> None:
    low = high = values[0]
    for at in range(len(values)):
        low, high = min(low, values[at]), max(high, values[at])
    step = max(high - low, np.float32(1e-12)) / _LEVELS
    per_step = np.float32(1) / step
    for at in range(len(values)):
        levels[at] = np.int32((values[at] - low) * per_step + np.float32(0.5))
    grid[0], grid[1] = low, step


@compiled
def _round(tokens: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    count, width = tokens.shape
    levels, grids = np.empty((count + 2, width), np.uint8), np.empty((count + 2, 2), np.float32)
    mean, centred = np.zeros(width, np.float32), np.empty(width, np.float32)
    for token in tokens:
        mean += token
    mean /= count
    for row in range(count):
        for at in range(width):
            centred[at] = tokens[row, at] - mean[at]
        _round_row(centred, levels[row], grids[row])
    for row in (count, count + 1):
        _round_row(mean, levels[row], grids[row])
        mean -= grids[row, 0] + grids[row, 1] * levels[row]
    return levels, grids


@compiled
def _restore(products: np.ndarray, grids: np.ndarray, totals: np.ndarray, bias: np.ndarray) -> None:
    count, offset = len(products) - 2, bias.copy()
    for row in (count, count + 1):
        offset += grids[row, 0] * totals + grids[row, 1] * products[row]
    for row in range(count):
        low, step, values = grids[row, 0], grids[row, 1], products[row]
        for at in range(len(values)):
            values[at] = low * totals[at] + step * values[at] + offset[at]


class Rounded(NamedTuple):
    """Tokens (n, K) less their mean, then the mean, and then what rounding took from that.

    A few channels are large in every token, and with the mean in them they would leave the others no levels.
    """

    levels: np.ndarray  # (n + 2, K) uint8
    grids: np.ndarray  # (n + 2, 2) Each row's lowest value, and the step between its levels.

    @classmethod
    def of(cls, tokens: torch.Tensor) -> Self:
        return cls(*_round(tokens.contiguous().numpy()))


class IntegerLinear:
    """Its weights are `whole` (N, K), of int8, times `scales` (N,)."""

    def __init__(self, whole: np.ndarray, scales: np.ndarray, bias: np.ndarray) -> None:
        self.bias, self.totals = bias, whole.sum(axis=1, dtype=np.float32) * scales
        packed = torch.ops.onednn.qlinear_prepack(torch.tensor(whole), None)
        self.weights = packed, torch.tensor(scales), torch.zeros(len(scales), dtype=torch.long)

    def __call__(self, tokens: Rounded) -> torch.Tensor:
        """(n, N)"""
        products = torch.ops.onednn.qlinear_pointwise(
            torch.from_numpy(tokens.levels), 1.0, 0, *self.weights, None, 1.0, 0, torch.float32, "none", [], ""
        )
        _restore(products.numpy(), tokens.grids, self.totals, self.bias)
        return products[:-2]
