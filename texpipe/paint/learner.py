"""Keeping a model in step with a project's strokes, in the background.

One thread drafts a model at once. When the painting pauses, another fits it in full and looks for places to label.
"""

import logging
import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from functools import partial
from threading import Lock, Thread
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from texpipe.core.errors import InputError, collect, explain
from texpipe.core.tiling import Window
from texpipe.measurement.classes import class_scores
from texpipe.paint.changes import Changes
from texpipe.paint.maps import SIDE, tile_window
from texpipe.paint.project import Painted, Project, Spot
from texpipe.segmentation.suggestions import doubt_of, ranked, worths_in

if TYPE_CHECKING:
    from texpipe.segmentation.live import LiveSegmenter, Preview

MOST_TILES = 128  # That the preview learns from, and that are searched for places.
_MARGIN = 32
_BLOCK = 3  # Neighbouring tiles, up to this many a side, are one example.
_LEVEL_TILES, _FEW_TILES, _PLACES = 8, 4, 8
_PAUSE_SECONDS, _STROKE_SECONDS = 0.8, 6


class Published(NamedTuple):
    preview: Preview
    version: int
    revision: int  # Of the strokes that it has learned. -1 if it has yet to see some.
    is_settled: bool


def _chosen(painted: dict[Spot, Painted], values: Sequence[int]) -> list[Spot]:
    """The latest tiles first, with the classes taking turns."""
    queues = [[spot for spot, each in reversed(painted.items()) if each.counts[value]] for value in values]
    turns = (queue[turn] for turn in range(MOST_TILES) for queue in queues if turn < len(queue))
    return list(dict.fromkeys(turns))[:MOST_TILES]


