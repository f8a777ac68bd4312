"""U-Net (Ronneberger et al., 2015), padded and with batch norm."""

import torch
from torch import nn
from torch.nn import functional

from texpipe.segmentation.networks.base import Inputs, Network, Score, Stem, convs


class UNet(Network):
    def __init__(self, inputs: Inputs, classes: int, width: int) -> None:
        super().__init__()
        self.stem = Stem(inputs, width)
        widths = [width * 2**level for level in range(5)]
        skipped = [self.stem.channels, *widths[1:]]
        self.down = nn.ModuleList(convs(skipped[level], widths[level + 1], 2) for level in range(4))
        self.up = nn.ModuleList(nn.ConvTranspose2d(widths[level + 1], widths[level], 2, 2) for level in range(4))
        self.join = nn.ModuleList(convs(skipped[level] + widths[level], widths[level], 2) for level in range(4))
        self.score = Score(width, classes)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        levels = [self.stem(inputs)]
        for block in self.down:
            levels.append(block(functional.max_pool2d(levels[-1], 2)))
        maps = levels.pop()
        for up, join in zip(reversed(self.up), reversed(self.join), strict=True):
            maps = join(torch.cat([levels.pop(), up(maps)], dim=1))
        return self.score(maps)
