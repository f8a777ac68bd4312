"""The layer in which the networks spend most of their time."""

import torch
from torch.nn import functional


def linear(inputs: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
    """`functional.linear`. On a CPU it is a convolution, which on AMD's processors is twice as fast."""
    if not inputs.is_cpu:
        return functional.linear(inputs, weight, bias)
    pixels = inputs.reshape(1, -1, 1, inputs.shape[-1]).permute(0, 3, 1, 2)
    # Dilation does nothing to a kernel of one pixel, but without it PyTorch falls back on the slower product.
    outputs = functional.conv2d(pixels, weight[..., None, None], bias, dilation=2)
    return outputs.permute(0, 2, 3, 1).reshape(*inputs.shape[:-1], -1)
