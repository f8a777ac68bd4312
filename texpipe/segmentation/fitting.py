"""Fitting a committee: heads, then networks, each with labels held out, and then their blend."""

import hashlib
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from scipy import ndimage
from skimage.measure import label

from texpipe.segmentation.calibration import Calibration, HeldOut, calibrate, mean_iou
from texpipe.segmentation.committee import HEADS, Blend, Committee, compact_arrays, network_opinion
from texpipe.segmentation.examples import UNLABELLED
from texpipe.segmentation.features import STRIDE, Maps, padded, values_at
from texpipe.segmentation.folds import FOLDS, NEVER, split_examples
from texpipe.segmentation.heads import Head, HeadGroup, Recipe, Table
from texpipe.segmentation.networks.base import Network, seeded
from texpipe.segmentation.networks.energy import CELL, EnergyUNet
from texpipe.segmentation.novelty import Novelty, cells_of
from texpipe.segmentation.sampling import PATCHWORKS, SCENE, Batches
from texpipe.segmentation.settings import Budget, Optimiser
from texpipe.segmentation.smoothing import FULL_SMOOTHING, smoothed
from texpipe.segmentation.training import Examples, Trainer
from texpipe.segmentation.validation import Validation
from texpipe.segmentation.views import MOSAIC_SIDE, SIDE, VIEWS, Viewer, Window, choose_windows
from texpipe.segmentation.workers import Workers
from texpipe.version import __version__

_OPTIMISER = Optimiser(
    name="adamw", rate=1e-2, weight_decay=0.05, betas=(0.9, 0.99), schedule="one_cycle", averaging=0.03
)
_ROWS_PER_STEP = 80  # Labelled pixels in the heads' table, for each step of their training.
_CHECKED_WINDOWS = 24  # As an area, in windows of 256 x 256.
_STROKE_STEPS = 120
_TRIAL_STEPS, _PLAIN_MISSES = 60, 0.22
_STAND_IN_STEPS = 250  # Without pretrained features, even a fast fit needs a network to tell textures apart.
_REGIONS, _MOSAIC_VIEWS = 6, (0, 2, 1, 2, 6, 3)
_PATCHWORK_IOU = 0.85
_CLEARANCE = 17  # The side of the square around a pixel in which no border may be predicted, for a stroke to spread.


class Clues(NamedTuple):
    """What the examples' classes depend on, and so must not be varied."""

    direction: bool
    light: bool
    levels: bool  # Grey levels alone all but tell the classes, in every image.


class _Rows(NamedTuple):
    values: torch.Tensor
    depths: list[int]
    facts: np.ndarray  # (3, n): class, fold and view.

    @classmethod
    def of(cls, maps: Maps, places: np.ndarray, classes: np.ndarray, folds: np.ndarray, view: int) -> "_Rows":
        facts = np.stack([classes, folds, np.full(len(classes), view)], dtype=np.int64)
        return cls(values_at(maps, *maps[0].new_tensor(places.copy())), [each.shape[1] for each in maps], facts)


