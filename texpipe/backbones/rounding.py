"""DINOv2 on whole numbers."""

from typing import Any

import torch

from texpipe.backbones.dinov2 import Dinov2
from texpipe.backbones.integers import IntegerLinear, Rounded, has_integer_products
from texpipe.backbones.weights import Weights


class RoundingDinov2(Dinov2):
    """Needs compact weights, and rounds its layers' inputs where that is faster. It takes one image at a time."""

    def __init__(self, weights: Weights) -> None:
        super().__init__(weights)
        self._layers: dict[str, IntegerLinear] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return RoundingDinov2, (self.weights,)

    def _dense(self, tokens: torch.Tensor, *layers: str) -> list[torch.Tensor]:
        if not has_integer_products(str(tokens.device)):
            return super()._dense(tokens, *layers)
        for name in set(layers) - self._layers.keys():
            self._layers[name] = IntegerLinear(
                *self.weights.whole(f"{name}.weight"), self.weights.stored[f"{name}.bias"]
            )
        rounded = Rounded.of(tokens.squeeze(0))
        return [self._layers[name](rounded)[None] for name in layers]
