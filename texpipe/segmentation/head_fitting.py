"""Fitting the heads, and finding which changes to the examples they can bear."""

from copy import copy
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from texpipe.core.workers import Workers
from texpipe.segmentation.features import Maps, values_at
from texpipe.segmentation.folds import FOLDS, NEVER
from texpipe.segmentation.heads import Head, HeadGroup, Recipe, Table
from texpipe.segmentation.lessons import Lessons
from texpipe.segmentation.novelty import Cells, cells_of
from texpipe.segmentation.settings import Budget
from texpipe.segmentation.views import MOSAIC_SIDE, SIDE, VIEWS, View, Viewer, Window

_ROWS_PER_STEP = 80  # Labelled pixels in the heads' table, for each step of their training.
_STROKE_STEPS, _STROKE_VIEWS = 120, 0.55
_FINE_STEPS = (0.08, 0.14), (300, _STROKE_STEPS)  # By the tones' misses. Where they are few, borders are what is left.
_TRIAL_STEPS, _PLAIN_MISSES = 60, 0.22
_GUESSED_ROWS = 0.8  # Their share of the table, if every window has guesses.
_REGIONS = 6
_RELIT, _TURNED = View(light=1), View(is_transposed=True)
_MOSAIC_VIEWS = (View(), _RELIT, _TURNED._replace(light=1), _RELIT, _RELIT, _TURNED)


class Clues(NamedTuple):
    """What the examples' classes depend on, and so must not be varied."""

    direction: bool
    light: bool
    size: bool
    levels: bool  # Grey levels alone all but tell the classes, in every image.
    tone_misses: float  # From 0 to 1, which is chance.


class Heads(NamedTuple):
    by_expert: list[list[Head]]  # Each has one head without each fold, and last one with all labels.
    clues: Clues
    pasted_cells: list[Cells]  # Of the mosaics, if any.


class _Rows(NamedTuple):
    values: torch.Tensor
    depths: list[int]
    classes: np.ndarray  # (folds + 1, n), for each head.
    folds: np.ndarray
    changes: np.ndarray  # (3, n): whether it was turned, relit and zoomed.

    @classmethod
    def of(cls, maps: Maps, places: np.ndarray, classes: np.ndarray, folds: np.ndarray, view: View) -> _Rows:
        changes = np.array([[view.is_turned], [view.light], [view.zoom]], bool).repeat(len(folds), axis=1)
        values, depths = values_at(maps, *maps[0].new_tensor(places.copy())), [each.shape[1] for each in maps]
        return cls(values, depths, np.broadcast_to(classes, (FOLDS + 1, len(folds))), folds, changes)


def _drawn(labels: np.ndarray, counts: np.ndarray, rows: float, random: np.random.Generator) -> np.ndarray:
    """A window's part of `rows` flat positions, drawn by the root of their class's share of all `counts`."""
    chances = rows / np.sqrt(counts.clip(1)) / np.sqrt(counts).sum()
    positions = np.flatnonzero(labels >= 0)
    return positions[random.random(len(positions)) < chances[labels.take(positions)]]


