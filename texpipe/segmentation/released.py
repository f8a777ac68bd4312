"""Segmenters stored in formats 1 and 2: networks alone, which predict as they did."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from texpipe.backbones.dinov2 import WINDOW, Dinov2
from texpipe.backbones.weights import Weights
from texpipe.core.intensity import Profile
from texpipe.core.tiling import tiles
from texpipe.io.store import under_prefix
from texpipe.io.stored import State
from texpipe.segmentation.committee import MARGIN, Blend, Part
from texpipe.segmentation.mosaics import blurred
from texpipe.segmentation.networks.base import enlarge
from texpipe.segmentation.networks.compact import CompactUNet
from texpipe.segmentation.networks.energy import CELL, GAIN, EnergyUNet
from texpipe.segmentation.smoothing import LEAST_EVIDENCE, region_support

_TILE, _MIRRORED = 1344, 32
_BORDER_DISCOUNT = 4
_SHIFTS = {"energy_unet": ((32, 32), (16, 8), (8, 20), (28, 16)), "compact_unet": ((0, 0), (17, 7), (10, 26), (27, 13))}


class ReleasedNetworks:
    """Stands in for a `Committee`. In format 1, smoothing is a blur's sigma."""

    def __init__(self, arrays: Mapping[str, Any], settings: Mapping[str, Any], profile: Profile, device: str) -> None:
        self.arrays, self.settings, self.profile, self.device = dict(arrays), dict(settings), profile, device
        self.blend = Blend(np.ones(1), np.zeros(1), 1, settings["smoothing"], settings["parameters"]["min_region"] or 0)
        kind = CompactUNet if settings["network"] == "compact_unet" else EnergyUNet
        layout = (profile.channels, len(arrays["classes"]), settings["widths"])
        # Format 1 holds one network, directly under "weights".
        prefixes = [f"weights/{member}" for member in range(settings.get("networks", 0))] or ["weights"]
        self.networks: list[Any] = [kind.restored(under_prefix(each, arrays), device, *layout) for each in prefixes]

    def state(self) -> State:
        return self.arrays, self.settings

    @cached_property
    def _backbone(self) -> Dinov2:
        return Dinov2(Weights.load(self.settings["parameters"]["backbone"]))

    def _probe(self, inputs: torch.Tensor) -> torch.Tensor:
        """A linear classifier's log probabilities, on the tokens of two blocks."""
        weights, depth = inputs.new_tensor(self.arrays["probe"]), self._backbone.depth
        scores = inputs.new_empty((len(weights), *inputs.shape[1:]))
        for place, _, _ in tiles(inputs.shape[1:], WINDOW, remainder="even"):
            tokens = torch.cat(self._backbone.maps(part := inputs[None, :, *place], [(depth + 1) // 3, depth]), dim=1)
            coarse = functional.conv2d(tokens, weights[:, 1:, None, None], weights[:, 0])
            scores[:, *place] = functional.interpolate(coarse, part.shape[2:], mode="bilinear")[0]
        return scores.log_softmax(dim=0)

    @torch.no_grad()
    def _probabilities(self, inputs: torch.Tensor, smoothing: float) -> torch.Tensor:
        rows, columns = (np.pad(np.arange(size), (2 * _MIRRORED, _MIRRORED), "reflect") for size in inputs.shape[1:])
        mirrored, shifts = inputs[:, rows][:, :, columns], _SHIFTS[self.settings["network"]]
        height, width = (-(-size // CELL) for size in inputs.shape[1:])
        shares, borders = [], []
        for turn in range(max(len(shifts), len(self.networks))):
            network, (down, across) = self.networks[turn % len(self.networks)], shifts[turn % len(shifts)]
            view, top, left = mirrored[:, down:, across:], 2 * _MIRRORED - down, 2 * _MIRRORED - across
            if isinstance(network, CompactUNet):
                scores = network.logits(view)[:, top:, left:][:, : inputs.shape[1], : inputs.shape[2]]
            else:
                fine, coarse = network.scores(network.as_batch(view))
                scores = fine[0, :, top // 2 :, left // 2 :][:, : 2 * height, : 2 * width]
                borders.append(coarse[0, 0, top // CELL :, left // CELL :][:height, :width])
            shares.append(scores.softmax(dim=0))
        if not borders:
            return blurred(torch.stack(shares).mean(dim=0), smoothing)
        evidence = (torch.stack(shares).mean(dim=0) + 1e-9).log()
        if "probe" in self.arrays:
            edges = (0, -inputs.shape[2] % CELL, 0, -inputs.shape[1] % CELL)
            opinion = functional.avg_pool2d(functional.pad(self._probe(GAIN * inputs), edges, "replicate"), 2)
            evidence = (evidence + opinion).log_softmax(dim=0)
        if smoothing:
            evidence, chances = evidence.clamp(min=LEAST_EVIDENCE), torch.stack(borders).mean(dim=0).sigmoid()
            prices = smoothing * torch.exp(-_BORDER_DISCOUNT * chances)
            evidence = evidence / 2 + region_support(functional.avg_pool2d(evidence, 2), prices, 2)
        return enlarge(evidence.softmax(dim=0)[None], 2)[0]

    def parts(self, image: np.ndarray, mask: np.ndarray | None, smoothing: float, _: object = None) -> Iterator[Part]:
        for place, window, inner in tiles(image.shape, _TILE, MARGIN):
            values = (self.profile.conform(image[window]) - self.arrays["centre"]) / self.arrays["spread"]
            if mask is not None:
                values[~mask[window]] = 0
            inputs = torch.from_numpy(values).to(self.device).permute(2, 0, 1).clamp(-0.5, 0.5)
            yield Part(place, self._probabilities(inputs, smoothing)[:, *inner], np.zeros(0, bool))
