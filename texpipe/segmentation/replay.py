"""Replaying a GPU's kernels as one CUDA graph. Launching them one by one takes longer than a small network runs."""

from collections.abc import Callable, Sequence

import torch

_WARM_UP = 3  # Libraries choose their kernels and set up their memory in the first calls, which cannot be recorded.


class Replayed:
    """`function` of tensors whose shapes never change. Its results are overwritten by the next call.

    It must not read values back from the GPU, and no two threads may be in such calls at once.
    """

    def __init__(self, function: Callable[..., Sequence[torch.Tensor]]) -> None:
        self.function, self.calls = function, 0

    def __call__(self, *tensors: torch.Tensor) -> Sequence[torch.Tensor]:
        self.calls += 1
        if self.calls <= _WARM_UP or not tensors[0].is_cuda:
            return self.function(*tensors)
        with torch.cuda.device(tensors[0].device):
            if self.calls == _WARM_UP + 1:
                self.inputs, self.graph = [each.clone() for each in tensors], torch.cuda.CUDAGraph()
                with torch.cuda.graph(self.graph, stream=torch.cuda.Stream(), capture_error_mode="thread_local"):
                    self.outputs = self.function(*self.inputs)
            for kept, new in zip(self.inputs, tensors, strict=True):
                kept.copy_(new)
            self.graph.replay()
        return self.outputs
