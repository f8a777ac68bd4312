"""Weighing the experts by how well they foretell held-out labels."""

from collections.abc import Sequence

import numpy as np
from scipy import optimize

from texpipe.segmentation.committee import FLOOR, HEADS, Blend
from texpipe.segmentation.held_out import HeldOut, labels_at, scores_at
from texpipe.segmentation.shares import softmax

PRIOR_WEIGHTS = np.array([0.05, 0.25, 0.45, 0.4])  # By expert.
TEXTURE_WEIGHTS = np.array([0.01, 0.02, 0.5, 0.5])
_WEIGHT_PENALTY, _OFFSET_PENALTY = 0.01, 0.002
_TONE_SKILLS = (0.65, 0.85, 0.95, 0.99)
_FLAT_SKILL = 0.995
_LEANS = ((0, 0.25, 0.3, 0.6), (0, 0.3, 0.3, 0.1))  # The weights that the tones and the fine head then get first.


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


def choose_mix(
    windows: Sequence[HeldOut], sample: list[np.ndarray], are_textures: bool, is_dense: bool
) -> tuple[Blend, bool]:
    """The experts' blend for equally common classes, and whether whole textures are no more than flat tones."""
    experts, classes = max(len(each.opinions) for each in windows), len(windows[0].opinions[0])
    prior, truth = (TEXTURE_WEIGHTS if are_textures else PRIOR_WEIGHTS)[:experts], labels_at(windows, sample)
    if not len(truth):  # With nothing held out, the tones are judged on the labels that they learned.
        known = [np.flatnonzero(each.labels >= 0) for each in windows]
        skill = _skill(scores_at([each.opinions[0] for each in windows], known), labels_at(windows, known))
        return Blend(_leaning(prior / prior.sum(), 0 if is_dense else skill), np.zeros((experts, classes))), False
    # Where the networks have no opinion, another's fills their place and is not counted.
    filled = [(each.opinions + each.opinions)[:experts] for each in windows]
    opinions = np.stack([scores_at(maps, sample) for maps in zip(*filled, strict=True)]).clip(FLOOR)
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