class HeadFitting:
    def __init__(self, lessons: Lessons, viewer: Viewer, budget: Budget, workers: Workers) -> None:
        self.lessons, self.viewer, self.budget, self.workers = lessons, viewer, budget, workers
        guesses = [window.guesses[-1] for window in lessons.windows if window.guesses is not None]
        self.classes, self.counts, self.is_sparse = lessons.classes, lessons.counts, lessons.is_sparse and not guesses
        self.guessed_counts = np.sum([np.bincount(each[each >= 0], minlength=self.classes) for each in guesses], axis=0)
        self.guessed_share = _GUESSED_ROWS * sum(each.size for each in guesses) / lessons.area
        self.is_grey = viewer.features.levels.profile.channels == 1
        self.rows = max(_ROWS_PER_STEP * budget.head_steps, 300 * self.classes)
        self.pasted_cells: dict[int, Cells] = {}

    def _sample(self, window: Window, rows: float, random: np.random.Generator) -> tuple[np.ndarray, ...]:
        """Flat positions, with their classes and folds."""
        positions = _drawn(window.labels, self.counts, (1 - self.guessed_share) * rows, random)
        if window.guesses is None:
            return positions, window.labels.take(positions), window.folds.take(positions)
        more = _drawn(window.guesses[-1], self.guessed_counts, self.guessed_share * rows, random)
        positions, near = np.r_[positions, more], window.folds_near()
        folds = np.where(window.labels >= 0, window.folds, np.where(near == FOLDS, NEVER, near))
        return positions, window.guesses.reshape(FOLDS + 1, -1)[:, positions].clip(0), folds.take(positions)

    def _rows_of_view(self, index: int, turn: int, views: int) -> _Rows:
        window, random = self.lessons.windows[index], np.random.default_rng([self.viewer.seed, index, turn])
        view = turn and 1 + (index * (views - 1) + turn - 1) % (self.budget.views - 1)
        positions, classes, folds = self._sample(window, self.rows / views, random)
        is_kept = self.viewer.keeps_all or (not view and index < len(self.lessons.checked))
        maps, places = self.viewer.turned(window, view, np.array(divmod(positions, window.labels.shape[1])), is_kept)
        return _Rows.of(maps, places, classes, folds, VIEWS[view])

    def _rows_of_mosaic(self, number: int, count: int) -> _Rows:
        random, view = np.random.default_rng([self.viewer.seed, number]), _MOSAIC_VIEWS[number % len(_MOSAIC_VIEWS)]
        rounds = -(-count * _REGIONS // self.classes)  # The classes take turns, in ever new company.
        order = np.random.default_rng(self.viewer.seed).random((rounds, self.classes)).argsort(axis=1).ravel()
        classes = order[number * _REGIONS :][:_REGIONS]
        shares = np.array([window.counts for window in self.lessons.windows]) / self.counts
        windows = [self.lessons.windows[random.choice(len(shares), p=shares[:, each])] for each in classes]
        maps, labels, folds = self.viewer.mosaic(windows, view, random)
        self.pasted_cells[number] = Cells(number, *cells_of(maps, np.s_[0:MOSAIC_SIDE, 0:MOSAIC_SIDE], labels >= 0))
        positions = random.permutation(np.flatnonzero(labels >= 0))[: self.rows // count]
        return _Rows.of(
            maps, np.array(divmod(positions, MOSAIC_SIDE)), labels.take(positions), folds.take(positions), view
        )

    def _table(self, share: float) -> tuple[Table, np.ndarray, np.ndarray]:
        """The heads' examples, with each one's fold and changes."""
        if self.lessons.is_pasted:
            count = max(min(4 * self.budget.views, self.budget.views * self.classes), 2 * self.classes)
            jobs = [partial(self._rows_of_mosaic, number, count) for number in range(count)]
        else:  # With many windows, each is seen in fewer ways.
            area = self.budget.viewed * SIDE**2 * (_STROKE_VIEWS if self.lessons.is_sparse else 1)
            views = int(np.clip(area / self.lessons.area, 2, self.budget.views))
            jobs = [
                partial(self._rows_of_view, index, turn, views)
                for index, turn in np.ndindex(len(self.lessons.windows), views)
            ]
        parts = self.workers.map(lambda job: job(), jobs, share)
        values, classes = torch.cat([each.values for each in parts]), np.hstack([each.classes for each in parts])
        table = Table(values, torch.from_numpy(classes).to(values.device).long(), parts[0].depths)
        return table, np.hstack([each.folds for each in parts]), np.hstack([each.changes for each in parts])

    def _train(self, table: Table, recipe: Recipe, is_shown: np.ndarray) -> HeadGroup:
        shown = torch.from_numpy(is_shown).to(table.values.device)
        group = HeadGroup(table, recipe, shown, self.classes, self.viewer.seed)
        group.train(lambda: self.workers.advance(0))
        return group

    def _recipes(self, depths: list[int], tone_misses: float = 1) -> list[Recipe]:
        """For the heads on tones, on the finest maps, and on all maps."""
        steps, (width, second) = self.budget.head_steps, self.budget.head_widths
        tones = Recipe([self.viewer.features.tones], width=16, steps=_STROKE_STEPS, rate=0.06)
        fine = Recipe(depths[:2], width=32, steps=_STROKE_STEPS, rate=0.025)
        wide = Recipe(depths, max(width, min(2 * self.classes, 128)), steps, rate=0.02, noise=0.5, dropped=0.2)
        if self.is_sparse:
            # The pixels of a stroke are near copies, which long training would learn by heart from rich features.
            fine = fine._replace(steps=int(np.interp(tone_misses, *_FINE_STEPS)))
            return [
                tones,
                fine,
                wide._replace(noise=1.4, steps=_STROKE_STEPS) if self.viewer.features.backbones else wide,
            ]
        if not self.lessons.is_pasted:
            fine = fine._replace(depths=depths[:3], width=width, steps=2 * steps, second_width=second)
        return [tones, fine, wide._replace(second_width=second)]

    def _clues(self, table: Table, folds: np.ndarray, changes: np.ndarray) -> Clues:
        """A change is left out if heads that never saw it miss some class's held-out labels far less often."""
        halves, table = np.where(folds == NEVER, NEVER, folds % 2), copy(table)
        table.classes = table.classes[-1]
        ways = [np.ones(len(folds), bool), *~changes]
        is_shown = np.stack([way & (halves != half) for way in ways for half in (0, 1)])
        rows = np.flatnonzero(~changes.any(axis=0) & (halves != NEVER))
        truth = table.classes.cpu().numpy()[rows]
        counts = np.bincount(truth, minlength=self.classes).clip(1)

        def misses(recipe: Recipe) -> list[np.ndarray]:
            trial = self._train(table, recipe._replace(width=16, steps=_TRIAL_STEPS, noise=recipe.noise / 2), is_shown)
            found = trial.predictions(rows).reshape(len(ways), 2, -1)[:, halves[rows], np.arange(len(rows))]
            return [np.bincount(truth[own != truth], minlength=self.classes) / counts for own in found]

        tones, wide = self.workers.map(misses, self._recipes(table.depths)[::2])
        varied, *others = (min(pair, key=np.sum) for pair in zip(tones, wide, strict=True))
        direction, light, size = (
            bool((varied - each).max() > 0.15 and each.sum() < 0.5 * varied.sum()) for each in others
        )
        chance = 1 - 1 / self.classes
        is_plain = (tone_misses := float(tones[2].mean() / chance)) < _PLAIN_MISSES
        is_all_tone = is_plain and bool(wide[0].mean() > chance / 2)
        levels = is_plain and self.is_grey and self.lessons.split.kind == "images"
        return Clues(direction, light or is_all_tone, size, levels, tone_misses)

    def run(self, share: float, clues: Clues | None = None) -> Heads:
        """`share` is its part of the whole fit. `clues` are found, unless they are given."""
        table, folds, changes = self._table(0.75 * share)
        clues, is_relit = clues or self._clues(table, folds, changes), changes[1]
        is_allowed = ~changes[list(clues[:3])].any(axis=0)
        is_shown = np.stack([is_allowed & (folds != fold) for fold in range(FOLDS + 1)])
        # For the tones, grey levels count as they are, but hues drift.
        rows = [is_shown & ~(is_relit & self.is_grey), is_shown & ~(is_relit & clues.levels), is_shown]
        jobs = list(zip(self._recipes(table.depths, clues.tone_misses), rows, strict=True))
        # The slowest goes first.
        trained = self.workers.map(lambda job: self._train(table, *job).heads(), jobs[::-1], 0.25 * share)
        return Heads(trained[::-1], clues, [self.pasted_cells[number] for number in sorted(self.pasted_cells)])
