"""Training mosaics cut from people's examples."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch.nn import functional

from texpipe.segmentation.examples import MASKED, UNLABELLED, Example
from texpipe.segmentation.layouts import curved_mask
from texpipe.segmentation.mosaics import blurred
from texpipe.segmentation.training import Examples

_SIDE, _BATCH, _MAX_REGIONS = 96, 10, 4
_PATCH_SIDE, _PATCHES, _MASKS, _STEPS_PER_POOL = 128, 192, 64, 100
_ANCHORS_PER_IMAGE = 20_000


class Variation(NamedTuple):
    """Bounds of the random changes to a patch. Zoom and contrast are logarithms, and blur is a sigma in pixels."""

    zoom: float
    shear: float
    angle: float
    freely_turned: float  # The share of patches at any angle.
    blur: float
    sharpening: float
    contrast: float
    brightness: float
    tint: float


# Each change erases some clue to the class, and guards against some way in which new images differ. The examples
# can't tell which matters, so the networks of one model take turns through these, and vote.
VARIATIONS = (
    Variation(0.25, 0.1, 0.15, 0.1, 1.2, 1.0, 0.25, 0.04, 0),
    Variation(0.45, 0.15, 0.15, 0.1, 1.8, 1.8, 0.4, 0.07, 0.03),
    Variation(0.12, 0.04, 0.06, 0.1, 0.8, 0.6, 0.25, 0.04, 0),
    Variation(0.25, 0.1, 0.15, 1.0, 1.2, 1.0, 0.25, 0.04, 0.01),
)


def _anchors(examples: Sequence[Example], random: np.random.Generator) -> list[np.ndarray]:
    """For each class, a sample of its labelled pixels, as rows of (example, row, column)."""
    found: dict[int, list[np.ndarray]] = {}
    for number, (_, labels) in enumerate(examples):
        for index in np.unique(labels[labels >= 0]).tolist():
            positions = random.choice(np.flatnonzero(labels == index), _ANCHORS_PER_IMAGE // len(examples) + 100)
            found.setdefault(index, []).append(
                np.stack([np.full(len(positions), number), *divmod(positions, labels.shape[1])], axis=1)
            )
    return [np.concatenate(found[index]) for index in sorted(found)]


def _random_warp(bounds: Variation, random: np.random.Generator) -> np.ndarray:
    angle = random.uniform(-1, 1) * (math.pi if random.random() < bounds.freely_turned else bounds.angle)
    turn = np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])
    return (
        turn
        @ (np.eye(2) + random.uniform(-bounds.shear, bounds.shear, (2, 2)))
        * math.exp(random.uniform(-bounds.zoom, bounds.zoom))
    )


def _refocused(pixels: torch.Tensor, bounds: Variation, random: np.random.Generator) -> torch.Tensor:
    if (amount := random.uniform(-1, 1)) > 0:
        return blurred(pixels, bounds.blur * amount)
    return pixels.lerp(blurred(pixels, random.uniform(0.7, 2)), bounds.sharpening * amount)


class ExampleMosaics:
    """Each region of a mosaic shows the surroundings of a labelled pixel, with classes drawn evenly.

    The label map travels with the pixels, so unlabelled ones serve only as context. Warping is slow,
    so a pool of warped patches serves many steps. `prepare` turns pixels (h, w, C) and their mask into (C, h, w).
    """

    def __init__(
        self, examples: Sequence[Example], prepare: Callable[[np.ndarray, np.ndarray], torch.Tensor], seed: int
    ) -> None:
        self.examples, self.prepare, self.seed = examples, prepare, seed
        self.anchors = _anchors(examples, np.random.default_rng(seed))
        self.per_class = -(-_PATCHES // len(self.anchors))
        self.pool = (-1, -1)

    def surroundings(self, side: int, total: int) -> Iterator[tuple[torch.Tensor, np.ndarray]]:
        """About `total` windows around labelled pixels, at least one a class: their inputs and their labels."""
        seen = set()
        for anchors in self.anchors:
            for number, *anchor in anchors[:: len(anchors) // -(-total // len(self.anchors)) + 1]:
                image, labels = self.examples[number]
                top, left = np.clip(np.subtract(anchor, side // 2), 0, np.maximum(np.subtract(labels.shape, side), 0))
                if (number, top, left) not in seen:
                    seen.add((number, top, left))
                    window = (slice(top, top + side), slice(left, left + side))
                    yield self.prepare(image[window], labels[window] != MASKED), labels[window]

    def _patch(self, anchors: np.ndarray, bounds: Variation, random: np.random.Generator) -> Examples:
        number, *anchor = anchors[random.integers(len(anchors))]
        image, labels = self.examples[number]
        warp, last = _random_warp(bounds, random), np.subtract(labels.shape, 1)
        reach = np.abs(warp).sum(axis=1) * _PATCH_SIDE / 2
        # Mostly inside the image, without losing sight of an anchor at its edge.
        inset = np.minimum(0.6 * reach, last / 2)
        centre = np.clip(anchor, inset, last - inset)
        low, high = np.maximum(centre - reach - 2, 0).astype(int), np.minimum(centre + reach + 2, last).astype(int)
        window = (slice(low[0], high[0] + 1), slice(low[1], high[1] + 1))
        pixels = self.prepare(image[window], labels[window] != MASKED)
        scale = 2 / np.maximum(high - low, 1)[:, None]
        down, across, start = pixels.new_tensor((np.column_stack([warp, centre - low]) * scale)[::-1].T.copy())
        axis = torch.arange(_PATCH_SIDE, device=pixels.device)[:, None] - (_PATCH_SIDE - 1) / 2
        grid = ((axis * down + start - 1)[:, None] + axis * across)[None]
        known = pixels.new_tensor(np.maximum(labels[window], UNLABELLED))
        return (
            _refocused(functional.grid_sample(pixels[None], grid, "bicubic", "reflection", True)[0], bounds, random),
            functional.grid_sample(known[None, None], grid, "nearest", "reflection", True)[0, 0].short(),
        )

    def _refill(self, pool: tuple[int, int], bounds: Variation) -> None:
        random = np.random.default_rng([self.seed, *pool, 1])
        patches = [self._patch(anchors, bounds, random) for anchors in self.anchors for _ in range(self.per_class)]
        self.pixels, self.labels = map(torch.stack, zip(*patches, strict=True))
        self.means = self.pixels.mean(dim=(2, 3), keepdim=True)
        self.pixels -= self.means
        masks = [curved_mask(_PATCH_SIDE, int(random.integers(2, _MAX_REGIONS + 1)), random) for _ in range(_MASKS)]
        self.masks, self.pool = torch.from_numpy(np.stack(masks)).to(self.pixels.device), pool

    def batch(self, member: int, random: np.random.Generator, step: int) -> Examples:
        """For network number `member`, inputs (B, C, S, S) and labels (B, 2, S, S): class or -1, and region."""
        bounds = VARIATIONS[member % len(VARIATIONS)]
        if (pool := (member, (step - 1) // _STEPS_PER_POOL)) != self.pool:
            self._refill(pool, bounds)
        count, classes = _BATCH * _MAX_REGIONS, len(self.anchors)
        order = np.concatenate([random.permutation(classes) for _ in range(-(-count // classes))])[:count]
        chosen = torch.from_numpy(order * self.per_class + random.integers(self.per_class, size=count))
        crop = [slice(start, start + _SIDE) for start in random.integers(_PATCH_SIDE - _SIDE + 1, size=4)]
        regions = self.masks[:, crop[0], crop[1]][random.integers(_MASKS, size=_BATCH), None].long()
        contrast, brightness = self.pixels.new_tensor(random.uniform(-1, 1, (2, count, 1, 1, 1)))
        tint = self.pixels.new_tensor(random.uniform(-1, 1, (count, *self.means.shape[1:])))
        means = self.means[chosen] + bounds.brightness * brightness + bounds.tint * (tint - tint.mean(1, keepdim=True))
        pixels = self.pixels[..., crop[2], crop[3]][chosen].mul_((bounds.contrast * contrast).exp()).add_(means)
        inputs = pixels.unflatten(0, (_BATCH, -1)).gather(1, regions[:, None].expand(-1, 1, *pixels.shape[1:]))[:, 0]
        labels = self.labels[:, crop[2], crop[3]][chosen].unflatten(0, (_BATCH, -1)).gather(1, regions)
        return inputs, torch.cat([labels, regions], dim=1)
