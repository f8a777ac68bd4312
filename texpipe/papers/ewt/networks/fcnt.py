"""FCNT (Andrearczyk and Whelan, 2017)."""

import torch
from torch import nn
from torch.nn import functional

from texpipe.segmentation.networks.base import Inputs, Network, Score, Stem, conv, convs, enlarge


def vgg_blocks(inputs: Inputs, width: int) -> list[nn.Module]:
    """The first four blocks of VGG-16, of 1, 2, 4 and 8 times `width` channels."""
    stem = Stem(inputs, width)
    return [
        stem,
        convs(stem.channels, 2 * width, 2),
        convs(2 * width, 4 * width, 3),
        convs(4 * width, 8 * width, 3),
    ]


class FCNT(Network):
    """Four VGG blocks and a wide head; scores from the three shallower pools are added while enlarging."""

    def __init__(self, inputs: Inputs, classes: int, width: int) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(vgg_blocks(inputs, width))
        head = width**2  # 4096 at the full width.
        self.head = nn.Sequential(
            conv(8 * width, head, 5),
            nn.Dropout(0.5 * min(1, width / 64)),
            conv(head, head, 1),
            nn.Dropout(0.5 * min(1, width / 64)),
            Score(head, classes),
        )
        skipped = (2 * width if all(inputs) else width, 2 * width, 4 * width)
        self.skips = nn.ModuleList(nn.Conv2d(channels, classes, 1) for channels in skipped)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        pools = []
        for block in self.blocks:
            inputs = functional.max_pool2d(block(inputs), 2)
            pools.append(inputs)
        scores = self.head(pools.pop())
        for skip in reversed(self.skips):
            scores = enlarge(scores, 2) + skip(pools.pop())
        return enlarge(scores.contiguous(), 2)
