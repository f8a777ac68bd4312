"""The segmenter's network: a small U-Net over the log energies of learned filters."""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import nn
from torch.nn import functional

from texpipe.segmentation.networks.base import Network, conv, enlarge

CELL = 4  # The side in pixels of the finest level's cells.
WIDTHS = (24, 32, 48, 64)
_SHARP_WIDTH = 16
_FILTERS, _FILTER_SIDE = 24, 6
GAIN = 8  # One unit of the inputs is this many standard deviations of the training pixels.
_FLOOR = 0.02
_BORDER_PRIOR = -2


def _gabor_filters(count: int, channels: int) -> torch.Tensor:
    """Even and odd waves (count, C, 6, 6) at two frequencies, turned by the golden angle, in random colours."""
    axis = torch.arange(_FILTER_SIDE) - (_FILTER_SIDE - 1) / 2
    index = torch.arange(count).view(-1, 1, 1, 1)
    angle, is_fine = index // 2 * 0.618 % 1 * math.pi, index // 2 % 2 == 1
    frequency, width = torch.where(is_fine, 2.2, 1.2), torch.where(is_fine, 1.1, 1.5)
    phase = frequency * (axis * angle.cos() + axis[:, None] * angle.sin()) + index % 2 * math.pi / 2
    waves = phase.cos() * torch.exp(-(axis**2 + axis[:, None] ** 2) / (2 * width**2))
    waves = waves - waves.mean(dim=(2, 3), keepdim=True)
    colours = 0.3 + 0.5 * torch.randn(count, channels, 1, 1) if channels > 1 else 1
    return 0.58 * colours * waves / waves.norm(dim=(2, 3), keepdim=True)


