"""The defect detector."""

from collections.abc import Callable, Mapping, Sequence
from operator import itemgetter
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from texpipe.backbones import DINOV2
from texpipe.backbones.dinov2 import Dinov2
from texpipe.backbones.integers import has_integer_products
from texpipe.backbones.rounding import RoundingDinov2
from texpipe.backbones.weights import NotAtHand, Weights
from texpipe.classification.duplicates import Likeness, find_sources
from texpipe.core.arrays import Batch, as_batch, as_image, as_masks
from texpipe.core.device import resolve_device
from texpipe.core.errors import InputError
from texpipe.core.intensity import MIN_SIDE, Facts, Profile, bounding_box, training_profile
from texpipe.core.progress import progress_bar
from texpipe.core.tiling import Tile, tiles
from texpipe.core.workers import side_by_side
from texpipe.descriptors.base import Masks
from texpipe.detection.committee import Committee
from texpipe.detection.features import BLOCKS, CELL, Maps
from texpipe.detection.lessons import MOST_IMAGES, Gallery, Lessons
from texpipe.detection.outlines import JUST_BELOW, at_half_height, narrow
from texpipe.detection.settings import DetectorSettings
from texpipe.detection.threshold import (
    PLAIN_RIM,
    HeldOut,
    Threshold,
    choose_threshold,
    rim_factors,
    rim_weights,
    suspects_among,
    tail_of,
)
from texpipe.detection.viewer import View, Viewer, centres
from texpipe.detection.windows import Windows
from texpipe.io.store import under_prefix, with_prefix
from texpipe.io.stored import State, StoredModel

_DEFAULTS = DetectorSettings()
_FOLDS = 5
_SEARCHES = 2  # For suspects. One may hide behind another until that is left out.

Masked = tuple[np.ndarray, np.ndarray | None]


class Finding(NamedTuple):
    score: float
    heat: np.ndarray  # (H, W), whose highest value is the score.
    worst: np.ndarray  # The patch around that value.
    nearest: np.ndarray  # The good patch that is most like it.


class _Scored(NamedTuple):
    cells: np.ndarray  # (h, w), -inf where left out.
    row: torch.Tensor  # The features of the highest.


def _view(image: np.ndarray, mask: np.ndarray | None, facts: Facts | None = None) -> View:
    box, level = bounding_box(mask), (facts or Facts.of(image, mask)).level
    return View(image[box], None if mask is None or mask[box].all() else mask[box], level)


