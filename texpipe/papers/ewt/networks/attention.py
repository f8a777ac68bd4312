"""Deep Visual Attention (Wang and Shen, 2018), with one map per class."""

from itertools import pairwise

import torch
from torch import nn
from torch.nn import functional

from texpipe.papers.ewt.networks.fcnt import vgg_blocks
from texpipe.segmentation.networks.base import Inputs, Network, Score, convs, normalised, pixel_loss


def _decoder(widths: list[int], classes: int) -> nn.Sequential:
    doublings = (normalised(nn.ConvTranspose2d(a, b, 4, 2, 1, bias=False)) for a, b in pairwise(widths))
    return nn.Sequential(*doublings, Score(widths[-1], classes, 3))


class DeepAttention(Network):
    """VGG-16 with separate decoders on blocks 3, 4 and 5. Each has its own loss, and so has their fusion."""

    def __init__(self, inputs: Inputs, classes: int, width: int) -> None:
        super().__init__()
        self.blocks = nn.ModuleList([*vgg_blocks(inputs, width), convs(8 * width, 8 * width, 3)])
        chains = ([4, 2, 1], [8, 4, 2, 1], [8, 8, 4, 2, 1])
        self.decoders = nn.ModuleList(_decoder([width * factor for factor in chain], classes) for chain in chains)
        self.fuse = nn.Conv2d(3 * classes, classes, 3, padding=1)
        with torch.no_grad():  # Start as the mean of the three.
            self.fuse.weight.zero_()[:, :, 1, 1] = torch.eye(classes).repeat(1, 3) / 3

    def _outputs(self, inputs: torch.Tensor) -> list[torch.Tensor]:
        levels: list[torch.Tensor] = []
        for block in self.blocks:
            levels.append(block(functional.max_pool2d(levels[-1], 2) if levels else inputs))
        sides = [decoder(level) for decoder, level in zip(self.decoders, levels[2:], strict=True)]
        return [*sides, self.fuse(torch.cat(sides, dim=1))]

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return self._outputs(inputs)[-1]

    def loss(self, inputs: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        return torch.stack([pixel_loss(output, labels) for output in self._outputs(inputs)]).mean()
