"""The one trainer of all networks."""

import copy
import logging
import math
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from pathlib import Path
from statistics import fmean

import numpy as np
import torch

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
    """

    def __init__(self, network: Network, settings: Optimiser, steps: int, seed: int) -> None:
        self.network = network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.result: Network = copy.deepcopy(self.network).eval()
        self.settings, self.steps, self.seed = settings, steps, seed
        self.optimiser = {"adam": torch.optim.Adam, "adamw": torch.optim.AdamW}[settings.name](
            network.parameters(),
            settings.rate,
            settings.betas,
            weight_decay=settings.weight_decay,
            fused=True,
        )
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
        factor = rate_factor((step - 1) / self.steps, self.settings.schedule)
        self.optimiser.param_groups[0]["lr"] = self.settings.rate * factor
        if step <= _NORM_MEMORY:  # Batch norm's starting statistics would linger through a short training.
            for layer in self.network.modules():
                if isinstance(layer, torch.nn.BatchNorm2d):
                    layer.momentum = 1 / step
        with seeded(torch_seed, inputs.device) if self.network.draws_randomly else nullcontext():
            loss = self.network.loss(inputs.contiguous(memory_format=torch.channels_last), labels)
        self.optimiser.zero_grad()
        loss.backward()
        self.optimiser.step()
        self.losses.append(loss.item())

    def _save(self, path: Path, key: str) -> None:
        arrays = with_prefix("network", self.network.arrays()) | with_prefix("result", self.result.arrays())
        for index, state in self.optimiser.state_dict()["state"].items():
            arrays |= with_prefix(f"optimiser/{index}", {name: value.cpu() for name, value in state.items()})
        save_h5(path, "checkpoint", arrays | {"losses": self.losses, "curve": self.curve}, {"key": key})

    def _resume(self, path: Path, key: str) -> None:
        arrays, settings = load_h5(path, "checkpoint")
        if settings.get("key", "") != key:
            return
        self.network.load_arrays(under_prefix("network", arrays))
        self.result.load_arrays(under_prefix("result", arrays))
        saved = self.optimiser.state_dict()
        for index, parameter in enumerate(self.network.parameters()):
            saved["state"][index] = {
                # The fused optimiser needs its moments laid out as the parameter is.
                name: torch.tensor(value) if name == "step" else torch.empty_like(parameter).copy_(torch.tensor(value))
                for name, value in under_prefix(f"optimiser/{index}", arrays).items()
            }
        self.optimiser.load_state_dict(saved)
        self.losses, self.curve = arrays["losses"].tolist(), arrays["curve"].tolist()
        log.info("resuming after step %d", len(self.losses))
