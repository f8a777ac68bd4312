"""The networks' training batches, cut from people's examples."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from texpipe.segmentation.examples import UNLABELLED, Example
from texpipe.segmentation.folds import Split
from texpipe.segmentation.layouts import curved_mask
from texpipe.segmentation.levels import Levels
from texpipe.segmentation.mosaics import Piece, refocused, render_mosaic, turn
from texpipe.segmentation.networks.energy import GAIN
from texpipe.segmentation.training import Examples

_SIDE, _PATCH_SIDE, _MASKS = 96, 128, 64
_ANCHORS = 20_000  # A class.
_ONE_REGION = np.zeros((_PATCH_SIDE, _PATCH_SIDE), np.uint8)


class Variation(NamedTuple):
    """How a network's batches are made, with bounds of the random changes to each patch."""

    zoom: float = 0.25  # A logarithm.
    shear: float = 0.1
    angle: float = 0.15
    freely_turned: float = 0.1  # The share of patches at any angle.
    mirrored: float = 0  # The share of patches.
    unwarped: float = 0  # The share of patches that keep their very pixels, turned by right angles at most.
    blur: float = 1.2  # A sigma in pixels.
    sharpening: float = 1.0
    contrast: float = 0.25  # A logarithm.
    brightness: float = 0.32  # In standard deviations.
    cast: float = 0.08  # Each channel's gain against the others.
    regions: int = 4  # Of a mosaic, at most.
    evenness: float = 1  # Classes are drawn evenly (1), or by their labelled pixels (0).
    batch: int = 10
    patches: int = 192  # In the pool.
    steps_per_pool: int = 100

    def upright(self) -> Variation:
        return self._replace(freely_turned=0, mirrored=0)

    def in_steady_light(self) -> Variation:
        return self._replace(
            contrast=self.contrast / 5,
            brightness=self.brightness / 5,
            cast=0,
            blur=self.blur / 2,
            sharpening=self.sharpening / 2,
        )


# Each change erases some clue to the class, and guards against some way in which new images differ. Whole textures
# can't tell which matters, so the networks of one model take turns through these, and vote.
PATCHWORKS = (
    Variation(),
    Variation(zoom=0.45, shear=0.15, blur=1.8, sharpening=1.8, contrast=0.4, brightness=0.56),
    Variation(zoom=0.12, shear=0.04, angle=0.06, blur=0.8, sharpening=0.6, cast=0.03),
    Variation(freely_turned=1),
)
# In a scene, what lies beside a thing tells what it is, so nothing is pasted.
SCENE = Variation(
    zoom=0.2,
    shear=0.05,
    freely_turned=1,
    mirrored=0.5,
    unwarped=0.4,
    blur=0.8,
    sharpening=0.9,
    contrast=0.3,
    brightness=0.4,
    regions=1,
    evenness=0.5,
    batch=8,
    patches=96,
    steps_per_pool=36,
)


def _random_warp(bounds: Variation, random: np.random.Generator) -> np.ndarray:
    angle = random.uniform(-1, 1) * (math.pi if random.random() < bounds.freely_turned else bounds.angle)
    mirror = np.diag([-1 if random.random() < bounds.mirrored else 1, 1])
    if random.random() < bounds.unwarped:
        return turn(round(angle / (math.pi / 2)) * math.pi / 2) @ mirror
    shear = np.eye(2) + random.uniform(-bounds.shear, bounds.shear, (2, 2))
    return turn(angle) @ shear @ mirror * math.exp(random.uniform(-bounds.zoom, bounds.zoom))


