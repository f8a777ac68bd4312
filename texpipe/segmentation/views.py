"""The windows of the examples that the heads learn from, each seen turned, zoomed and relit in several ways."""

import hashlib
from collections import OrderedDict
from collections.abc import Sequence
from functools import cache
from threading import Lock
from typing import NamedTuple

import numpy as np
import torch
from scipy import ndimage
from torch.nn import functional

from texpipe.core.tiling import Tile, tiles
from texpipe.segmentation.examples import Example
from texpipe.segmentation.features import STRIDE, Features, Maps, load_backbones, padded
from texpipe.segmentation.folds import FOLDS, NEVER, Split
from texpipe.segmentation.layouts import curved_mask
from texpipe.segmentation.levels import Levels
from texpipe.segmentation.mosaics import Piece, refocused, render_mosaic, turn

SIDE, _LARGE_SIDE, _LARGE_WINDOWS = 256, 512, 6
MOSAIC_SIDE, _TILT, _ZOOM = 320, 0.15, 0.35
_VIEW_ZOOMS = (0.15, 0.35)  # Logarithms.
_BLUR, _SHARPENING = 0.9, 1.0
_CODES = FOLDS + 1  # A pixel's class and fold travel through a mosaic as one number.
_CONTRAST, _BRIGHTNESS, _CAST = 0.25, 0.3, 0.08  # Bounds: a logarithm, standard deviations, and a share.


class Window(NamedTuple):
    """A tile of one example, with the labels and folds (h, w) of its place, and its pixels by class."""

    example: int
    tile: Tile
    labels: np.ndarray
    folds: np.ndarray
    counts: np.ndarray
    guesses: np.ndarray | None = None  # (folds + 1, h, w): labels for every pixel, guessed without each fold.

    def folds_near(self) -> np.ndarray:
        """For each pixel, the fold of the nearest label that can be held out."""
        present = np.flatnonzero(np.bincount(self.folds[(self.labels >= 0) & (self.folds != NEVER)]))
        if len(present) < 2:
            return np.full(self.labels.shape, present[0] if len(present) else FOLDS)
        is_open = (self.labels < 0) | (self.folds == NEVER)
        return self.folds[*ndimage.distance_transform_edt(is_open, return_distances=False, return_indices=True)]


class View(NamedTuple):
    flips: tuple[int, ...] = ()  # Axes, counted from the end.
    is_transposed: bool = False
    light: float = 0  # How far contrast and brightness may change, in units of their usual bounds.
    zoom: int = 0  # Out (-1) or in (1).

    @property
    def is_turned(self) -> bool:
        """A half turn does not count, since it keeps the direction of lines."""
        return self.is_transposed or len(self.flips) == 1


VIEWS = (
    View(),
    View(flips=(-1,), is_transposed=True, light=1, zoom=-1),
    View(flips=(-1, -2), light=1),
    View(flips=(-2,), is_transposed=True, zoom=1),
    View(flips=(-1,), light=2.5),
    View(zoom=-1),
    View(flips=(-2,)),
    View(flips=(-1, -2), light=1, zoom=1),
    View(is_transposed=True, light=2.5),
    View(flips=(-1, -2), is_transposed=True, zoom=-1),
    View(light=2.5),
    View(flips=(-1,), light=1, zoom=1),
)


def choose_windows(examples: Sequence[Example], split: Split, most: int, side: int | None = None) -> list[Window]:
    """Up to `most` tiles with labels. Each adds most to the classes and folds that those before it show least."""
    classes = len(split.is_held)

    def labelled(side: int) -> list[tuple[int, Tile]]:
        return [
            (number, tile)
            for number, example in enumerate(examples)
            for tile in tiles(example.labels.shape, side, STRIDE)
            if example.labels[tile.place].max() >= 0
        ]

    found = labelled(side or _LARGE_SIDE)  # Large tiles waste less on margins.
    if not side and (len(found) > _LARGE_WINDOWS or any(example.is_texture for example in examples)):
        found = labelled(SIDE)
    counts = np.zeros((len(found), FOLDS, classes))
    for count, (number, tile) in zip(counts, found, strict=True):
        labels = examples[number].labels[tile.place]
        pairs = split.folds[number][tile.place][labels >= 0].astype(int) * classes + labels[labels >= 0]
        count[:] = np.bincount(pairs, minlength=count.size).reshape(count.shape)
    shown = np.sqrt(counts / counts.max(axis=(0, 1)).clip(1))
    seen, is_free, windows = np.zeros(counts.shape[1:]), np.ones(len(found), bool), list[Window]()
    # A little chance spreads the choice over equally good tiles.
    luck = np.random.default_rng(0).uniform(1, 1.1, len(found))
    while is_free.any() and (len(windows) < most or not seen.any(axis=0).all()):
        worth = (shown / (0.05 + seen) / (1e-3 + seen.sum(axis=0))).sum(axis=(1, 2)) * luck
        number, tile = found[best := int(np.where(is_free, worth, -1).argmax())]
        is_free[best], seen = False, seen + shown[best]
        labels = examples[number].labels[tile.place]
        windows.append(Window(number, tile, labels, split.of(number, labels, tile.place), counts[best].sum(axis=0)))
    return windows


