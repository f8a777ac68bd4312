"""What held-out labels decide of a mix of experts: how common each class is, the clean-up, and how good it all is."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy import optimize
from skimage.measure import label

from texpipe.core.tiling import tiles
from texpipe.core.workers import Workers
from texpipe.segmentation.committee import Blend
from texpipe.segmentation.edges import edge_step, snapped
from texpipe.segmentation.examples import MASKED, UNLABELLED
from texpipe.segmentation.held_out import HeldOut, labels_at, scores_at
from texpipe.segmentation.mixing import choose_mix
from texpipe.segmentation.shares import COUNTED_PIXELS, agreement, class_shares, matching_offsets, softmax
from texpipe.segmentation.smoothing import FULL_SMOOTHING, smoothed
from texpipe.segmentation.validation import Place

_FITTED_PIXELS = 4000
_DENSE = 0.8  # From this share labelled on, the labels themselves tell the classes' shares and sizes.
_PRICES = (0.0, 2.0, 6.0, FULL_SMOOTHING)
_EDGE_LOSS = 0.15  # Of a class's held-out recall.
_SURE, _SURE_LOSS = 0.9, 0.04
_LARGEST_MIN_REGION, _MIN_REGION_FROM_STROKES = 100, 4
_PLACE_SIDE, _PLACES = 128, 4


class Calibration(NamedTuple):
    blend: Blend
    even: Blend  # As if all classes were equally common.
    confusion: np.ndarray
    worst: list[Place]
    unsure: list[Place]
    predicted: list[np.ndarray]  # For each window.


def mean_iou(confusion: np.ndarray) -> float:
    """Over the classes that were scored."""
    true, hits = confusion.sum(axis=1), confusion.diagonal()
    return float(np.mean(hits[true > 0] / (true + confusion.sum(axis=0) - hits)[true > 0])) if true.any() else 0


def _even_sample(windows: Sequence[HeldOut], classes: int) -> list[np.ndarray]:
    """Each window's flat positions of scored pixels, about as many of each class."""
    random, positions = np.random.default_rng(0), [np.flatnonzero(each.is_scored) for each in windows]
    labels = [each.labels.take(own) for each, own in zip(windows, positions, strict=True)]
    chances = max(_FITTED_PIXELS / classes, 100) / np.bincount(np.concatenate(labels), minlength=classes).clip(1)
    return [own[random.random(len(own)) < chances[known]] for own, known in zip(positions, labels, strict=True)]


def _confusion(windows: Sequence[HeldOut], found: Sequence[np.ndarray], shares: np.ndarray) -> np.ndarray:
    """Rows are weighted to the classes' shares, so that strokes stand for whole images."""
    classes = len(shares)
    pairs = [
        each.labels[each.is_scored].astype(int) * classes + own[each.is_scored]
        for each, own in zip(windows, found, strict=True)
    ]
    counts = np.bincount(np.concatenate(pairs), minlength=classes**2).reshape(classes, classes)
    return counts * (counts.sum() * shares / counts.sum(axis=1).clip(1))[:, None]


def _winners(scores: torch.Tensor) -> np.ndarray:
    return scores.max(dim=0).indices.numpy()


def _choose_smoothing(
    windows: Sequence[HeldOut], evidence: Sequence[torch.Tensor], shares: np.ndarray, is_dense: bool, workers: Workers
) -> float:
    """The highest price that held-out labels bear. Strokes miss small things, so no class may lose its sure pixels."""
    classes, sure = len(shares), []
    for window, own in zip(windows, evidence, strict=True):
        sure.append((own.amax(dim=0).numpy() > np.log(_SURE)) & (window.labels != MASKED))
    jobs = [(price, own, window.borders) for price in _PRICES for own, window in zip(evidence, windows, strict=True)]
    found = workers.map(lambda job: _winners(smoothed(job[1], job[2], job[0])), jobs)
    plain, scores = found[: len(windows)], []
    before = np.concatenate([own[is_sure] for own, is_sure in zip(plain, sure, strict=True)])
    for start in range(0, len(found), len(windows)):
        after = np.concatenate([own[is_sure] for own, is_sure in zip(found[start:], sure, strict=False)])
        lost = np.bincount(before[before != after], minlength=classes) / np.bincount(before, minlength=classes).clip(1)
        score = mean_iou(_confusion(windows, found[start : start + len(windows)], shares))
        scores.append(score if is_dense or lost.max() <= _SURE_LOSS else -1)
    tolerance = 0.0005 if is_dense else 0.002
    return max(price for price, score in zip(_PRICES, scores, strict=True) if score >= max(scores) - tolerance)


