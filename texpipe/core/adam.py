"""Adam on PyTorch's fused kernels. The classes of `torch.optim` would take a second to import its compiler."""

from collections.abc import Iterable, Sequence

import torch
from torch.optim.adam import adam
from torch.optim.adamw import adamw


class Adam:
    """With `is_decoupled` it is AdamW. `state` holds the means, the mean squares and the step counts."""

    def __init__(
        self,
        weights: Iterable[torch.Tensor],
        decay: float,
        betas: tuple[float, float] = (0.9, 0.999),
        is_decoupled: bool = True,
    ) -> None:
        self.weights, self.decay, self.betas = list(weights), decay, betas
        self._update = adamw if is_decoupled else adam
        self.state = [[torch.zeros_like(each) for each in self.weights] for _ in range(2)]
        self.state.append([each.new_zeros(()) for each in self.weights])

    @torch.no_grad()
    def step(self, gradients: Sequence[torch.Tensor], rate: float) -> None:
        means, squares, counts = self.state
        # The kernels walk through memory, and take no notice of strides.
        alike = [
            gradient if gradient.stride() == weight.stride() else torch.empty_like(weight).copy_(gradient)
            for gradient, weight in zip(gradients, self.weights, strict=True)
        ]
        self._update(
            self.weights,
            alike,
            means,
            squares,
            [],
            counts,
            fused=True,
            amsgrad=False,
            beta1=self.betas[0],
            beta2=self.betas[1],
            lr=rate,
            weight_decay=self.decay,
            eps=1e-8,
            maximize=False,
        )