class Learner:
    def __init__(self, project: Project, changes: Changes, backbone: str) -> None:
        self.project, self.changes, self.backbone = project, changes, backbone
        self.published: Published | None = None
        self.problem, self.notice, self.is_loading = "", "", True
        self.scores: dict[str, Any] | None = None
        self._versions, self._looks, self._drafted, self._settled = 0, 0, -1, -1
        self._shown: dict[Spot, tuple[int, tuple[int, ...]]] = {}
        self._promising: list[Spot] = []
        self._searched: dict[Spot, int] = {}
        self._places: list[dict[str, int]] = []
        self._viewed: list[Spot] = []
        self._publishing, self._labelling = Lock(), Lock()
        self._live: LiveSegmenter | None = None
        self._threads = [Thread(target=each, daemon=True) for each in (self._keep_drafting, self._keep_settling)]

    def start(self) -> None:
        for thread in self._threads:
            thread.start()

    def join(self) -> None:
        for thread in self._threads:
            thread.join()

    @property
    def live(self) -> LiveSegmenter:
        if self._live is None:
            from texpipe.segmentation.live import LiveSegmenter

            tiles = (collect([], self._tile, spot) for spot in self._spread(_LEVEL_TILES))
            self._live = LiveSegmenter([tile[0] for tile in tiles if tile], self.backbone)
            self.notice = self._live.notice
        return self._live

    def _spread(self, count: int) -> list[Spot]:
        """Up to `count` tiles, shared evenly among the images. The same ones each time."""
        random, spots = np.random.default_rng(0), []
        images = random.permutation(len(self.project.paths))[:count].tolist()
        for image in images:
            if not self.changes.is_over and (shape := collect([], self.project.shape, image)):
                grid = (shape[0], *(-(-side // SIDE) for side in shape[1:]))
                numbers = random.choice(math.prod(grid), min(math.prod(grid), count // len(images)), replace=False)
                spots += [Spot(image, *place) for place in np.transpose(np.unravel_index(numbers, grid)).tolist()]
        return spots

    def _tile(self, spot: Spot) -> tuple[np.ndarray, Window]:
        """A tile's pixels with a margin, and where it lies within them."""
        place, sizes = tile_window(spot.row, spot.column), self.project.shape(spot.image)[1:]
        rows, columns = (slice(max(each.start - _MARGIN, 0), each.stop + _MARGIN) for each in place)
        down, across = (
            slice(each.start - around.start, min(each.stop, size) - around.start)
            for each, around, size in zip(place, (rows, columns), sizes, strict=True)
        )
        return self.project.source(spot.image).read(spot.plane, rows, columns), (down, across)

    def _labels(self, spot: Spot, window: Window | None = None) -> np.ndarray:
        values = self.project.labels(spot.image, spot.plane, window or tile_window(spot.row, spot.column))
        return np.where(values, values, np.int16(-1))

    def _guarded(self, work: Callable[[], object]) -> None:
        """A fault is shown in the page, and the next stroke tries again."""
        try:
            work()
        except (InputError, OSError, MemoryError) as error:
            self.problem = explain(error)
        except Exception as error:
            logging.getLogger(__name__).exception("The preview failed.")
            self.problem = f"The preview failed ({error!r}). Strokes are still saved."
        self.changes.announce()

    def _publish(self, preview: Preview, revision: int, is_settled: bool) -> None:
        with self._publishing:
            if is_settled and revision != self.project.revision:
                raise CancelledError
            self._versions += 1
            self.published = Published(preview, self._versions, revision, is_settled)
        self.changes.announce()

    def look_at(self, spots: list[Spot]) -> None:
        """Compute these tiles' features ahead of a stroke, and clear the processors for it."""
        self._viewed, self._looks = spots, self._looks + 1
        self.changes.announce()

    def _keep_drafting(self) -> None:
        self._guarded(lambda: self.live)
        self.is_loading = False
        self.changes.announce()
        while self.changes.wait(lambda: self._drafted != self.project.revision or bool(self._viewed)):
            if self._drafted != (revision := self.project.revision):
                self._guarded(partial(self._draft, revision))
                self._drafted = revision
                self.changes.announce()
            elif viewed := self._viewed:
                self._viewed = viewed[1:]
                self._guarded(partial(collect, [], self._prepare, viewed[0]))

    def _prepare(self, spot: Spot) -> None:
        self.live.prepare(self._tile(spot)[0])

    def _draft(self, revision: int) -> None:
        painted, values, self.problem = self.project.painted(), tuple(self.project.classes), ""
        spots = _chosen(painted, values)
        stale = [spot for spot in spots if self._shown.get(spot) != (painted[spot].revision, values)]
        for spot in set(self._shown).difference(spots):
            self.live.forget(spot)
            del self._shown[spot]
        for count, spot in enumerate(stale, 1):
            if self.changes.is_over:
                return
            try:
                self.live.show(spot, *self._tile(spot), self._labels(spot))
                self._shown[spot] = (painted[spot].revision, values)
            except InputError as error:
                self.problem = f"The strokes in {self.project.path_of(spot.image).name} are not used: {error}"
            # A project that was just opened shows results along the way, and new strokes go first.
            if len(stale) - count > _FEW_TILES:
                if count.bit_count() == 1 and (early := self.live.draft()):
                    self._publish(early, -1, False)
                if self.project.revision != revision:
                    return
        if preview := self.live.draft():
            self._publish(preview, revision, False)
        else:
            self.published, self.scores, self._places = None, None, []

    def _keep_settling(self) -> None:
        def is_due() -> bool:
            return bool(self.published) and self._settled != self._drafted == self.project.revision

        while self.changes.wait(is_due):
            self._guarded(self._settle_after_a_pause)

    def _settle_after_a_pause(self) -> None:
        revision, looks = self._drafted, self._looks

        def is_interrupted() -> bool:
            return (self.project.revision, self._looks) != (revision, looks) or self.changes.is_over

        def check(_: float = 0) -> None:
            if is_interrupted():
                raise CancelledError

        self.changes.wait(is_interrupted, _PAUSE_SECONDS)
        try:
            check()
            self._settled = revision
            self._search(self._settle(revision, check), revision, check)
        except CancelledError:
            self._settled = -1
            self.changes.wait(lambda: self.project.revision != revision, _STROKE_SECONDS)

    def _settle(self, revision: int, check: Callable[..., None]) -> Preview:
        blocks: dict[tuple[int, ...], list[Spot]] = defaultdict(list)
        for spot in sorted(self._shown.copy()):
            blocks[*spot[:2], spot.row // _BLOCK, spot.column // _BLOCK].append(spot)
        images, labels = [], []
        for spots in blocks.values():
            check()
            _, _, rows, columns = np.transpose(spots).tolist()
            window = np.s_[min(rows) * SIDE : (max(rows) + 1) * SIDE, min(columns) * SIDE : (max(columns) + 1) * SIDE]
            images.append(self.project.source(spots[0].image).read(spots[0].plane, *window))
            labels.append(self._labels(spots[0], window))
        check()
        preview, validation = self.live.fit(images, labels, check)
        self.scores = None
        if validation:
            is_whole = len({key[0] for key in blocks}) == len(blocks)
            rows = zip(
                preview.classes.tolist(), class_scores(validation.confusion).iou, validation.confusion, strict=True
            )
            self.scores = {
                "revision": revision,
                "heldOut": "regions" if validation.held_out == "images" and not is_whole else validation.held_out,
                "iou": {value: float(iou) for value, iou, row in rows if row.any()},
            }
        self._publish(preview, revision, True)
        return preview

    def _search(self, preview: Preview, revision: int, check: Callable[[], None]) -> None:
        """The tiles that promised most last time go first, so that good places are known early."""
        # Tiles that a search cut short never reached come before those that it passed over.
        spread, painted = self._spread(MOST_TILES), self.project.painted()
        spots = dict.fromkeys([*self._promising, *sorted(spread, key=lambda spot: self._searched.get(spot, -1))])
        worths: dict[Spot, np.ndarray] = {}
        random = np.random.default_rng(revision)
        for spot in spots:
            check()
            tile, self._searched[spot] = collect([], self._tile, spot), revision
            if result := tile and collect([], self.live.label, preview, *tile, "search"):
                worths[spot] = worths_in(result[1], self._labels(spot) >= 0 if spot in painted else None, random)
                places = ranked(worths, _PLACES, revision)
                self._promising = [spot for spot, _ in places]
                self._places = [
                    {"image": own.image, "plane": own.plane, "y": own.row * SIDE + y, "x": own.column * SIDE + x}
                    for own, (y, x) in places
                ]
                self.changes.announce()

    def predict(self, spot: Spot, is_near: bool) -> tuple[int, np.ndarray] | None:
        """A model's version, and (h, w, 2) uint8: each pixel's class value, and its doubt. Near tiles stay at hand."""
        with self._labelling:
            if not (published := self.published):
                return None
            labels, shares = self.live.label(published.preview, *self._tile(spot), "view" if is_near else None)
        doubt = np.rint(255 * doubt_of(shares))
        return published.version, np.stack([labels.clip(0), doubt], axis=2).astype(np.uint8)

    def state(self) -> dict[str, Any]:
        drafted, published = self._drafted, self.published  # In this order, so that the model is never the older.
        return {
            "isLoading": self.is_loading,
            "drafted": drafted,
            "model": published
            and {"version": published.version, "revision": published.revision, "isSettled": published.is_settled},
            "scores": self.scores,
            "places": self._places,
            "problem": self.problem,
            "notice": self.notice,
        }