def _min_regions(windows: Sequence[HeldOut], count: int, most: int) -> np.ndarray:
    """For each class, half the size of the small ones among its labelled regions."""
    sizes, classes = [], []
    for window in windows:
        regions = label(window.labels.clip(UNLABELLED), background=UNLABELLED)
        own, size = np.full(regions.max() + 1, UNLABELLED), np.bincount(regions.ravel())
        own[regions] = window.labels
        own[np.r_[regions[[0, -1]].ravel(), regions[:, [0, -1]].ravel()]] = UNLABELLED  # These may go on outside.
        sizes.append(size[own >= 0])
        classes.append(own[own >= 0])
    size, own = np.concatenate(sizes), np.concatenate(classes)
    small = [np.quantile(size[own == each], 0.05) // 2 if each in own else most for each in range(count)]
    return np.minimum(small, most).astype(int)


def _sharpness(scores: np.ndarray, truth: np.ndarray, shares: np.ndarray) -> float:
    """The factor on scores (N, n) that makes them honest probabilities, where classes have these shares."""
    worth = (shares / np.bincount(truth, minlength=len(shares)).clip(1))[truth]

    def surprise(log_factor: float) -> float:
        right = softmax(np.exp(log_factor) * scores)[truth, np.arange(len(truth))]
        return -worth @ np.log(right + 1e-6) + 1e-3 * log_factor**2

    return float(np.exp(optimize.minimize_scalar(surprise, bounds=(-3, 1.5), options={"xatol": 0.01}).x))


def _places(windows: Sequence[HeldOut], found: Sequence[np.ndarray], heats: Sequence[np.ndarray]) -> list[Place]:
    """The small tiles with the most heat."""
    ranked = []
    for window, own, heat in zip(windows, found, heats, strict=True):
        for (rows, columns), _, _ in tiles(heat.shape, _PLACE_SIDE, remainder="even"):
            if total := heat[rows, columns].sum():
                top, left = window.corner[0] + rows.start, window.corner[1] + columns.start
                ranked.append((-total, Place(window.example, top, left, own[rows, columns].copy())))
    return [place for _, place in sorted(ranked, key=lambda each: each[0])[:_PLACES]]


def _scores(windows: Sequence[HeldOut], blend: Blend, workers: Workers) -> list[torch.Tensor]:
    return workers.map(lambda each: blend.cleaned(each.evidence(blend), each.brightness, each.borders), windows)


def _with_edges(windows: Sequence[HeldOut], blend: Blend, workers: Workers) -> Blend:
    """With borders moved onto edges, unless held-out strokes show that some class is itself a rim."""
    step = edge_step([each.brightness for each in windows], [each.labels != MASKED for each in windows])
    before = [_winners(each) for each in _scores(windows, blend, workers)]
    after = [
        snapped(torch.from_numpy(own)[None], each.brightness, step)[0].numpy()
        for own, each in zip(before, windows, strict=True)
    ]
    plain, moved = (_confusion(windows, found, np.ones(blend.offsets.shape[1])) for found in (before, after))
    losses = (plain - moved).diagonal() / plain.sum(axis=1).clip(1)
    return blend if losses.max() > _EDGE_LOSS else blend._replace(edge_step=step)


def _with_areas(windows: Sequence[HeldOut], blend: Blend, is_dense: bool, workers: Workers) -> tuple[Blend, np.ndarray]:
    """The blend with offsets that give each class its share of the pixels, and with smoothing; and those shares."""
    random, kept = np.random.default_rng(0), [np.flatnonzero(each.labels != MASKED) for each in windows]
    chance = COUNTED_PIXELS / sum(map(len, kept))
    counted = [own[random.random(len(own)) < chance] for own in kept]
    if is_dense:
        counted = [own[each.labels.take(own) >= 0] for each, own in zip(windows, counted, strict=True)]
    evidence = scores_at(_scores(windows, blend, workers), counted)
    is_guessed = windows[0].guessed is not None
    labels = labels_at([each._replace(labels=each.guessed) for each in windows] if is_guessed else windows, counted)
    shares = class_shares(evidence, labels)
    sources = np.repeat([each.example for each in windows], list(map(len, counted)))
    trust = agreement(evidence, labels, sources) if is_dense or is_guessed else 1
    blend = blend._replace(offsets=trust * (blend.offsets + matching_offsets(evidence, shares)))
    if any(each.is_scored.any() for each in windows):
        blend = blend._replace(
            smoothing=_choose_smoothing(windows, _scores(windows, blend, workers), shares, is_dense, workers)
        )
    if blend.smoothing and is_dense:  # Smoothing takes from thin classes.
        more = matching_offsets(scores_at(_scores(windows, blend, workers), counted), shares)
        blend = blend._replace(offsets=blend.offsets + trust * more.clip(-1, 1) / 2)
    return blend if is_dense or is_guessed else _with_edges(windows, blend, workers), shares


def calibrate(windows: Sequence[HeldOut], classes: int, are_textures: bool, workers: Workers) -> Calibration:
    """Whole textures tell nothing of shares or sizes, so their classes count alike and their regions are large."""
    sample = _even_sample(windows, classes)
    truth = labels_at(windows, sample)
    is_dense = sum((each.labels >= 0).sum() - _DENSE * (each.labels != MASKED).sum() for each in windows) > 0
    even, are_flat = choose_mix(windows, sample, are_textures, is_dense)
    if are_textures:
        blend, shares = even._replace(smoothing=0.0 if are_flat else FULL_SMOOTHING), np.full(classes, 1 / classes)
    else:
        blend, shares = _with_areas(windows, even, is_dense, workers)
    knows_sizes = blend.smoothing == FULL_SMOOTHING or (is_dense and not are_textures)
    least = _min_regions(windows, classes, _LARGEST_MIN_REGION if knows_sizes else _MIN_REGION_FROM_STROKES)
    scores = _scores(windows, blend, workers)
    blend = blend._replace(
        sharpness=_sharpness(scores_at(scores, sample), truth, shares) if len(truth) else 1.0,
        min_region=least if is_dense else int(least.min()),  # A class's strokes do not show how small it gets.
    )
    found, misses, doubts = [], [], []
    for window, own in zip(windows, scores, strict=True):
        best, winners = (blend.sharpness * own).softmax(dim=0).max(dim=0)
        found.append(np.where(window.labels == MASKED, UNLABELLED, winners.numpy()).astype(np.int16))
        misses.append(window.is_scored & (found[-1] != window.labels))
        doubts.append((1 - best.numpy()) * (window.labels == UNLABELLED))
    if is_dense:  # Then the scored pixels speak for themselves.
        shares = np.bincount(np.concatenate([each.labels[each.is_scored] for each in windows]), minlength=classes)
        shares = shares / max(int(shares.sum()), 1)
    worst, unsure = (_places(windows, found, heats) for heats in (misses, doubts))
    even = blend._replace(offsets=even.offsets)
    return Calibration(blend, even, _confusion(windows, found, shares), worst, unsure, found)
