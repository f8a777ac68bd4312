"""From a network's scores to probabilities that hardly depend on where the image was cropped."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from texpipe.segmentation.backbone import Probe
from texpipe.segmentation.mosaics import blurred
from texpipe.segmentation.networks.base import enlarge
from texpipe.segmentation.networks.compact import CompactUNet
from texpipe.segmentation.networks.energy import CELL, GAIN, EnergyUNet
from texpipe.segmentation.potts import potts_beliefs

# Both are multiples of the networks' stride. The margin covers their reach, which is 160 pixels.
TILE, MARGIN = 1344, 192
_MIRRORED = 32
_SHIFTS = ((32, 32), (16, 8), (8, 20), (28, 16))
_LEAST_EVIDENCE = -6  # One cell can count only so much against a class.
_BORDER_DISCOUNT = 4  # A border that the network is sure of is cheaper by e to this power.
_SLACK = 0.8  # How far, in cells, the finer scores may move a border.


def _views(inputs: torch.Tensor, shifts: tuple[tuple[int, int], ...]) -> Iterator[tuple[torch.Tensor, tuple[int, int]]]:
    """Inputs (C, H, W) with mirrored borders of several widths, and where the image starts in each.

    Strided layers answer differently to a shifted image, and a mirror looks more like the lost surroundings than
    padding does.
    """
    rows, columns = (np.pad(np.arange(size), (2 * _MIRRORED, _MIRRORED), "reflect") for size in inputs.shape[1:])
    mirrored = inputs[:, rows][:, :, columns]
    for down, across in shifts:
        yield mirrored[:, down:, across:], (2 * _MIRRORED - down, 2 * _MIRRORED - across)


@torch.no_grad()
def evidence_of(
    networks: Sequence[EnergyUNet], probe: Probe | None, inputs: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    """Log probabilities (N, 2h, 2w) and border probabilities (h, w), for the h x w cells that cover the inputs."""
    height, width = (-(-size // CELL) for size in inputs.shape[1:])
    shares, borders = inputs.new_zeros(()), []
    views = list(_views(inputs, _SHIFTS))
    for turn in range(max(len(views), len(networks))):
        network, (view, (top, left)) = networks[turn % len(networks)], views[turn % len(views)]
        fine, coarse = network.scores(network.as_batch(view))
        shares = shares + fine[0, :, top // 2 :, left // 2 :][:, : 2 * height, : 2 * width].softmax(dim=0)
        borders.append(coarse[0, 0, top // CELL :, left // CELL :][:height, :width])
    evidence = (shares / len(borders) + 1e-9).log()
    if probe:
        opinion = functional.pad(
            probe.evidence(GAIN * inputs), (0, -inputs.shape[2] % CELL, 0, -inputs.shape[1] % CELL), "replicate"
        )
        evidence = (evidence + functional.avg_pool2d(opinion, 2)).log_softmax(dim=0)
    return evidence, torch.stack(borders).mean(dim=0).sigmoid()


def settle(evidence: torch.Tensor, borders: torch.Tensor, price: float) -> torch.Tensor:
    """Probabilities (N, 4h, 4w) after each region has pooled its evidence, up to the borders that the network sees."""
    if price:
        cells = functional.avg_pool2d(evidence.clamp(min=_LEAST_EVIDENCE), 2).permute(1, 2, 0)
        prices = price * torch.exp(-_BORDER_DISCOUNT * borders)
        winners = torch.from_numpy(potts_beliefs(cells.cpu().numpy(), prices.cpu().numpy()).argmax(axis=2))
        chosen = winners.to(evidence.device) == torch.arange(len(evidence), device=evidence.device)[:, None, None]
        nearby = enlarge(blurred(chosen.float(), _SLACK)[None], 2)[0]
        # Inside a region its class wins, by a lead that still shows how far the network agrees.
        evidence = 0.5 * evidence.clamp(min=_LEAST_EVIDENCE) + (nearby + 0.02).log()
    return enlarge(evidence.softmax(dim=0)[None], 2)[0]


def probabilities_of(
    networks: Sequence[Any], probe: Probe | None, inputs: torch.Tensor, smoothing: float
) -> torch.Tensor:
    """Probabilities (N, H, W) for inputs (C, H, W). `smoothing` is a border's price, or a blur for `CompactUNet`."""
    height, width = inputs.shape[1:]
    if not isinstance(networks[0], CompactUNet):
        return settle(*evidence_of(networks, probe, inputs), smoothing)[:, :height, :width]
    views = [
        networks[0].logits(view)[:, top:, left:][:, :height, :width].softmax(dim=0)
        for view, (top, left) in _views(inputs, ((0, 0), (17, 7), (10, 26), (27, 13)))
    ]
    return blurred(torch.stack(views).mean(dim=0), smoothing)
