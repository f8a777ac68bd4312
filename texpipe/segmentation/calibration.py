"""What held-out labels decide: the experts' mix, how common each class is, the clean-up, and how good it all is."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy import optimize
from skimage.measure import label

from texpipe.core.tiling import tiles
from texpipe.segmentation.committee import FLOOR, HEADS, Blend
from texpipe.segmentation.edges import edge_step, snapped
from texpipe.segmentation.examples import MASKED, UNLABELLED
from texpipe.segmentation.held_out import HeldOut
from texpipe.segmentation.shares import COUNTED_PIXELS, agreement, class_shares, matching_offsets, softmax
from texpipe.segmentation.smoothing import FULL_SMOOTHING, smoothed
from texpipe.segmentation.validation import Place
from texpipe.segmentation.workers import Workers

PRIOR_WEIGHTS = np.array([0.05, 0.25, 0.45, 0.4])  # By expert.
TEXTURE_WEIGHTS = np.array([0.01, 0.02, 0.5, 0.5])
_WEIGHT_PENALTY, _OFFSET_PENALTY = 0.01, 0.002
_FITTED_PIXELS = 4000
_TONE_SKILLS = (0.65, 0.85, 0.95, 0.99)
_FLAT_SKILL = 0.995
_LEANS = ((0, 0.25, 0.3, 0.6), (0, 0.3, 0.3, 0.1))  # The weights that the tones and the fine head then get first.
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


def _at(maps: Sequence[torch.Tensor], positions: Sequence[np.ndarray]) -> np.ndarray:
    """Values (N, n) of maps (N, h, w) at flat positions."""
    return np.concatenate(
        [each.numpy()[:, *divmod(own, each.shape[2])] for each, own in zip(maps, positions, strict=True)], axis=1
    )


def _labels_at(windows: Sequence[HeldOut], positions: Sequence[np.ndarray]) -> np.ndarray:
    return np.concatenate([each.labels.take(own) for each, own in zip(windows, positions, strict=True)])


def _fit_mix(
    opinions: np.ndarray,
    is_present: np.ndarray,
    truth: np.ndarray,
    prior: np.ndarray,
    stiffness: float = _WEIGHT_PENALTY,
    has_offsets: bool = True,
) -> Blend:
    """The mix of opinions (E, N, n) that foretells `truth` best if all classes are equally common."""
    experts, classes, count = opinions.shape
    counts = np.bincount(truth, minlength=classes)
    worth = 1 / (counts[truth] * np.count_nonzero(counts))
    is_free = (counts > 0) & has_offsets

    def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        gain, tilts, offsets = np.exp(values[0]), values[1 : experts + 1], values[experts + 1 :].reshape(experts, -1)
        weights = (prior * np.exp(tilts))[:, None] * is_present
        weights /= weights.sum(axis=0)
        shifted = opinions + offsets[..., None]
        scores = np.einsum("en,ekn->kn", weights, shifted)
        errors = softmax(gain * scores)
        surprise = -worth @ np.log(errors[truth, np.arange(count)] + 1e-30)
        errors[truth, np.arange(count)] -= 1
        errors *= gain * worth
        along = (errors * scores).sum(axis=0)
        by_tilt = (weights * (np.einsum("kn,ekn->en", errors, shifted) - along)).sum(axis=1)
        penalties = np.r_[
            _OFFSET_PENALTY, np.full(experts, stiffness), np.full(offsets.size, _OFFSET_PENALTY / experts)
        ]
        slopes = np.r_[along.sum(), by_tilt, (weights @ errors.T * is_free).ravel()]
        return surprise + penalties @ values**2, slopes + 2 * penalties * values

    values = optimize.minimize(loss, np.zeros(1 + experts * (1 + classes)), jac=True, method="L-BFGS-B", tol=1e-5).x
    weights = prior * np.exp(values[1 : experts + 1])
    return Blend(weights / weights.sum(), values[experts + 1 :].reshape(experts, -1), float(np.exp(values[0])))


def _skill(opinion: np.ndarray, truth: np.ndarray) -> float:
    """An expert's mean recall, from chance (0) to perfect (1)."""
    counts, chance = np.bincount(truth), 1 / len(opinion)
    recall = (np.bincount(truth, opinion.argmax(axis=0) == truth)[counts > 0] / counts[counts > 0]).mean()
    return (recall - chance) / (1 - chance)