class EnergyUNet(Network):
    """`widths` are the channels at 1/4, 1/8, ... of the image's size. No layer looks at the image as a whole.

    Each level filters the image at its own scale, and takes the logarithm of the rectified, pooled responses.
    That turns contrast into an offset and textures into near-Gaussian clusters, which plain layers are slow to learn.
    A sharp network has one more level, and scores every pixel rather than every 2 x 2.
    """

    draws_randomly = False

    def __init__(self, channels: int, classes: int, widths: Sequence[int] = WIDTHS, is_sharp: bool = False) -> None:
        super().__init__()
        self.stride = CELL * 2 ** (len(widths) - 1)
        self.colours: torch.Tensor
        self.register_buffer("colours", torch.eye(channels))  # A fixed, symmetric mix of the channels.
        self.filters = nn.ParameterList(nn.Parameter(_gabor_filters(_FILTERS, channels)) for _ in widths)
        self.read = nn.ModuleList(
            nn.Sequential(nn.BatchNorm2d(_FILTERS * level, affine=False), conv(_FILTERS * level, width, 1, relu=False))
            for level, width in enumerate(widths, 1)
        )
        self.down = nn.ModuleList(
            [conv(channels, widths[0], 6, stride=CELL, padding=1)]
            + [conv(finer, coarser, 2, stride=2, padding=0) for finer, coarser in pairwise(widths)]
        )
        self.mix = nn.ModuleList(conv(width, width) for width in widths)
        self.up = nn.ModuleList(conv(coarser, finer, 1, relu=False) for finer, coarser in pairwise(widths))
        self.join = nn.ModuleList(conv(width, width) for width in widths[:-1])
        self.score = nn.Conv2d(widths[0], classes, 1)
        self.detail = nn.Conv2d(_SHARP_WIDTH if is_sharp else widths[0], 4 * classes, 1, bias=False)
        self.border = nn.Conv2d(widths[0], 1, 1)
        self.is_sharp = is_sharp
        if is_sharp:
            self.sharp_down = conv(channels, _SHARP_WIDTH, 6, stride=2, padding=2)
            self.sharp_up = conv(widths[0], _SHARP_WIDTH, 1, relu=False)
            self.sharp_join = conv(_SHARP_WIDTH, _SHARP_WIDTH)
        nn.init.zeros_(self.detail.weight)
        nn.init.constant_(self.border.bias, _BORDER_PRIOR)  # type: ignore[arg-type]

    def _energies(self, image: torch.Tensor, level: int) -> torch.Tensor:
        filters = self.filters[level]
        filters = GAIN * (filters - filters.mean(dim=(2, 3), keepdim=True))
        # The same as a stride of 2, but in a layout that is fast even for one channel.
        blocks = functional.pixel_unshuffle(image, 2).contiguous(memory_format=torch.channels_last)
        responses = functional.conv2d(blocks, functional.pixel_unshuffle(filters, 2), padding=1)
        return functional.avg_pool2d(responses.relu_(), 2)

    def scores(self, inputs: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Class scores (B, N, H, W), or half that size, and the log odds (B, 1, h, w) that a border crosses a cell."""
        if len(self.colours) > 1:
            inputs = (inputs.movedim(1, -1) @ self.colours).movedim(-1, 1)
        image, energies = inputs, self._energies(inputs, 0)
        levels: list[torch.Tensor] = []
        for level, (read, down, mix) in enumerate(zip(self.read, self.down, self.mix, strict=True)):
            if level:
                image = functional.avg_pool2d(image, 2)
                energies = torch.cat([self._energies(image, level), functional.avg_pool2d(energies, 2)], dim=1)
            levels.append(mix(down(levels[-1] if level else inputs) + read((energies + _FLOOR).log())))
        maps = levels.pop()
        for up, join in zip(reversed(self.up), reversed(self.join), strict=True):
            maps = join(levels.pop() + enlarge(up(maps), 2))
        finest = self.sharp_join(self.sharp_down(inputs) + enlarge(self.sharp_up(maps), 2)) if self.is_sharp else maps
        detail = functional.pixel_shuffle(self.detail(finest).contiguous(), 2)
        return enlarge(self.score(maps).contiguous(), CELL if self.is_sharp else 2) + detail, self.border(maps)

    def loss(self, inputs: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        """`labels` (B, 2, H, W) holds each pixel's class, or -1, and its region of the mosaic."""
        scores, borders = self.scores(inputs)
        classes = labels[:, :1]
        if not self.is_sharp:  # Each score stands for 2 x 2 pixels, and answers for those on one diagonal.
            classes = torch.cat([classes[..., ::2, ::2], classes[..., 1::2, 1::2]], dim=1)
        logs, is_known, classes = scores.log_softmax(dim=1), classes >= 0, classes.clamp(min=0)
        right = logs.gather(1, classes)
        loss = -(right * is_known).sum() / is_known.sum().clamp(min=1)
        if self.is_sharp:  # Dice's coefficient gives rare classes their due.
            zeros = logs.new_zeros(logs.shape[1])
            hits = zeros.scatter_add(0, classes.flatten(), (right.exp() * is_known).flatten())
            true = zeros.scatter_add(0, classes.flatten(), is_known.flatten().float())
            found = (logs.exp() * is_known).sum(dim=(0, 2, 3))
            loss = loss + 1 - ((2 * hits + 1) / (found + true + 1)).mean()
        return loss + functional.binary_cross_entropy_with_logits(borders[:, 0], _borders(labels).float())


def _borders(labels: torch.Tensor) -> torch.Tensor:
    """Per cell, whether two regions or two classes meet in it or at its edge."""
    padded = functional.pad(labels.float(), (1, 1, 1, 1), "replicate")
    corners = [padded[..., top::CELL, left::CELL] for top in (0, CELL + 1) for left in (0, CELL + 1)]
    height, width = corners[-1].shape[2:]
    low, high = torch.stack([corner[..., :height, :width] for corner in corners]).aminmax(dim=0)
    return ((low >= 0) & (low < high)).any(dim=1)
