"""DINOv2 (Oquab et al. 2023), a vision transformer, from weights in the layout of Hugging Face's `Dinov2Model`."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch.nn import functional

from texpipe.backbones import DINOV2
from texpipe.backbones.linear import linear
from texpipe.backbones.weights import Weights
from texpipe.core.errors import InputError

WINDOW = 518  # The side that it was trained on. Attention's cost grows with the square of the area.
_PATCHES = "embeddings.patch_embeddings.projection"


def _shapes(weights: Weights) -> dict[str, tuple[int, ...]]:
    config = weights.config
    if (kind := config.get("model_type", config.get("architecture"))) != "dinov2":
        raise InputError(f"{weights.name} is a {kind} model. Name a DINOv2, such as {DINOV2}.")
    width, patch = config["hidden_size"], config["patch_size"]
    hidden = int(width * config["mlp_ratio"])
    layers: dict[str, tuple[int, ...]] = {
        f"attention.attention.{part}": (width, width) for part in ("query", "key", "value")
    }
    layers |= {"attention.output.dense": (width, width), "norm1": (width,), "norm2": (width,)}
    if config.get("use_swiglu_ffn"):
        hidden = (int(hidden * 2 / 3) + 7) // 8 * 8
        layers |= {"mlp.weights_in": (2 * hidden, width), "mlp.weights_out": (width, hidden)}
    else:
        layers |= {"mlp.fc1": (hidden, width), "mlp.fc2": (width, hidden)}
    blocks = [f"encoder.layer.{index}" for index in range(config["num_hidden_layers"])]
    layers = {f"{block}.{name}": shape for block in blocks for name, shape in layers.items()}
    layers |= {_PATCHES: (width, 3, patch, patch), "layernorm": (width,)}
    return (
        {f"{name}.weight": shape for name, shape in layers.items()}
        | {f"{name}.bias": shape[:1] for name, shape in layers.items()}
        | {f"{block}.layer_scale{index}.lambda1": (width,) for block in blocks for index in (1, 2)}
        | {"embeddings.cls_token": (1, 1, width)}
        | {"embeddings.position_embeddings": (1, 1 + (config["image_size"] // patch) ** 2, width)}
    )


class Dinov2:
    """A frozen network. Its `weights` are those that it needs, checked."""

    def __init__(self, weights: Weights) -> None:
        self.weights = weights.select(_shapes(weights))
        self.patch: int = weights.config["patch_size"]
        self.width: int = weights.config["hidden_size"]
        self.depth: int = weights.config["num_hidden_layers"]

    def shortened(self, depth: int) -> Dinov2:
        """With only its first blocks."""
        return Dinov2(replace(self.weights, config=self.weights.config | {"num_hidden_layers": depth}))

    def _dense(self, tokens: torch.Tensor, *layers: str) -> list[torch.Tensor]:
        """The outputs of linear layers that have the same input."""
        tensors = self.weights.tensors(str(tokens.device))
        return [linear(tokens, tensors[f"{name}.weight"], tensors[f"{name}.bias"]) for name in layers]

    def _embed(self, inputs: torch.Tensor) -> torch.Tensor:
        tensors = self.weights.tensors(str(inputs.device))
        patches = functional.conv2d(inputs, tensors[f"{_PATCHES}.weight"], tensors[f"{_PATCHES}.bias"], self.patch)
        positions = tensors["embeddings.position_embeddings"]
        grid = positions[:, 1:].unflatten(1, (self.weights.config["image_size"] // self.patch, -1)).permute(0, 3, 1, 2)
        patches += functional.interpolate(grid, patches.shape[2:], mode="bicubic")
        first = tensors["embeddings.cls_token"] + positions[:, :1]
        return torch.cat([first.expand(len(inputs), -1, -1), patches.flatten(2).mT], dim=1)

    def _block(self, index: int, state: torch.Tensor) -> torch.Tensor:
        config, tensors, block = self.weights.config, self.weights.tensors(str(state.device)), f"encoder.layer.{index}"

        def normal(name: str, values: torch.Tensor) -> torch.Tensor:
            weight, bias = tensors[f"{block}.{name}.weight"], tensors[f"{block}.{name}.bias"]
            return functional.layer_norm(values, values.shape[2:], weight, bias, config["layer_norm_eps"])

        def dense(name: str, values: torch.Tensor) -> torch.Tensor:
            return self._dense(values, f"{block}.{name}")[0]

        parts = (f"{block}.attention.attention.{part}" for part in ("query", "key", "value"))
        query, key, value = (
            each.unflatten(2, (config["num_attention_heads"], -1)).transpose(1, 2)
            for each in self._dense(normal("norm1", state), *parts)
        )
        attended = functional.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
        state = state.addcmul(dense("attention.output.dense", attended), tensors[f"{block}.layer_scale1.lambda1"])
        if config.get("use_swiglu_ffn"):
            gate, signal = dense("mlp.weights_in", normal("norm2", state)).chunk(2, dim=2)
            change = dense("mlp.weights_out", functional.silu(gate) * signal)
        else:
            change = dense("mlp.fc2", functional.gelu(dense("mlp.fc1", normal("norm2", state))))
        return state.addcmul(change, tensors[f"{block}.layer_scale2.lambda1"])

    @torch.no_grad()
    def states(self, inputs: torch.Tensor, blocks: Sequence[int]) -> list[torch.Tensor]:
        """The class token, then the patches' row by row, (N, 1 + h * w, D), after each of `blocks`, counted from 1.

        The inputs (N, 3, H, W) are standardised, and their sides are multiples of `patch`.
        """
        state, kept = self._embed(inputs), {}
        for index in range(max(blocks)):
            state = self._block(index, state)
            if index + 1 in blocks:
                kept[index + 1] = state
        return [kept[block] for block in blocks]

    def normalised(self, state: torch.Tensor) -> torch.Tensor:
        """The network's own output, from the last block's state."""
        tensors, epsilon = self.weights.tensors(str(state.device)), self.weights.config["layer_norm_eps"]
        return functional.layer_norm(
            state, [self.width], tensors["layernorm.weight"], tensors["layernorm.bias"], epsilon
        )

    def maps(self, inputs: torch.Tensor, blocks: Sequence[int], pitch: float | None = None) -> list[torch.Tensor]:
        """Patch tokens (N, D, h, w) of inputs (N, 1 or 3, H, W), resized so that tokens lie `pitch` pixels apart.

        By default they lie a patch apart, and the inputs are only brought to whole patches.
        """
        grid = [max(1, round(side / (pitch or self.patch))) for side in inputs.shape[2:]]
        size = [self.patch * each for each in grid]
        resized = functional.interpolate(inputs, size, mode="bilinear", antialias=pitch is not None)
        return [state[:, 1:].mT.unflatten(2, grid) for state in self.states(resized.expand(-1, 3, -1, -1), blocks)]
