"""What all networks share: the interface to the trainer, and common layers."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import nn
from torch.nn import functional

# Batch norm makes a layer blind to the scale of its weights, so starting small lets the paper's fixed
# rate turn them faster.
INITIAL_SCALE = 0.3

_seeding = threading.RLock()


@contextmanager
def seeded(seed: int, device: torch.device | None = None) -> Iterator[None]:
    """Lend torch's generators to layers that take no other, and put them back as they were."""
    cards = [device] if device is not None and device.type == "cuda" else []
    with _seeding, torch.random.fork_rng(devices=cards):
        torch.default_generator.manual_seed(seed)
        for card in cards:
            torch.cuda.default_generators[card.index].manual_seed(seed)
        yield


class Inputs(NamedTuple):
    """Channel counts of a network's input: the pixels come first, then the curvelet features."""

    pixels: int
    features: int


class Network(nn.Module):
    """Maps (B, C, H, W), with sides that are multiples of `stride`, to class scores (B, N, H, W)."""

    stride = 16
    draws_randomly = True  # From torch's generator, while training.

    def loss(self, inputs: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        return pixel_loss(self(inputs), labels)

    def as_batch(self, inputs: torch.Tensor) -> torch.Tensor:
        """One input (C, H, W) of any size, padded and laid out for the network."""
        height, width = inputs.shape[1:]
        if height % self.stride or width % self.stride:
            inputs = functional.pad(inputs, (0, -width % self.stride, 0, -height % self.stride), "replicate")
        return inputs[None].contiguous(memory_format=torch.channels_last)

    @torch.no_grad()
    def logits(self, inputs: torch.Tensor) -> torch.Tensor:
        """Class scores (N, H, W) for one input (C, H, W) of any size."""
        return self(self.as_batch(inputs))[0, :, : inputs.shape[1], : inputs.shape[2]]

    def arrays(self) -> dict[str, np.ndarray]:
        return {name: value.cpu().numpy() for name, value in self.state_dict().items()}

    def load_arrays(self, arrays: Mapping[str, np.ndarray]) -> None:
        self.load_state_dict({name: torch.tensor(value) for name, value in arrays.items()})

    @classmethod
    def restored(cls, arrays: Mapping[str, np.ndarray], device: str, *layout: Any, **options: Any) -> Self:
        """Ready to predict. The rest of the arguments are the constructor's."""
        with seeded(0):
            network = cls(*layout, **options)
        network.load_arrays(arrays)
        return network.to(device, memory_format=torch.channels_last).eval()  # type: ignore[call-overload]


def pixel_loss(logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """Mean cross-entropy over the pixels whose label is not -1."""
    # With classes first and contiguous, the softmax runs along whole rows; it is several times faster.
    return functional.cross_entropy(logits.contiguous(), labels, ignore_index=-1)


def normalised(layer: nn.Conv2d | nn.ConvTranspose2d, relu: bool = True) -> nn.Sequential:
    with torch.no_grad():
        layer.weight.mul_(INITIAL_SCALE)
    return nn.Sequential(layer, nn.BatchNorm2d(layer.out_channels), nn.ReLU(inplace=True) if relu else nn.Identity())


def conv(inputs: int, outputs: int, size: int = 3, relu: bool = True, **options: Any) -> nn.Sequential:
    """Convolution that keeps the size unless told otherwise, batch norm and ReLU."""
    options.setdefault("padding", size // 2 * options.get("dilation", 1))
    return normalised(nn.Conv2d(inputs, outputs, size, bias=False, **options), relu)


def convs(inputs: int, outputs: int, count: int) -> nn.Sequential:
    return nn.Sequential(*(conv(outputs if index else inputs, outputs) for index in range(count)))


class Score(nn.Conv2d):
    """The convolution to class scores. Its gain lets a narrow layer grow confident as fast as a 64-wide one."""

    def __init__(self, inputs: int, classes: int, size: int = 1) -> None:
        super().__init__(inputs, classes, size, padding=size // 2)
        self.gain = max(1, 64 / inputs)
        with torch.no_grad():
            self.weight.div_(self.gain)

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        return functional.conv2d(input, self.weight * self.gain, self.bias, padding=self.padding)


def enlarge(maps: torch.Tensor, factor: int) -> torch.Tensor:
    return functional.interpolate(maps, scale_factor=factor, mode="bilinear")


class Stem(nn.Module):
    """The first block: two convolutions, and beside them one more for features that accompany pixels.

    With both kinds of input this is the paper's two-stream layout (section 3.3), of 2 * width channels.
    """

    def __init__(self, inputs: Inputs, width: int, stride: int = 1) -> None:
        super().__init__()
        self.split = inputs.pixels or inputs.features
        self.main = nn.Sequential(conv(self.split, width, stride=stride), conv(width, width))
        self.side = conv(inputs.features, width, stride=stride) if all(inputs) else None
        self.channels = 2 * width if all(inputs) else width

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        if self.side is None:
            return self.main(inputs)
        return torch.cat([self.main(inputs[:, : self.split]), self.side(inputs[:, self.split :])], dim=1)