def _leaning(weights: np.ndarray, tone_skill: float) -> np.ndarray:
    """Strokes keep away from borders, and so flatter context. Where tones all but suffice, local heads count more."""
    leans = np.zeros(len(weights))
    leans[:2] = [np.interp(tone_skill, _TONE_SKILLS, each) for each in _LEANS]
    return (1 - leans.sum()) * weights + leans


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


def _mix(
    windows: Sequence[HeldOut], sample: list[np.ndarray], are_textures: bool, is_dense: bool
) -> tuple[Blend, bool]:
    """The experts' blend for equally common classes, and whether whole textures are no more than flat tones."""
    experts, classes = max(len(each.opinions) for each in windows), len(windows[0].opinions[0])
    prior, truth = (TEXTURE_WEIGHTS if are_textures else PRIOR_WEIGHTS)[:experts], _labels_at(windows, sample)
    if not len(truth):  # With nothing held out, the tones are judged on the labels that they learned.
        known = [np.flatnonzero(each.labels >= 0) for each in windows]
        skill = _skill(_at([each.opinions[0] for each in windows], known), _labels_at(windows, known))
        return Blend(_leaning(prior / prior.sum(), 0 if is_dense else skill), np.zeros((experts, classes))), False
    # Where the networks have no opinion, another's fills their place and is not counted.
    filled = [(each.opinions + each.opinions)[:experts] for each in windows]
    opinions = np.stack([_at(maps, sample) for maps in zip(*filled, strict=True)]).clip(FLOOR)
    is_present = np.ones((experts, len(truth)))
    is_present[HEADS:] = np.concatenate(
        [each.has_networks.take(own) for each, own in zip(windows, sample, strict=True)]
    )
    blend, skill = (
        _fit_mix(opinions, is_present, truth, prior, has_offsets=not are_textures),
        _skill(opinions[0], truth),
    )
    if are_textures and skill > _FLAT_SKILL:
        return blend._replace(weights=_leaning(blend.weights, skill)), True
    if not is_dense and skill > _TONE_SKILLS[0]:
        return _fit_mix(opinions, is_present, truth, _leaning(blend.weights, skill), stiffness=10), False
    return blend, False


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
    evidence = _at(_scores(windows, blend, workers), counted)
    is_guessed = windows[0].guessed is not None
    labels = _labels_at([each._replace(labels=each.guessed) for each in windows] if is_guessed else windows, counted)
    shares = class_shares(evidence, labels)
    sources = np.repeat([each.example for each in windows], list(map(len, counted)))
    trust = agreement(evidence, labels, sources) if is_dense or is_guessed else 1
    blend = blend._replace(offsets=trust * (blend.offsets + matching_offsets(evidence, shares)))
    if any(each.is_scored.any() for each in windows):
        blend = blend._replace(
            smoothing=_choose_smoothing(windows, _scores(windows, blend, workers), shares, is_dense, workers)
        )
    if blend.smoothing and is_dense:  # Smoothing takes from thin classes.
        more = matching_offsets(_at(_scores(windows, blend, workers), counted), shares)
        blend = blend._replace(offsets=blend.offsets + trust * more.clip(-1, 1) / 2)
    return blend if is_dense or is_guessed else _with_edges(windows, blend, workers), shares


def calibrate(windows: Sequence[HeldOut], classes: int, are_textures: bool, workers: Workers) -> Calibration:
    """Whole textures tell nothing of shares or sizes, so their classes count alike and their regions are large."""
    sample = _even_sample(windows, classes)
    truth = _labels_at(windows, sample)
    is_dense = sum((each.labels >= 0).sum() - _DENSE * (each.labels != MASKED).sum() for each in windows) > 0
    even, are_flat = _mix(windows, sample, are_textures, is_dense)
    if are_textures:
        blend, shares = even._replace(smoothing=0.0 if are_flat else FULL_SMOOTHING), np.full(classes, 1 / classes)
    else:
        blend, shares = _with_areas(windows, even, is_dense, workers)
    knows_sizes = blend.smoothing == FULL_SMOOTHING or (is_dense and not are_textures)
    least = _min_regions(windows, classes, _LARGEST_MIN_REGION if knows_sizes else _MIN_REGION_FROM_STROKES)
    scores = _scores(windows, blend, workers)
    blend = blend._replace(
        sharpness=_sharpness(_at(scores, sample), truth, shares) if len(truth) else 1.0,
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
