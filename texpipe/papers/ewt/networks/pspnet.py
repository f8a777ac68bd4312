"""PSPNet (Zhao et al., 2017) on a dilated ResNet-50."""

import torch
from torch import nn
from torch.nn import functional

from texpipe.segmentation.networks.base import Inputs, Network, Score, Stem, conv, enlarge, pixel_loss

_BINS = (1, 2, 3, 6)


class _Bottleneck(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int, dilation: int) -> None:
        super().__init__()
        last = conv(width, 4 * width, 1, relu=False)
        nn.init.constant_(last.get_parameter("1.weight"), 0.1)  # Blocks start near the identity.
        self.body = nn.Sequential(conv(inputs, width, 1), conv(width, width, stride=stride, dilation=dilation), last)
        keeps_shape = inputs == 4 * width and stride == 1
        self.shortcut = nn.Identity() if keeps_shape else conv(inputs, 4 * width, 1, relu=False, stride=stride)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return functional.relu(self.body(inputs) + self.shortcut(inputs))


def _stage(inputs: int, width: int, blocks: int, stride: int = 1, dilation: int = 1) -> nn.Sequential:
    rest = (_Bottleneck(4 * width, width, 1, dilation) for _ in range(blocks - 1))
    return nn.Sequential(_Bottleneck(inputs, width, stride, dilation), *rest)


def _head(inputs: int, width: int, classes: int) -> nn.Sequential:
    return nn.Sequential(conv(inputs, width), nn.Dropout2d(0.1), Score(width, classes))


class PSPNet(Network):
    stride = 8

    def __init__(self, inputs: Inputs, classes: int, width: int) -> None:
        super().__init__()
        stem = Stem(inputs, width, stride=2)
        self.early = nn.Sequential(
            stem,
            conv(stem.channels, 2 * width),
            nn.MaxPool2d(3, 2, 1),
            _stage(2 * width, width, 3),
            _stage(4 * width, 2 * width, 4, stride=2),
            _stage(8 * width, 4 * width, 6, dilation=2),
        )
        self.late = _stage(16 * width, 8 * width, 3, dilation=4)
        self.pyramid = nn.ModuleList(
            nn.Sequential(nn.AdaptiveAvgPool2d(bins), conv(32 * width, 8 * width, 1)) for bins in _BINS
        )
        self.head = _head(64 * width, 8 * width, classes)
        self.auxiliary = _head(16 * width, 4 * width, classes)

    def _scores(self, early: torch.Tensor) -> torch.Tensor:
        maps = self.late(early)
        pooled = [functional.interpolate(level(maps), maps.shape[2:], mode="bilinear") for level in self.pyramid]
        return enlarge(self.head(torch.cat([maps, *pooled], dim=1)).contiguous(), self.stride)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return self._scores(self.early(inputs))

    def loss(self, inputs: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        early = self.early(inputs)
        auxiliary = enlarge(self.auxiliary(early).contiguous(), self.stride)
        return pixel_loss(self._scores(early), labels) + 0.4 * pixel_loss(auxiliary, labels)
