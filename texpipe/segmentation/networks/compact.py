"""The network of segmenters stored in format 1, kept so that they predict as they did."""

from itertools import pairwise

import torch
from torch import nn

from texpipe.segmentation.networks.base import Network, conv, enlarge


class CompactUNet(Network):
    """`widths` are the channels at 1/2, 1/4, ... of the image's size. No layer looks at the image as a whole."""

    def __init__(self, channels: int, classes: int, widths: list[int]) -> None:
        super().__init__()
        self.stride = 2 ** len(widths)
        self.stem = conv(channels, widths[0], 4, stride=2, padding=1)
        self.down = nn.ModuleList(
            nn.Sequential(conv(finer, coarser, 2, stride=2, padding=0), conv(coarser, coarser))
            for finer, coarser in pairwise(widths)
        )
        self.first = conv(widths[0], widths[0])
        self.up = nn.ModuleList(conv(coarser, finer, 1, relu=False) for finer, coarser in pairwise(widths))
        self.join = nn.ModuleList(conv(width, width) for width in widths[:-1])
        self.score = nn.Conv2d(widths[0], classes, 1)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        levels = [self.first(self.stem(inputs))]
        for block in self.down:
            levels.append(block(levels[-1]))
        maps = levels.pop()
        for up, join in zip(reversed(self.up), reversed(self.join), strict=True):
            maps = join(levels.pop() + enlarge(up(maps), 2))
        return enlarge(self.score(maps).contiguous(), 2)
