"""Letting each region pool its evidence."""

import torch
from torch.nn import functional

from texpipe.segmentation.mosaics import blurred
from texpipe.segmentation.networks.base import enlarge
from texpipe.segmentation.networks.energy import CELL
from texpipe.segmentation.potts import potts_beliefs

FULL_SMOOTHING = 16.0  # From this price of a border on, a region's class overrules every pixel inside it.
LEAST_EVIDENCE = -6  # One cell can count only so much against a class.
USUAL_BORDER = 0.09  # The chance of a border at which it costs the plain price.
_BORDER_DISCOUNT = 8  # A border that the networks are sure of is cheaper than one that they deny by e to this power.
_SLACK = 0.8  # How far, in cells, the finer scores may move a border.


def region_support(cells: torch.Tensor, prices: torch.Tensor, factor: int) -> torch.Tensor:
    """The log share of each class among the regions near a pixel, `factor` times as fine as the cells (N, h, w).

    `prices` (h, w) are those of a border through each cell.
    """
    winners = torch.from_numpy(potts_beliefs(cells.permute(1, 2, 0).cpu().numpy(), prices.cpu().numpy()).argmax(axis=2))
    chosen = winners.to(cells.device) == torch.arange(len(cells), device=cells.device)[:, None, None]
    return enlarge(blurred(chosen.float(), _SLACK)[None], factor)[0].add_(0.02).log_()


def smoothed(evidence: torch.Tensor, borders: torch.Tensor, price: float) -> torch.Tensor:
    """Scores (N, H, W) from log probabilities. At a low price, a pixel that is sure of its class keeps it.

    `borders` (H / 4, W / 4) are the chances that a border crosses a cell.
    """
    if not price:
        return evidence
    evidence = evidence.clamp(min=LEAST_EVIDENCE)
    prices = price * torch.exp(_BORDER_DISCOUNT * (USUAL_BORDER - borders))
    support = region_support(functional.avg_pool2d(evidence, CELL, ceil_mode=True), prices, CELL)
    return evidence.add_(support[:, : evidence.shape[1], : evidence.shape[2]], alpha=2 * min(price / FULL_SMOOTHING, 1))