class Batches:
    """Batches that show no label of `fold`. Each region shows the surroundings of a labelled pixel.

    The label map travels with the pixels, so unlabelled ones serve only as context. Warping is slow, so a pool of
    warped patches serves many steps, in ever new combinations.
    """

    def __init__(
        self,
        examples: Sequence[Example],
        split: Split,
        fold: int,
        levels: Levels,
        bounds: Variation,
        device: str,
        seed: int,
    ) -> None:
        self.examples, self.split, self.fold, self.levels = examples, split, fold, levels
        self.bounds, self.device, self.seed, self.pool = bounds, device, seed, -1
        random, classes = np.random.default_rng(seed), len(split.is_held)
        anchors: list[list[np.ndarray]] = [[] for _ in range(classes)]
        counts = np.zeros(classes)
        for number, example in enumerate(examples):
            labels = self._labels(number, np.s_[:, :])
            for index in np.flatnonzero(np.bincount(labels[labels >= 0])):
                positions = np.flatnonzero(labels == index)
                counts[index] += len(positions)
                rows, columns = divmod(
                    random.choice(positions, _ANCHORS // len(examples) + 100), example.image.shape[1]
                )
                anchors[index].append(np.column_stack([np.full(len(rows), number), rows, columns]))
        self.anchors = [np.concatenate(each) for each in anchors]
        shares = counts ** (1 - bounds.evenness)
        self.per_class = np.ceil(bounds.patches * shares / shares.sum()).astype(int)

    def _labels(self, number: int, window: tuple[slice, slice]) -> np.ndarray:
        labels = self.examples[number].labels[window]
        return np.where((labels < 0) | (self.split.of(number, labels, window) == self.fold), UNLABELLED, labels)

    def _patch(self, anchors: np.ndarray, random: np.random.Generator) -> Examples:
        number, *anchor = anchors[random.integers(len(anchors))]
        example, warp = self.examples[number], _random_warp(self.bounds, random)
        last, reach = np.subtract(example.labels.shape, 1), np.abs(warp[::-1]).sum(axis=1) * _PATCH_SIDE / 2
        # Mostly inside the image, without losing sight of an anchor at its edge.
        inset = np.minimum(0.6 * reach, last / 2)
        centre = np.clip(anchor, inset, last - inset)
        low, high = np.maximum(centre - reach - 2, 0).astype(int), np.minimum(centre + reach + 2, last).astype(int)
        window = (slice(low[0], high[0] + 1), slice(low[1], high[1] + 1))
        image = self.levels.standardise(example.image[window], example.kept(window), "cpu")  # Too small for a GPU.
        piece = Piece(image, image.new_tensor(self._labels(number, window)), warp)
        pixels, labels = render_mosaic([piece], _ONE_REGION)
        return refocused(pixels, self.bounds.blur, self.bounds.sharpening, random), labels.short()

    def _refill(self, pool: int) -> None:
        random = np.random.default_rng([self.seed, pool, 1])
        patches = [
            self._patch(anchors, random)
            for anchors, count in zip(self.anchors, self.per_class, strict=True)
            for _ in range(count)
        ]
        self.pixels, self.labels = (torch.stack(each).to(self.device) for each in zip(*patches, strict=True))
        self.means = self.pixels.mean(dim=(2, 3), keepdim=True)
        self.pixels -= self.means
        if self.bounds.regions > 1:
            counts = random.integers(2, self.bounds.regions + 1, _MASKS).tolist()
            masks = np.stack([curved_mask(_PATCH_SIDE, count, random) for count in counts])
        else:
            masks = _ONE_REGION[None]
        self.masks, self.pool = torch.from_numpy(masks).to(self.device), pool

    def draw(self, random: np.random.Generator, step: int) -> Examples:
        """Inputs (B, C, S, S) and labels (B, 2, S, S): class or -1, and region."""
        bounds = self.bounds
        if (pool := (step - 1) // bounds.steps_per_pool) != self.pool:
            self._refill(pool)
        # The pool is sorted by class, so even steps through it give each class its share of every batch.
        count = bounds.batch * bounds.regions
        chosen = random.permutation((np.arange(count) + random.random(count)) * len(self.pixels) / count).astype(int)
        crop = [slice(start, start + _SIDE) for start in random.integers(_PATCH_SIDE - _SIDE + 1, size=4)]
        regions = self.masks[:, crop[0], crop[1]][random.integers(len(self.masks), size=bounds.batch), None].long()
        contrast, brightness = self.pixels.new_tensor(random.uniform(-1, 1, (2, count, 1, 1, 1)))
        pixels = self.pixels[..., crop[2], crop[3]][chosen].mul_((bounds.contrast * contrast).exp())
        pixels += self.means[chosen] + bounds.brightness * brightness
        if bounds.cast and pixels.shape[1] > 1:
            cast = random.uniform(-bounds.cast, bounds.cast, pixels.shape[:2])
            pixels = self.levels.recolour(pixels, 1 + cast - cast.mean(axis=1, keepdims=True))
        inputs = pixels.unflatten(0, (bounds.batch, -1)).gather(1, regions[:, None].expand(-1, 1, *pixels.shape[1:]))
        labels = self.labels[:, crop[2], crop[3]][chosen].unflatten(0, (bounds.batch, -1)).gather(1, regions)
        return inputs[:, 0] / GAIN, torch.cat([labels, regions], dim=1)