class FeatureCache:
    """Maps that were computed before, by their inputs' content. The least recently used go first."""

    def __init__(self, megabytes: float = 2000) -> None:
        self.free, self.kept, self.lock = megabytes * 1e6, OrderedDict[bytes, Maps](), Lock()
        self.backbones = cache(load_backbones)
        self.levels: Levels | None = None  # If set, fits use these, so that maps outlive a change of examples.

    def maps(self, features: Features, inputs: torch.Tensor, tokens: Maps | None = None) -> Maps:
        inputs = padded(inputs)
        digest = hashlib.sha1(np.ascontiguousarray(inputs.permute(1, 2, 0).cpu()).data, usedforsecurity=False)
        revisions = [(each.weights.revision, features.token_pitch) for each in features.backbones]
        digest.update(
            repr(
                (inputs.shape, tokens is None, inputs.device, revisions, features.levels.correlations.tolist())
            ).encode()
        )
        with self.lock:
            if (key := digest.digest()) in self.kept:
                self.kept.move_to_end(key)
                return self.kept[key]
        maps = features.maps(inputs, tokens)
        with self.lock:
            if self.kept.setdefault(key, maps) is maps:
                self.free -= sum(each.nbytes for each in maps)
            while self.free < 0:
                self.free += sum(each.nbytes for each in self.kept.popitem(last=False)[1])
        return maps


class Viewer(NamedTuple):
    examples: Sequence[Example]
    features: Features
    cache: FeatureCache
    device: str
    seed: int
    keeps_all: bool  # Whether the cache outlives this fit.

    def inputs(self, window: Window) -> torch.Tensor:
        example, around = self.examples[window.example], window.tile.window
        return self.features.levels.standardise(example.image[around], example.kept(around), self.device)

    def maps(self, inputs: torch.Tensor, is_kept: bool = True) -> Maps:
        return self.cache.maps(self.features, inputs) if is_kept else self.features.maps(inputs)

    def _relit(self, inputs: torch.Tensor, light: float, random: np.random.Generator) -> torch.Tensor:
        contrast, brightness = random.uniform(-light, light, 2).tolist()
        cast = random.uniform(-1, 1, len(inputs))
        inputs = refocused(inputs, _BLUR, _SHARPENING, random)
        inputs = self.features.levels.recolour(inputs, 1 + _CAST * (cast - cast.mean()))
        return (
            inputs.lerp(inputs.mean(dim=(1, 2), keepdim=True), 1 - np.exp(_CONTRAST * contrast))
            + _BRIGHTNESS * brightness
        )

    def mosaic(
        self, windows: Sequence[Window], view: View, random: np.random.Generator
    ) -> tuple[Maps, np.ndarray, np.ndarray]:
        """The maps of a mosaic of windows, and its classes and folds. Whole textures show no borders otherwise."""
        pieces = []
        for window in windows:
            inputs = self.inputs(window)[:, *window.tile.inner]
            warp = turn(random.uniform(-1, 1) * (np.pi if view.is_turned else _TILT)) * np.exp(
                random.uniform(-_ZOOM, _ZOOM)
            )
            codes = inputs.new_tensor(window.labels.astype(int) * _CODES + window.folds - NEVER)
            row, column = random.uniform(-1, 1, 2)
            if view.light:
                inputs = self._relit(inputs, view.light, random)
            pieces.append(Piece(inputs, codes, warp, row, column))
        pixels, codes = render_mosaic(pieces, curved_mask(MOSAIC_SIDE, len(pieces), random))
        labels, folds = np.divmod(codes.cpu().numpy(), _CODES)
        return self.features.maps(pixels), labels, folds + NEVER

    def turned(self, window: Window, number: int, places: np.ndarray, is_kept: bool) -> tuple[Maps, np.ndarray]:
        """The maps of view `number` of a window, and where pixels (2, n) of its place lie in them."""
        view, inputs = VIEWS[number], self.inputs(window)
        places = places + np.array([[each.start] for each in window.tile.inner])
        random = np.random.default_rng([self.seed, window.example, *(each.start for each in window.tile.place), number])
        if view.light:
            inputs = self._relit(inputs, view.light, random)
        if view.zoom:
            before = np.array(inputs.shape[1:])
            after = np.rint(before * np.exp(view.zoom * random.uniform(*_VIEW_ZOOMS))).astype(int)
            inputs = functional.interpolate(inputs[None], after.tolist(), mode="bicubic", antialias=True)[0]
            places = (places + 0.5) * (after / before)[:, None] - 0.5
        for axis in view.flips:
            inputs, places[axis] = inputs.flip(axis), inputs.shape[axis] - 1 - places[axis]
        if view.is_transposed:
            inputs, places = inputs.mT, places[::-1]
        return self.maps(inputs, is_kept), places
