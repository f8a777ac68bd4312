"""A segmenter that follows people's strokes: a draft at once, and a `fast` fit when there is time."""

from collections.abc import Callable, Hashable, Sequence
from typing import Literal, NamedTuple

import numpy as np
import torch

from texpipe.core.device import resolve_device
from texpipe.core.errors import InputError
from texpipe.core.intensity import Facts, Profile
from texpipe.core.tiling import Window
from texpipe.core.workers import Workers
from texpipe.segmentation.committee import HEADS, Blend
from texpipe.segmentation.examples import MASKED, UNLABELLED, Example
from texpipe.segmentation.features import Features, Maps, values_at
from texpipe.segmentation.heads import Head, HeadGroup, Recipe, Table
from texpipe.segmentation.levels import Levels
from texpipe.segmentation.mixing import PRIOR_WEIGHTS
from texpipe.segmentation.refinement import refine_in_tiles
from texpipe.segmentation.segmenter import TextureSegmenter
from texpipe.segmentation.validation import Validation
from texpipe.segmentation.views import FeatureCache

_TILE_ROWS, _TABLE_ROWS, _STEPS = 1200, 4000, 60
# Each use has its own, so that background work never pushes out what the user is looking at.
_MEGABYTES = {"view": 500, "search": 300, "fit": 1000}


class Preview(NamedTuple):
    classes: np.ndarray  # The labels' own values.
    heads: list[Head]
    blend: Blend


class _Rows(NamedTuple):
    """Features (n, D) of some of a tile's labelled pixels, and how many pixels each stands for."""

    values: torch.Tensor
    labels: np.ndarray
    weights: np.ndarray


def _kept(image: np.ndarray) -> np.ndarray | None:
    return np.logical_not(np.atleast_3d(np.ma.getmaskarray(image)).any(axis=2)) if np.ma.is_masked(image) else None


def _plain(image: np.ndarray) -> np.ndarray:
    return np.atleast_3d(np.ma.filled(image, 0))


