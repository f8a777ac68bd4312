"""The one trainer of all networks."""

import copy
import logging
import math
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from itertools import chain
from pathlib import Path
from statistics import fmean

import numpy as np
import torch

from texpipe.core.adam import Adam
from texpipe.io.store import load_h5, save_h5, under_prefix, with_prefix
from texpipe.segmentation.networks.base import Network, seeded
from texpipe.segmentation.settings import Optimiser

Examples = tuple[torch.Tensor, torch.Tensor]
DrawBatch = Callable[[np.random.Generator, int], Examples]  # From the step's generator and its number.

CURVE_FIELDS = ("step", "loss", "validation_accuracy")
CHECKPOINT_SECONDS = 20
_CURVE_POINTS = 10
_NORM_MEMORY = 10

log = logging.getLogger(__name__)


def rate_factor(progress: float, schedule: str) -> float:
    if schedule == "constant":
        return 1
    return min(0.05 + progress / 0.1, (1 + math.cos(math.pi * progress)) / 2)


def _accuracy(network: Network, validation: Sequence[Examples]) -> float:
    right = [(network.logits(inputs).argmax(dim=0) == labels)[labels >= 0] for inputs, labels in validation]
    return float(torch.cat(right).float().mean()) if right else math.nan


class Trainer:
    """Trains `network` on batches that depend on the seed and the step alone, so that a resumed run is identical.

    `result` is the running average of the weights, and `curve` has rows of `CURVE_FIELDS`.
    `in_bfloat16` is for the convolutions; the weights stay in float32.
    """

    def __init__(self, network: Network, settings: Optimiser, steps: int, seed: int, in_bfloat16: bool = False) -> None:
        self.network = network.to(memory_format=torch.channels_last)
        self.result: Network = copy.deepcopy(self.network).eval()
        self.settings, self.steps, self.seed = settings, steps, seed
        self.optimiser = Adam(network.parameters(), settings.weight_decay, settings.betas, settings.name == "adamw")
        self.in_bfloat16 = in_bfloat16
        self.losses: list[float] = []
        self.curve: list[list[float]] = []

    def run(
        self,
        draw_batch: DrawBatch,
        validation: Sequence[Examples] = (),
        checkpoint: Path | None = None,
        key: str = "",
    ) -> Network:
        """Train on inputs (B, C, H, W) and labels (B, H, W), -1 where unlabelled.

        It resumes from `checkpoint` if that was written under the same `key`.
        """
        if checkpoint and checkpoint.exists():
            self._resume(checkpoint, key)
        saved_at = time.monotonic()
        interval = math.ceil(self.steps / _CURVE_POINTS)
        averaged, current = (
            [value for value in network.state_dict().values() if value.is_floating_point()]
            for network in (self.result, self.network)
        )
        self.network.train()
        for step in range(len(self.losses) + 1, self.steps + 1):
            self._step(step, draw_batch)
            torch._foreach_lerp_(averaged, current, 1 / max(1, self.settings.averaging * step))
            if step % interval == 0 or step == self.steps:
                self.curve.append([step, fmean(self.losses[-interval:]), _accuracy(self.result, validation)])
                log.info("step %d: loss %.4f, validation accuracy %.4f", *self.curve[-1])
            if checkpoint and time.monotonic() - saved_at > CHECKPOINT_SECONDS:
                self._save(checkpoint, key)
                saved_at = time.monotonic()
        if checkpoint:  # The caller may have more networks to train before it stores this one.
            self._save(checkpoint, key)
        return self.result

    def _step(self, step: int, draw_batch: DrawBatch) -> None:
        random = np.random.default_rng([self.seed, step])
        torch_seed = int(random.integers(1 << 62))
        inputs, labels = draw_batch(random, step)
        if step <= _NORM_MEMORY:  # Batch norm's starting statistics would linger through a short training.
            for layer in self.network.modules():
                if isinstance(layer, torch.nn.BatchNorm2d):
                    layer.momentum = 1 / step
        with (
            seeded(torch_seed, inputs.device) if self.network.draws_randomly else nullcontext(),
            torch.autocast("cuda" if inputs.is_cuda else "cpu", torch.bfloat16, self.in_bfloat16),
        ):
            loss = self.network.loss(inputs.contiguous(memory_format=torch.channels_last), labels)
        rate = self.settings.rate * rate_factor((step - 1) / self.steps, self.settings.schedule)
        self.optimiser.step(torch.autograd.grad(loss, self.optimiser.weights), rate)
        self.losses.append(loss.item())

    def _optimiser_state(self) -> dict[str, torch.Tensor]:
        return {f"adam/{index}": value for index, value in enumerate(chain(*self.optimiser.state))}

    def _save(self, path: Path, key: str) -> None:
        arrays = with_prefix("network", self.network.arrays()) | with_prefix("result", self.result.arrays())
        arrays |= {name: value.cpu().numpy() for name, value in self._optimiser_state().items()}
        save_h5(path, "checkpoint", arrays | {"losses": self.losses, "curve": self.curve}, {"key": key})

    def _resume(self, path: Path, key: str) -> None:
        arrays, settings = load_h5(path, "checkpoint")
        if settings.get("key", "") != key:
            return
        self.network.load_arrays(under_prefix("network", arrays))
        self.result.load_arrays(under_prefix("result", arrays))
        for name, value in self._optimiser_state().items():
            value.copy_(torch.tensor(arrays[name]))
        self.losses, self.curve = arrays["losses"].tolist(), arrays["curve"].tolist()
        log.info("resuming after step %d", len(self.losses))