class Fitting:
    """The state of one fit. `steps`, if given, replaces the budget's for the networks."""

    def __init__(self, viewer: Viewer, classes: int, budget: Budget, steps: int | None, workers: Workers) -> None:
        self.viewer, self.classes, self.budget, self.steps, self.workers = viewer, classes, budget, steps, workers
        self.examples = viewer.examples
        self.are_textures = all(example.is_texture for example in self.examples)
        self.split = split_examples(self.examples, classes)
        self.windows = choose_windows(self.examples, self.split, budget.windows)
        self.areas = np.cumsum([window.labels.size for window in self.windows]) / SIDE**2
        shows_all = np.cumsum([window.counts for window in self.windows], axis=0).all(axis=1).argmax()
        most = 2 * classes if self.are_textures else _CHECKED_WINDOWS  # Within a texture, one window is like the next.
        self.checked = self.windows[
            : max(np.searchsorted(self.areas, min(most, _CHECKED_WINDOWS), "right"), shows_all + 1)
        ]
        self.counts = np.sum([window.counts for window in self.windows], axis=0)
        self.is_sparse = self.counts.sum() < 0.25 * self.areas[-1] * SIDE**2
        self.is_pasted = self.are_textures  # Whether the heads learn from mosaics.
        self.pasted_cells: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        self.is_grey = viewer.features.levels.profile.channels == 1
        self.rows = max(_ROWS_PER_STEP * budget.head_steps, 300 * classes)
        self.heads_share = 0.2 if steps or budget.steps[self.are_textures] else 1

    def _rows_of_view(self, index: int, turn: int, views: int) -> _Rows:
        """Pixels are drawn by the root of their class's share."""
        window, random = self.windows[index], np.random.default_rng([self.viewer.seed, index, turn])
        view = turn and 1 + (index * (views - 1) + turn - 1) % (self.budget.views - 1)
        chances = self.rows / views / np.sqrt(self.counts) / np.sqrt(self.counts).sum()
        positions = np.flatnonzero(window.labels >= 0)
        positions = positions[random.random(len(positions)) < chances[window.labels.take(positions)]]
        is_kept = self.viewer.keeps_all or (not view and index < len(self.checked))
        maps, places = self.viewer.turned(window, view, np.array(divmod(positions, window.labels.shape[1])), is_kept)
        return _Rows.of(maps, places, window.labels.take(positions), window.folds.take(positions), view)

    def _rows_of_mosaic(self, number: int, count: int) -> _Rows:
        random, view = np.random.default_rng([self.viewer.seed, number]), _MOSAIC_VIEWS[number % len(_MOSAIC_VIEWS)]
        rounds = -(-count * _REGIONS // self.classes)  # The classes take turns, in ever new company.
        order = np.random.default_rng(self.viewer.seed).random((rounds, self.classes)).argsort(axis=1).ravel()
        classes = order[number * _REGIONS :][:_REGIONS]
        shares = np.array([window.counts for window in self.windows]) / self.counts
        windows = [self.windows[random.choice(len(shares), p=shares[:, each])] for each in classes]
        maps, labels, folds = self.viewer.mosaic(windows, VIEWS[view], random)
        self.pasted_cells[number] = cells_of(maps, np.s_[0:MOSAIC_SIDE, 0:MOSAIC_SIDE], labels >= 0)
        positions = random.permutation(np.flatnonzero(labels >= 0))[: self.rows // count]
        return _Rows.of(
            maps, np.array(divmod(positions, MOSAIC_SIDE)), labels.take(positions), folds.take(positions), view
        )

    def _table(self, share: float) -> tuple[Table, np.ndarray, np.ndarray]:
        """The heads' examples, with each one's fold and view."""
        if self.is_pasted:
            count = max(min(4 * self.budget.views, self.budget.views * self.classes), 2 * self.classes)
            jobs = [partial(self._rows_of_mosaic, number, count) for number in range(count)]
        else:  # With many windows, each is seen in fewer ways.
            views = int(
                np.clip(self.budget.viewed * (0.7 if self.is_sparse else 1) / self.areas[-1], 2, self.budget.views)
            )
            jobs = [
                partial(self._rows_of_view, index, turn, views) for index, turn in np.ndindex(len(self.windows), views)
            ]
        parts = self.workers.map(lambda job: job(), jobs, share)
        values, (classes, folds, seen_in) = (
            torch.cat([each.values for each in parts]),
            np.hstack([each.facts for each in parts]),
        )
        return Table(values, torch.from_numpy(classes).to(values.device), parts[0].depths), folds, seen_in

    def _train(self, table: Table, recipe: Recipe, is_shown: np.ndarray) -> HeadGroup:
        shown = torch.from_numpy(is_shown).to(table.values.device)
        group = HeadGroup(table, recipe, shown, self.classes, self.viewer.seed)
        group.train(lambda: self.workers.advance(0))
        return group

    def _recipes(self, depths: list[int]) -> list[Recipe]:
        """For the heads on tones, on the finest maps, and on all maps."""
        # The pixels of a stroke are near copies, which longer training would learn by heart.
        steps, is_dense = self.budget.head_steps, not self.is_sparse and not self.is_pasted
        steps = min(steps, _STROKE_STEPS) if self.is_sparse else steps
        width = max(self.budget.head_width, min(2 * self.classes, 128))
        return [
            Recipe([self.viewer.features.tones], width=16, steps=_STROKE_STEPS, rate=0.06),
            Recipe(
                depths[: 3 if is_dense else 2], width=32, steps=2 * steps if is_dense else _STROKE_STEPS, rate=0.025
            ),
            Recipe(depths, width, steps, rate=0.02, noise=1.4 if self.is_sparse else 0.5, dropped=0.2),
        ]

    def _clues(self, table: Table, folds: np.ndarray, is_turned: np.ndarray, is_relit: np.ndarray) -> Clues:
        """A change is left out if heads that never saw it miss some class's held-out labels far less often."""
        halves = np.where(folds == NEVER, NEVER, folds % 2)
        ways = [np.ones(len(folds), bool), ~is_turned, ~is_relit]
        is_shown = np.stack([way & (halves != half) for way in ways for half in (0, 1)])
        rows = np.flatnonzero(~is_turned & ~is_relit & (halves != NEVER))
        truth = table.classes.cpu().numpy()[rows]
        counts = np.bincount(truth, minlength=self.classes).clip(1)

        def misses(recipe: Recipe) -> list[np.ndarray]:
            trial = self._train(table, recipe._replace(width=16, steps=_TRIAL_STEPS, noise=recipe.noise / 2), is_shown)
            found = trial.predictions(rows).reshape(len(ways), 2, -1)[:, halves[rows], np.arange(len(rows))]
            return [np.bincount(truth[own != truth], minlength=self.classes) / counts for own in found]

        tones, wide = self.workers.map(misses, self._recipes(table.depths)[::2])
        varied, *others = (min(pair, key=np.sum) for pair in zip(tones, wide, strict=True))
        direction, light = (bool((varied - each).max() > 0.15 and each.sum() < 0.5 * varied.sum()) for each in others)
        chance = 1 - 1 / self.classes
        is_plain = bool(tones[2].mean() < _PLAIN_MISSES * chance)
        is_all_tone = is_plain and bool(wide[0].mean() > chance / 2)
        return Clues(direction, light or is_all_tone, is_plain and self.is_grey and self.split.kind == "images")

    def fit_heads(self, share: float) -> None:
        """For each of the three experts, a head without each fold, and last one with all labels."""
        table, folds, seen_in = self._table(0.75 * share)
        is_turned, is_relit = np.array([(view.is_turned, view.is_relit) for view in VIEWS])[seen_in].T
        self.clues = self._clues(table, folds, is_turned, is_relit)
        is_allowed = ~(is_turned & self.clues.direction) & ~(is_relit & self.clues.light)
        is_shown = np.stack([is_allowed & (folds != fold) for fold in range(FOLDS + 1)])
        # For the tones, grey levels count as they are, but hues drift.
        rows = [is_shown & ~(is_relit & self.is_grey), is_shown & ~(is_relit & self.clues.levels), is_shown]
        jobs = list(zip(self._recipes(table.depths), rows, strict=True))
        trained = self.workers.map(lambda job: self._train(table, *job).heads(), jobs[::-1], 0.25 * share)
        self.heads: list[list[Head]] = trained[::-1]  # The slowest went first.

    def _folds_near(self, window: Window) -> np.ndarray:
        """For each pixel of a window, the fold of the nearest label that can be held out."""
        present = np.flatnonzero(np.bincount(window.folds[(window.labels >= 0) & (window.folds != NEVER)]))
        if len(present) < 2:
            return np.full(window.labels.shape, present[0] if len(present) else FOLDS)
        is_open = (window.labels < 0) | (window.folds == NEVER)
        return window.folds[*ndimage.distance_transform_edt(is_open, return_distances=False, return_indices=True)]

    def _check_heads(self, window: Window) -> tuple[HeldOut, tuple[int, np.ndarray, np.ndarray]]:
        maps, folds = self.viewer.maps(self.viewer.inputs(window)), self._folds_near(window)
        opinions: list[torch.Tensor] = []
        for fold in np.flatnonzero(np.bincount(folds.ravel())):
            own = [heads[fold].evidence(maps)[:, *window.tile.inner].cpu() for heads in self.heads]
            is_own = torch.from_numpy(folds == fold)
            opinions = [new.where(is_own, old) for new, old in zip(own, opinions, strict=True)] if opinions else own
        example, (place, around, inner) = self.examples[window.example], window.tile
        is_scored = (window.labels >= 0) & (window.folds != NEVER) & self.split.is_clear[window.example][place]
        corner = (example.corner[0] + place[0].start, example.corner[1] + place[1].start)
        borders = torch.zeros([-(-side // CELL) for side in folds.shape])
        cells, places = cells_of(maps, inner, example.kept(around))
        return (
            HeldOut(window.example, corner, window.labels, is_scored, opinions, np.zeros(folds.shape, bool), borders),
            (window.example, cells, places + [each.start // STRIDE for each in around]),
        )

    def _check_networks(self, window: Window, held: HeldOut, networks: dict[int, EnergyUNet]) -> HeldOut:
        folds, inner = self._folds_near(window), window.tile.inner
        for fold, network in networks.items():
            if (is_own := torch.from_numpy(folds == fold)).any():
                opinion, borders = network_opinion([network], padded(self.viewer.inputs(window)))
                opinion = opinion[:, *inner].cpu()
                borders = borders[*(slice(each.start // CELL, -(-each.stop // CELL)) for each in inner)].cpu()
                held = held._replace(
                    opinions=[*held.opinions[:HEADS], opinion.where(is_own, held.opinions[-1])],
                    has_networks=held.has_networks | is_own.numpy(),
                    borders=borders.where(is_own[::CELL, ::CELL], held.borders),
                )
        return held

    def _spread_strokes(self, held: Sequence[HeldOut], blend: Blend) -> None:
        """In a patchwork, learn also from the insides of predicted regions that hold a stroke of their class."""
        labels = {window.example: self.examples[window.example].labels.copy() for window in self.checked}
        folds = [each.copy() if number in labels else each for number, each in enumerate(self.split.folds)]
        for window, own in zip(self.checked, held, strict=True):
            found = smoothed(own.evidence(blend), own.borders, blend.smoothing).max(dim=0).indices.numpy()
            regions, near = label(found, background=-1), self._folds_near(window)
            is_new = np.isin(regions, regions[found == window.labels]) & (window.labels == UNLABELLED) & (near < FOLDS)
            is_new &= ndimage.maximum_filter(found, _CLEARANCE) == ndimage.minimum_filter(found, _CLEARANCE)
            labels[window.example][window.tile.place][is_new] = found[is_new]
            folds[window.example][window.tile.place][is_new] = near[is_new]
        self.examples = [
            each._replace(labels=labels.get(number, each.labels)) for number, each in enumerate(self.examples)
        ]
        self.split = self.split._replace(folds=folds)
        self.windows = choose_windows(self.examples, self.split, self.budget.windows)
        self.counts = np.sum([window.counts for window in self.windows], axis=0)
        self.is_pasted, self.is_sparse = True, False

    def _digest(self) -> str:
        digest = hashlib.sha256(f"{__version__} {self.viewer.seed}".encode())
        for example in self.examples:
            digest.update(f"{example.image.shape} {example.image.dtype} {example.is_texture}".encode())
            for top in range(0, len(example.image), SIDE):
                digest.update(example.image[top : top + SIDE].tobytes() + example.labels[top : top + SIDE].tobytes())
        return digest.hexdigest()

    def fit_networks(self, is_patchwork: bool, checkpoint: Path | None) -> list[tuple[int, EnergyUNet]]:
        """Each with the fold that it never saw. Many short ones suit patchworks, and few long ones scenes."""
        count, steps = self.budget.networks[is_patchwork], self.budget.steps[is_patchwork]
        if is_patchwork and not count and not self.viewer.features.backbones and not self.viewer.keeps_all:
            count, steps = 1, _STAND_IN_STEPS
        if self.steps:
            count, steps = int(np.clip(self.steps // (375 if is_patchwork else 600), 1, 8)), self.steps
        labels = np.concatenate([window.folds[window.labels >= 0] for window in self.checked])
        # A network that had to do without half of all labels would be too weak, so some see them all.
        present = np.flatnonzero(np.bincount(labels[labels != NEVER])).tolist()
        folds = [*present[: max(count // 2, 1)], *[FOLDS] * count] if len(present) < 3 else present * count
        digest, levels = self._digest() if checkpoint and count else "", self.viewer.features.levels

        def train(member: int) -> Network:
            bounds = PATCHWORKS[member % len(PATCHWORKS)] if is_patchwork else SCENE
            bounds = bounds.upright() if self.clues.direction else bounds
            bounds = bounds.in_steady_light() if self.clues.light or self.clues.levels else bounds
            seed = self.viewer.seed * 8 + member
            batches = Batches(self.examples, self.split, folds[member], levels, bounds, self.viewer.device, seed)
            with seeded(seed):
                network = EnergyUNet(levels.profile.channels, self.classes, is_sharp=not is_patchwork)
            network.colours.copy_(torch.from_numpy(levels.whitening()))

            def draw(random: np.random.Generator, step: int) -> Examples:
                self.workers.advance(share / steps)
                return batches.draw(random, step)

            path = checkpoint.with_stem(f"{checkpoint.stem}-{member}") if checkpoint and member else checkpoint
            trainer = Trainer(network.to(self.viewer.device), _OPTIMISER, steps // count, seed)
            result = trainer.run(draw, checkpoint=path, key=f"{digest} {steps // count} {folds[member]} {bounds}")
            result.load_arrays(compact_arrays(result))  # So that it predicts the same once it is saved.
            return result

        share = 0.95 * (1 - self.heads_share)
        return list(zip(folds, self.workers.map(train, range(count), share), strict=False))  # type: ignore[arg-type]

    def _calibrate(self, held: Sequence[HeldOut]) -> Calibration:
        return calibrate(held, self.classes, self.are_textures, self.workers)

    def run(self, checkpoint: Path | None) -> tuple[Committee, Validation | None]:
        self.fit_heads(0.75 * self.heads_share)
        held, cells = zip(*self.workers.map(self._check_heads, self.checked, 0.15 * self.heads_share), strict=True)
        result = self._calibrate(held)
        is_patchwork = self.are_textures or (
            result.blend.smoothing == FULL_SMOOTHING and mean_iou(result.confusion) > _PATCHWORK_IOU
        )
        if is_patchwork and self.is_sparse and self.budget.networks[is_patchwork]:
            self._spread_strokes(held, result.blend)
            self.fit_heads(share=0)
            held = [each for each, _ in self.workers.map(self._check_heads, self.checked)]
        if networks := self.fit_networks(is_patchwork, checkpoint):
            by_fold = dict(reversed(networks))
            jobs = list(zip(self.checked, held, strict=True))
            result = self._calibrate(self.workers.map(lambda job: self._check_networks(*job, by_fold), jobs))
        if self.are_textures:  # New images will show them side by side, as the mosaics do.
            cells = tuple((number, *self.pasted_cells[number]) for number in sorted(self.pasted_cells))
        (novelty,) = self.workers.map(partial(Novelty.of, are_varied=self.are_textures), [cells], 1)
        heads, members = [each[-1] for each in self.heads], [network for _, network in networks]
        committee = Committee(self.viewer.features, heads, members, result.blend, novelty)
        return committee, Validation(self.split.kind, *result[1:]) if result.confusion.any() else None
