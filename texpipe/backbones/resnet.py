"""ResNet-18 and ResNet-34 (He et al. 2016), from weights in the layout of timm and torchvision."""

import torch
from torch.nn import functional

from texpipe.backbones import RESNET
from texpipe.backbones.weights import Weights
from texpipe.core.errors import InputError

BLOCKS = {"resnet18": (2, 2, 2), "resnet34": (3, 4, 6)}  # In the first three stages; the fourth is not used.
_WIDTHS = (64, 128, 256)
_NORM_PARTS = ("weight", "bias", "running_mean", "running_var")


def _norm_of(layer: str) -> str:
    return layer.replace("conv", "bn").replace("downsample.0", "downsample.1")


class ResNet:
    """A frozen network. Its `weights` are those that it needs, checked."""

    def __init__(self, weights: Weights) -> None:
        if (kind := weights.config.get("architecture", weights.config.get("model_type"))) not in BLOCKS:
            raise InputError(f"{weights.name} is a {kind} model. Name a ResNet-18 or ResNet-34, such as {RESNET}.")
        self.blocks = BLOCKS[kind]
        kernels, width = {"conv1": (_WIDTHS[0], 3, 7, 7)}, _WIDTHS[0]
        for stage, (count, wider) in enumerate(zip(self.blocks, _WIDTHS, strict=True), 1):
            if wider != width:
                kernels[f"layer{stage}.0.downsample.0"] = (wider, width, 1, 1)
            for block in range(count):
                kernels[f"layer{stage}.{block}.conv1"] = (wider, width, 3, 3)
                kernels[f"layer{stage}.{block}.conv2"] = (wider, wider, 3, 3)
                width = wider
        self.weights = weights.select(
            {f"{layer}.weight": shape for layer, shape in kernels.items()}
            | {f"{_norm_of(layer)}.{part}": shape[:1] for layer, shape in kernels.items() for part in _NORM_PARTS}
        )
        self._folded: dict[tuple[str, str], tuple[torch.Tensor, torch.Tensor]] = {}

    def __reduce__(self) -> tuple[type, tuple[Weights]]:
        return ResNet, (self.weights,)

    def _layer(self, name: str, inputs: torch.Tensor, stride: int = 1) -> torch.Tensor:
        """A convolution with its batch norm folded in."""
        if (key := (name, str(inputs.device))) not in self._folded:
            tensors = self.weights.tensors(key[1])
            gain, bias, mean, variance = (tensors[f"{_norm_of(name)}.{part}"] for part in _NORM_PARTS)
            scale = gain / (variance + 1e-5).sqrt()
            kernel = tensors[f"{name}.weight"] * scale[:, None, None, None]
            self._folded[key] = kernel.contiguous(memory_format=torch.channels_last), bias - scale * mean
        kernel, bias = self._folded[key]
        return functional.conv2d(inputs, kernel, bias, stride, kernel.shape[-1] // 2)

    @torch.no_grad()
    def maps(self, inputs: torch.Tensor) -> list[torch.Tensor]:
        """The stages at 1/4, 1/8 and 1/16 of the size of standardised inputs (N, 1 or 3, H, W)."""
        state = inputs.expand(-1, 3, -1, -1).contiguous(memory_format=torch.channels_last)
        state, stages = functional.max_pool2d(self._layer("conv1", state, 2).relu_(), 3, 2, 1), []
        for stage, count in enumerate(self.blocks, 1):
            for block in range(count):
                name, stride = f"layer{stage}.{block}", 2 if stage > 1 and not block else 1
                change = self._layer(f"{name}.conv2", self._layer(f"{name}.conv1", state, stride).relu_())
                state = change.add_(state if stride == 1 else self._layer(f"{name}.downsample.0", state, 2)).relu_()
            stages.append(state)
        return stages