class LiveSegmenter:
    """Works on tiles of about 512 pixels a side, which may be masked arrays. A stroke costs the same in any project.

    `samples` of the images fix the intensity scale, so that features never go stale. Drafting, fitting and labelling
    may each have a thread.
    """

    def __init__(self, samples: Sequence[np.ndarray], backbone: str | None = "auto", device: str = "auto") -> None:
        pairs = [(_plain(each), kept) for each in samples if (kept := _kept(each)) is None or kept.any()]
        if not (facts := [Facts.of(*pair) for pair in pairs]):
            raise InputError("No image can be read, or all pixels tried are nodata.")
        profile = Profile.summarise(facts)
        examples = [
            Example(image, np.where(np.ones(image.shape[:2]) if kept is None else kept, UNLABELLED, MASKED))
            for (image, kept), own in zip(pairs, facts, strict=True)
            if own.channels == profile.channels or {own.channels, profile.channels} == {1, 3}
        ]
        self.backbone, self.device = backbone, resolve_device(device)
        self._caches = {use: FeatureCache(megabytes) for use, megabytes in _MEGABYTES.items()}
        self._caches["fit"].levels = levels = Levels.of(examples, profile)
        backbones, self.notice = self._caches["fit"].backbones(backbone)
        self._features = Features(levels, backbones)
        self.reset()

    def reset(self) -> None:
        """Forget all labels and fits, but no features."""
        self._rows: dict[Hashable, _Rows] = {}
        self._fitted: Preview | None = None

    def _maps(self, image: np.ndarray, use: str | None) -> Maps:
        pixels, levels = _plain(image), self._features.levels
        if problem := levels.profile.problem(Facts.of(pixels), check_scale=False):
            raise InputError(problem)
        inputs = levels.standardise(pixels, _kept(image), self.device)
        return self._caches[use].maps(self._features, inputs) if use else self._features.maps(inputs)

    def prepare(self, image: np.ndarray) -> None:
        """Compute a tile's features ahead of need."""
        self._maps(image, "view")

    def show(self, key: Hashable, image: np.ndarray, inner: Window, labels: np.ndarray) -> None:
        """Give drafts this tile. `labels` (h, w) are for the part `inner`, and -1 where unlabelled."""
        maps, kept, random = self._maps(image, "view"), _kept(image), np.random.default_rng(0)
        positions = np.flatnonzero((labels >= 0) & (True if kept is None else kept[inner]))
        _, classes, counts = np.unique(labels.take(positions), return_inverse=True, return_counts=True)
        chances = (_TILE_ROWS / max(len(counts), 1) / counts).clip(max=1)[classes]
        is_drawn = random.random(len(positions)) < chances
        places = np.array(divmod(positions[is_drawn], labels.shape[1])) + np.array([[each.start] for each in inner])
        self._depths = [each.shape[1] for each in maps]
        self.forget(key)
        if is_drawn.any():
            values = values_at(maps, *maps[0].new_tensor(places)).half()
            self._rows[key] = _Rows(values, labels.take(positions[is_drawn]), 1 / chances[is_drawn])

    def forget(self, key: Hashable) -> None:
        self._rows.pop(key, None)

    def _table(self, classes: np.ndarray) -> Table:
        """As in a full fit, pixels are drawn by the root of their class's share."""
        tiles = list(self._rows.values())
        indices = np.searchsorted(classes, np.concatenate([each.labels for each in tiles]))
        weights = np.concatenate([each.weights for each in tiles])
        chances = weights / np.sqrt(np.bincount(indices, weights))[indices]
        drawn = np.sort(np.random.default_rng(0).choice(len(indices), _TABLE_ROWS, p=chances / chances.sum()))
        starts = np.cumsum([0, *(len(each.labels) for each in tiles)])
        parts = np.split(drawn, np.searchsorted(drawn, starts[1:-1]))
        values = torch.cat([each.values[own - start] for each, own, start in zip(tiles, parts, starts, strict=False)])
        return Table(values.float(), torch.from_numpy(indices[drawn]).to(self.device), self._depths)

    def draft(self) -> Preview | None:
        """New heads under the last fit's blend, with nothing held out or turned. None until there are two classes."""
        classes = np.unique(np.concatenate([np.zeros(0, int), *(each.labels for each in self._rows.values())]))
        if len(classes) < 2:
            return None
        table = self._table(classes)
        is_shown = table.values.new_ones((1, len(table.values)))

        def train(recipe: Recipe) -> Head:
            group = HeadGroup(table, recipe, is_shown, len(classes), seed=0)
            group.train(lambda: None)
            return group.heads()[0]

        recipes = [  # The slowest goes first.
            Recipe(table.depths, max(32, min(2 * len(classes), 128)), _STEPS, rate=0.02, noise=1.4, dropped=0.2),
            Recipe(table.depths[:2], 32, _STEPS, rate=0.035),
            Recipe([self._features.tones], 16, _STEPS, rate=0.06),
        ]
        heads = Workers().map(train, recipes)[::-1]
        if (fitted := self._fitted) and np.array_equal(fitted.classes, classes):
            return Preview(classes, heads, fitted.blend)
        return Preview(classes, heads, Blend(PRIOR_WEIGHTS[:HEADS], np.zeros((HEADS, len(classes)))))

    def fit(
        self,
        images: Sequence[np.ndarray],
        labels: Sequence[np.ndarray],
        progress: Callable[[float], None] | None = None,
    ) -> tuple[Preview, Validation | None]:
        """`TextureSegmenter.fit` at the effort `fast`. `progress` may raise to cancel."""
        model = TextureSegmenter("fast", backbone=self.backbone, device=self.device)
        model.fit(images, labels, progress=progress, cache=self._caches["fit"])
        self._fitted = Preview(model.classes_, model.committee_.heads, model.committee_.blend)  # type: ignore[union-attr]
        return self._fitted, model.validation_

    def label(
        self, preview: Preview, image: np.ndarray, inner: Window, use: Literal["view", "search"] | None = "view"
    ) -> tuple[np.ndarray, np.ndarray]:
        """For the part `inner` of a tile: class values (h, w), and probabilities (N, h, w). Nodata has -1 and zeros.

        `use` says where the features are kept, if anywhere. A search leaves the other processors to the user.
        """

        def probabilities(_: object = None) -> np.ndarray:
            maps, blend = self._maps(image, use), preview.blend
            evidence = blend.evidence([head.evidence(maps) for head in preview.heads])
            scores = blend.cleaned(evidence, self._features.brightness(maps))[:, inner[0], inner[1]]
            return (blend.sharpness * scores).softmax(dim=0).cpu().numpy()

        shares = Workers().map(probabilities, [None])[0] if use == "search" else probabilities()
        indices = shares.argmax(axis=0).astype(np.int16)
        if (kept := _kept(image)) is not None:
            indices[~kept[inner]], shares = UNLABELLED, shares * kept[inner]
        return np.append(preview.classes, UNLABELLED)[refine_in_tiles(indices, preview.blend.min_region)], shares