def _between_centres(cells: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Linear interpolation, in which each cell's own value stands at its centre."""
    for length in shape[1::-1]:
        places = np.interp(np.arange(length), centres(length), np.arange(cells.shape[1]))
        before, lines = places.astype(int), np.ascontiguousarray(cells.T)
        cells = np.diff(lines, axis=0, append=lines[-1:])[before]
        cells *= (places - before).astype(np.float32)[:, None]
        cells += lines[before]
    return cells


def _quarters(view: View) -> list[View]:
    """Parts of a lone good image, which stand in for other images."""
    image, mask, level = view
    cut = tiles(image.shape, max(max(image.shape[:2]) // 2 + 1, 2 * MIN_SIDE), remainder="even")
    parts = (View(image[tile.place], None if mask is None else mask[tile.place], level) for tile in cut)
    return [part for part in parts if part.mask is None or part.mask.any()]


class DefectDetector(StoredModel, BaseEstimator):
    """Learns what is normal from good images alone, and finds the flaws in others.

    Parameters
    ----------
    false_alarm_rate : the share of good images that may be flagged
    pretrained : whether to use DINOv2. If its weights are not at hand, the detector says so in `notice_`.

    Attributes
    ----------
    threshold_ : its `rate` and `interval` are the false alarms that the good images support
    held_out_scores_ : each good image's score, by a model that was fitted without its source
    suspects_ : the indices of good images that seem to have a flaw, and were left out
    """

    kind = "detector"

    def __init__(
        self,
        false_alarm_rate: float = _DEFAULTS.false_alarm_rate,
        pretrained: bool = _DEFAULTS.pretrained,
        random_state: int = 0,
        device: str = "auto",
    ) -> None:
        self.false_alarm_rate = false_alarm_rate
        self.pretrained = pretrained
        self.random_state = random_state
        self.device = device

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = True
        return tags

    @property
    def profile_(self) -> Profile:
        return self.viewer_.profile

    def fit(self, images: Batch, y: None = None, groups: ArrayLike | None = None, masks: Masks = None) -> Self:
        """`groups` names each image's source, such as its part or roll. Copies and overlaps are found unaided."""
        if y is not None and np.any(np.asarray(y, object)):
            raise InputError("A detector takes good images alone, and no labels. Pass groups and masks by name.")
        pairs = list(zip(as_batch(images), as_masks(masks, images), strict=True))
        given = np.full(len(pairs), "") if groups is None else np.asarray(groups, object)
        if given.shape != (len(pairs),):
            raise InputError(f"There are {len(pairs)} images, and each needs one group if any has.")
        return self.fit_reading(pairs.__getitem__, given.tolist())

    def _network(self) -> Dinov2 | None:
        try:
            weights = Weights.load(DINOV2)
        except NotAtHand as error:
            self.notice_ = f"{error} The detector uses only its own features, which is usually less accurate."
            return None
        # A model that has not met the rounding's noise must never meet it.
        kind = RoundingDinov2 if has_integer_products(resolve_device(self.device)) else Dinov2
        return kind(Dinov2(weights).shortened(max(BLOCKS)).weights.compact())

    def fit_reading(self, read: Callable[[int], Masked], groups: Sequence[Any]) -> Self:
        """`fit` for checked images (H, W, C) with their masks, which are read one at a time, as they are needed."""
        settings = DetectorSettings.checked({name: getattr(self, name) for name in DetectorSettings.model_fields})
        self._forget_examples()
        facts, likenesses, shapes = [], [], []
        for image, mask in map(read, range(len(groups))):
            facts.append(Facts.of(image, mask))
            likenesses.append(Likeness.of(image, mask, facts[-1].channels == 1))
            shapes.append(image[bounding_box(mask)].shape)
        profile, network = training_profile(facts), self._network() if settings.pretrained else None
        sources = find_sources(np.zeros(len(facts), int), groups, likenesses)[0]
        parts = _quarters(_view(*read(0), facts[0])) if len(facts) == 1 else []
        shapes = [part.image.shape for part in parts] or shapes
        self.viewer_ = Viewer.suited(profile, facts, [each.pixels for each in likenesses], network, shapes)
        held_out = self._learn(
            lambda at: parts[at] if parts else _view(*read(at), facts[at]),
            sources if sources.any() else np.arange(len(shapes)),
            [height * width for height, width, _ in shapes],
        )
        threshold, self.suspects_ = choose_threshold(held_out, settings.false_alarm_rate), held_out.suspects
        self.threshold_ = threshold if sources.any() else threshold._replace(rate=0.5, interval=(0.0, 1.0), sources=1)
        self.held_out_scores_ = held_out.scores.reshape(len(facts), -1).max(axis=1) - threshold.value
        return self

    def _learn(self, view_of: Callable[[int], View], sources: np.ndarray, areas: Sequence[int]) -> HeldOut:
        seed, device = self.random_state, resolve_device(self.device)
        random = np.random.default_rng(seed)
        folds = random.permutation(sources.max() + 1)[sources] % _FOLDS
        # Of many images only some are learned from, and one of each fold comes first.
        order = np.argsort(random.random(len(folds)) - np.isin(np.arange(len(folds)), np.unique(folds, True)[1]))
        taught = np.sort(order[:MOST_IMAGES])
        lessons = Lessons.gather(self.viewer_, view_of, taught.tolist(), sum(areas[at] for at in taught), device, seed)

        def without(suspects: np.ndarray) -> HeldOut:
            (good, odd), flawed, usual = (
                [rows.without(suspects) for rows in each]
                for each in ((lessons.good, lessons.odd), lessons.flawed, lessons.usual)
            )
            flawed = [rows for rows in flawed if len(rows.values)]
            self.committee_ = Committee.fit(good, odd, flawed, usual, folds, seed)
            self.gallery_ = lessons.gallery(suspects)
            self.rim_ = PLAIN_RIM
            with progress_bar() as bar:
                images = bar.track(range(len(folds)), description="holding out")
                maps = [self._score(view_of(at), folds[at], lessons.known, at).cells for at in images]
            self.rim_ = rim_factors([each for at, each in enumerate(maps) if at not in suspects])
            maps = [each * rim_weights(each.shape, self.rim_) for each in maps]
            tail = tail_of(maps)
            scores = np.array([each.max() for each in maps]) - tail * np.log(np.divide(areas, max(areas)))
            return HeldOut(scores, sources, suspects, tail, self.committee_.plain_flaw(flawed, folds), areas)

        held_out = without(np.empty(0, int))
        for _ in range(_SEARCHES):
            suspects = suspects_among(held_out.scores, held_out.tail)
            # It takes two other sources to vouch against them.
            if len(suspects) <= len(held_out.suspects) or len(np.unique(np.delete(folds, suspects))) < 2:
                break
            held_out = without(suspects)
        return held_out

    def _score(
        self, view: View, member: int | None = None, known: Mapping[tuple[int, int], Maps] = {}, image: int = 0
    ) -> _Scored:
        kept, device = view.kept_cells(), resolve_device(self.device)
        cells, weights = np.full(kept.shape, -np.inf, np.float32), rim_weights(kept.shape, self.rim_)

        def fill(numbered: tuple[int, Tile]) -> tuple[float, torch.Tensor]:
            number, tile = numbered
            maps = known.get((image, number)) or self.viewer_.maps(view, tile, device)
            heat = np.full(maps.grid, -np.inf, np.float32)
            heat[tile.inner] = np.where(kept[tile.place], self.committee_.heat(maps, member)[tile.inner], -np.inf)
            heat *= weights[tile.window]
            cells[tile.place] = heat[tile.inner]
            return float(heat.max()), maps.row_at(int(heat.argmax()))

        peaks = side_by_side(fill, [*enumerate(self.viewer_.tiles(view))])
        return _Scored(cells, max(peaks, key=itemgetter(0))[1])

    def _above_threshold(self, view: View) -> _Scored:
        self.viewer_.check(view)
        cells, row = self._score(view)
        return _Scored(cells - np.float32(self.threshold_.at(view.area)), row)

    def examine(self, image: np.ndarray, mask: np.ndarray | None) -> Finding:
        """For a checked image (H, W, C) and its mask."""
        cells, row = self._above_threshold(view := _view(image, mask))
        lowest = min(cells[np.isfinite(cells)].min(), np.float32(0))
        shaped = at_half_height(cells.clip(lowest), self.threshold_.at(view.area), self.viewer_.windows.most)
        heat = _between_centres(shaped, view.image.shape)
        if mask is not None:
            heat, inside = np.empty(mask.shape, np.float32), heat
            heat[bounding_box(mask)] = inside
            heat[~mask] = min(inside.min(), JUST_BELOW)
        narrow(heat, image, np.broadcast_to(True, heat.shape) if mask is None else mask)
        distances = ((torch.from_numpy(self.gallery_.rows) - row) / self.committee_.heads.scale).norm(dim=1)
        peak = np.array(divmod(int(heat[bounding_box(mask)].argmax()), view.image.shape[1])) // CELL
        worst = self.viewer_.patch(view, peak.tolist())
        return Finding(float(cells.max()), heat, worst, self.gallery_.patches[distances.argmin()])

    def _checked(self, images: Batch, masks: Masks) -> list[Masked]:
        check_is_fitted(self)
        pairs = list(zip(as_batch(images), self._kept(images, masks), strict=True))
        self.profile_.check([Facts.of(*pair) for pair in pairs])
        return pairs

    def decision_function(self, images: Batch, masks: Masks = None) -> np.ndarray:
        """Each image's score (n,), which is above 0 for a defect."""
        views = [_view(*pair) for pair in self._checked(images, masks)]
        return np.array(side_by_side(lambda view: self._above_threshold(view).cells.max(), views), float)

    def predict(self, images: Batch, masks: Masks = None) -> np.ndarray:
        """Whether each image is defective."""
        return self.decision_function(images, masks) > 0

    def defect_map(self, image: np.ndarray, mask: np.ndarray | None = None) -> np.ndarray:
        """The heat (H, W), which is above 0 on a flaw. Pixels that are left out have its lowest value."""
        as_image(image)
        return self.examine(*self._checked([image], [mask])[0]).heat

    def _state(self) -> State:
        check_is_fitted(self)
        profile, levels, colours, network, windows = self.viewer_
        arrays = with_prefix("committee", self.committee_.arrays()) | with_prefix("gallery", self.gallery_._asdict())
        arrays |= with_prefix("network", network.weights.arrays() if network else {})
        settings = {name: value for name, value in self.get_params().items() if name != "device"}
        return arrays | {"rim": self.rim_, "held_out_scores": self.held_out_scores_}, {
            "settings": settings,
            "profile": profile._asdict(),
            "levels": levels,
            "colours": colours,
            "windows": windows._asdict(),
            "rounds": isinstance(network, RoundingDinov2),
            "threshold": self.threshold_._asdict(),
            "suspects": self.suspects_.tolist(),
        }

    @classmethod
    def _from_state(cls, arrays: Mapping[str, Any], settings: Mapping[str, Any], device: str) -> Self:
        model, weights = cls(**settings["settings"], device=device), under_prefix("network", arrays)
        kind = RoundingDinov2 if settings.get("rounds") else Dinov2
        network = kind(Weights.from_arrays(weights)) if weights else None
        profile, windows = Profile(**settings["profile"]), Windows(**settings["windows"])
        model.viewer_ = Viewer(profile, tuple(settings["levels"]), settings["colours"], network, windows)
        model.committee_ = Committee.from_arrays(under_prefix("committee", arrays))
        model.gallery_ = Gallery(**under_prefix("gallery", arrays))
        model.rim_ = arrays["rim"]
        model.threshold_ = Threshold(**settings["threshold"] | {"interval": tuple(settings["threshold"]["interval"])})
        model.held_out_scores_, model.suspects_ = arrays["held_out_scores"], np.array(settings["suspects"], int)
        return model
