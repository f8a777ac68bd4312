"""Small perceptrons that label each pixel from its features."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch.nn import functional

from texpipe.backbones.linear import linear
from texpipe.core.adam import Adam
from texpipe.segmentation.features import LOCAL_MAPS, Maps
from texpipe.segmentation.training import rate_factor

_DECAY, _BETAS = 0.1, (0.9, 0.99)
_BATCH = 384
_LEAST_SPREAD = 0.1
_PIXELS_AT_ONCE = 8192  # They stay in the processor's cache.


class Recipe(NamedTuple):
    """How a head is shaped and trained."""

    depths: Sequence[int]  # Of the maps that it reads.
    width: int
    steps: int
    rate: float
    noise: float = 0  # In standard deviations. It stands in for the variety that the pixels of a stroke lack.
    dropped: float = 0  # The chance that a pixel is shown without a map, so that none is leaned on alone.
    second_width: int = 16


class Head(NamedTuple):
    """Three layers, each a matrix (inputs, outputs) whose last row is the offsets. It reads the first features only."""

    first: torch.Tensor
    second: torch.Tensor
    last: torch.Tensor

    @torch.no_grad()
    def evidence(self, maps: Maps) -> torch.Tensor:
        """Log probabilities (N, H, W). The first layer is linear, so each map goes through it at its own size."""
        finest, coarse = maps[0][0].permute(1, 2, 0)[..., : len(self.first) - 1], self._coarse_sum(maps)
        scores = finest.new_empty((self.last.shape[1], *finest.shape[:2]))
        step = max(_PIXELS_AT_ONCE // finest.shape[1], 8)
        for top in range(0, len(finest) // 2, step):
            rows, above, hidden = slice(2 * top, 2 * (top + step)), min(top, 1), self.first[-1]
            if coarse is not None:
                band = _doubled(coarse[:, :, top - above : top + step + 1])[0].permute(1, 2, 0)
                hidden = band[2 * above :][: 2 * step].flatten(0, 1)
            hidden = torch.addmm(hidden, finest[rows].flatten(0, 1), self.first[: finest.shape[2]]).relu_()
            hidden = torch.addmm(self.second[-1], hidden, self.second[:-1]).relu_()
            part = torch.addmm(self.last[-1:].T, self.last[:-1].T, hidden.T)
            scores[:, rows] = part.log_softmax(dim=0).unflatten(1, (-1, finest.shape[1]))
        return scores

    def _coarse_sum(self, maps: Maps) -> torch.Tensor | None:
        """What all maps but the finest add to the first layer, at half size."""
        sums: dict[int, torch.Tensor] = {}
        start, offsets = maps[0].shape[1], self.first[-1]
        for each in maps[1:]:
            if start < len(self.first) - 1:
                part = linear(each.permute(0, 2, 3, 1), self.first[start : start + each.shape[1]].T, offsets)
                sums[part.shape[1]] = part.add_(sums[part.shape[1]]) if part.shape[1] in sums else part
                start, offsets = start + each.shape[1], torch.zeros_like(offsets)
        total = None
        for size in sorted(sums):
            part = sums[size].permute(0, 3, 1, 2)
            total = part if total is None else _doubled(total).add_(part)
        return total


def _doubled(maps: torch.Tensor) -> torch.Tensor:
    return functional.interpolate(maps, scale_factor=2, mode="bilinear")


class Table:
    """Features (N, D) of labelled pixels, standardised. `depths` are the channels of the maps that they came from.

    `classes` are (N,), or (heads, N) if each head has its own.
    """

    def __init__(self, values: torch.Tensor, classes: torch.Tensor, depths: Sequence[int]) -> None:
        self.classes, self.depths = classes, list(depths)
        some = values[:: len(values) // 2000 + 1]
        self.centre, deviations = some.mean(dim=0), list(some.std(dim=0, correction=0).split(self.depths))
        # A wide pretrained map weighs as much as a local one, and its rarely active channels are not blown up.
        deviations[LOCAL_MAPS:] = [
            (each + each.mean() / 2) * (len(each) / 16) ** 0.5 for each in deviations[LOCAL_MAPS:]
        ]
        # What hardly varies under the strokes may vary elsewhere.
        deviations[:LOCAL_MAPS] = [each.clamp(min=_LEAST_SPREAD) for each in deviations[:LOCAL_MAPS]]
        self.spread = torch.cat(deviations) + 1e-3
        self.values = values.sub_(self.centre).div_(self.spread)


class HeadGroup:
    """Several heads that train at once on the same batches, each on the rows that `is_shown` (heads, N) gives it."""

    def __init__(self, table: Table, recipe: Recipe, is_shown: torch.Tensor, classes: int, seed: int) -> None:
        self.table, self.recipe, self.is_shown = table, recipe, is_shown.float()
        self.random = torch.Generator().manual_seed(seed)
        self.inputs, width, second = sum(recipe.depths), recipe.width, recipe.second_width
        self.shapes = [(self.inputs + 1, width), (width + 1, second), (second + 1, classes)]
        starts = [(2 * torch.rand(shape, generator=self.random) - 1) / shape[0] ** 0.5 for shape in self.shapes]
        # All start alike, so that those that miss some labels stand in well for the one that has them all.
        self.layers = [each.to(table.values.device).repeat(len(is_shown), 1, 1) for each in starts]
        self.layers[0] = self.layers[0].transpose(0, 1).flatten(1)  # Side by side, for one large product.

    def _forward(self, values: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        first, second, last = self.layers
        one = torch.addmm(first[-1], values, first[:-1]).relu_().unflatten(1, (len(second), -1)).transpose(0, 1)
        two = torch.baddbmm(second[:, -1:], one, second[:, :-1]).relu_()
        return one, two, torch.baddbmm(last[:, -1:].mT, last[:, :-1].mT, two.mT)

    def _gradients(self, values: torch.Tensor, classes: torch.Tensor, weights: torch.Tensor) -> list[torch.Tensor]:
        """Of the cross-entropy. Written out, since at this size autograd's overhead would double the time."""
        one, two, scores = self._forward(values)
        errors = scores.softmax(dim=1).mT.sub(functional.one_hot(classes, scores.shape[1])).mul_(weights[..., None])
        back_two = (errors @ self.layers[2][:, :-1].mT).mul_(two.sign())
        back_one = (back_two @ self.layers[1][:, :-1].mT).mul_(one.sign()).transpose(0, 1).flatten(1)
        pairs = ((values, back_one), (one, back_two), (two, errors))
        return [torch.cat([inputs.mT @ back, back.sum(dim=-2, keepdim=True)], dim=-2) for inputs, back in pairs]

    def train(self, advance: Callable[[], None]) -> None:
        recipe, steps = self.recipe, self.recipe.steps
        device, values = self.table.values.device, self.table.values[:, : self.inputs]
        rows = torch.randint(len(values), (steps, _BATCH), generator=self.random).to(device)
        # A few random batches, shifted at each step, do as well as new ones.
        is_kept = torch.rand(2 * _BATCH, len(recipe.depths), generator=self.random) >= recipe.dropped
        kept = (is_kept / (1 - recipe.dropped)).repeat_interleave(torch.tensor(recipe.depths), dim=1).to(device)
        jitter = (torch.rand(kept.shape, generator=self.random).to(device) - 0.5) * 12**0.5 * recipe.noise
        jitter *= values[rows[0]].std(dim=0)
        optimiser = Adam(self.layers, _DECAY, _BETAS)
        for step, chosen in enumerate(rows, 1):
            advance()
            batch = values.index_select(0, chosen).add_(jitter[step * 37 % _BATCH :][:_BATCH])
            batch.mul_(kept[step * 101 % _BATCH :][:_BATCH])
            gradients = self._gradients(batch, self.table.classes[..., chosen], self.is_shown[:, chosen] / _BATCH)
            optimiser.step(gradients, recipe.rate * rate_factor((step - 1) / steps, "one_cycle"))

    def predictions(self, rows: np.ndarray) -> np.ndarray:
        """Each head's classes (heads, n) for some rows of the table."""
        return self._forward(self.table.values[rows, : self.inputs])[2].max(dim=1).indices.cpu().numpy()

    def heads(self) -> list[Head]:
        """They take features as they come, not standardised."""
        first = self.layers[0].clone()
        first[:-1] /= self.table.spread[: self.inputs, None]
        first[-1] -= self.table.centre[: self.inputs] @ first[:-1]
        firsts = first.unflatten(1, (len(self.is_shown), -1)).transpose(0, 1).contiguous()
        return [Head(*layers) for layers in zip(firsts, *self.layers[1:], strict=True)]
