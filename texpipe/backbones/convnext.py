"""The first three stages of ConvNeXt (Liu et al. 2022), from weights in the layout of the timm library."""

from collections.abc import Sequence

import torch
from torch.nn import functional

from texpipe.backbones import CONVNEXT
from texpipe.backbones.linear import linear
from texpipe.backbones.weights import Weights
from texpipe.core.errors import InputError

# The first stage's width, and the blocks of each stage.
_SIZES = {"convnext_tiny": (96, (3, 3, 9)), "convnext_small": (96, (3, 3, 27)), "convnext_base": (128, (3, 3, 27))}


def _shapes(first_width: int, depths: Sequence[int]) -> dict[str, tuple[int, ...]]:
    layers: dict[str, tuple[int, ...]] = {"stem.0": (first_width, 3, 4, 4), "stem.1": (first_width,)}
    gains: dict[str, tuple[int, ...]] = {}
    for stage, depth in enumerate(depths):
        width = first_width << stage
        if stage:
            layers[f"stages.{stage}.downsample.0"] = (width // 2,)
            layers[f"stages.{stage}.downsample.1"] = (width, width // 2, 2, 2)
        for block in (f"stages.{stage}.blocks.{index}" for index in range(depth)):
            layers |= {f"{block}.conv_dw": (width, 1, 7, 7), f"{block}.norm": (width,)}
            layers |= {f"{block}.mlp.fc1": (4 * width, width), f"{block}.mlp.fc2": (width, 4 * width)}
            gains[f"{block}.gamma"] = (width,)
    biases = {f"{name}.bias": shape[:1] for name, shape in layers.items()}
    return {f"{name}.weight": shape for name, shape in layers.items()} | biases | gains


class ConvNext:
    """A frozen network. Its `weights` are those that it needs, checked."""

    patch = 16  # Pixels to a cell of the third stage.

    def __init__(self, weights: Weights) -> None:
        if (kind := weights.config.get("architecture", weights.config.get("model_type"))) not in _SIZES:
            raise InputError(f"{weights.name} is a {kind} model. Name a ConvNeXt of timm's, such as {CONVNEXT}.")
        width, self.depths = _SIZES[kind]
        self.weights = weights.select(_shapes(width, self.depths))
        self.width = 4 * width  # Of the third stage.

    @torch.no_grad()
    def maps(self, inputs: torch.Tensor) -> list[torch.Tensor]:
        """Maps (N, D, H / 16, W / 16) after each block of the third stage, for standardised inputs (N, 3, H, W)."""
        tensors = self.weights.tensors(str(inputs.device))

        def layer(name: str) -> tuple[torch.Tensor, torch.Tensor]:
            return tensors[f"{name}.weight"], tensors[f"{name}.bias"]

        # The state is (N, H, W, C), the order in which every step is fastest.
        def convolve(state: torch.Tensor, name: str, stride: int, padding: int = 0, groups: int = 1) -> torch.Tensor:
            return functional.conv2d(state.permute(0, 3, 1, 2), *layer(name), stride, padding, 1, groups).permute(
                0, 2, 3, 1
            )

        def normalise(state: torch.Tensor, name: str) -> torch.Tensor:
            return functional.layer_norm(state, state.shape[3:], *layer(name), 1e-6)

        state = normalise(convolve(inputs.permute(0, 2, 3, 1).contiguous(), "stem.0", stride=4), "stem.1")
        for stage, depth in enumerate(self.depths):
            if stage:
                name = f"stages.{stage}.downsample"
                state = convolve(normalise(state, f"{name}.0"), f"{name}.1", stride=2)
            maps = []
            for block in (f"stages.{stage}.blocks.{index}" for index in range(depth)):
                mixed = normalise(
                    convolve(state, f"{block}.conv_dw", stride=1, padding=3, groups=state.shape[3]), f"{block}.norm"
                )
                hidden = functional.gelu(linear(mixed, *layer(f"{block}.mlp.fc1")))
                state = state.addcmul(linear(hidden, *layer(f"{block}.mlp.fc2")), tensors[f"{block}.gamma"])
                maps.append(state.permute(0, 3, 1, 2))
        return maps
