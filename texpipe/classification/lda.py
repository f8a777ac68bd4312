"""Shrinkage LDA, with its shrinkage, confidence and range of familiarity set on held-out sources."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax

from texpipe.classification.folds import Pieces, folds
from texpipe.classification.leave_one_out import class_means

SHRINKAGES = (0.003, 0.01, 0.03, 0.1, 0.3, 0.6, 0.85)
_INNER_FOLDS = 4
_TUNING_UNITS = 1000
_RIVALS = 30
_KNEES = (0.03, 0.1, 0.3, 1, 3)  # As shares of the typical lead.
_ROWS_PER_BLOCK = 4096
_FAMILIAR_SHARE = 0.97  # An image is unfamiliar if it is farther from every class than this share of held-out ones.


def _gaps(evidence: np.ndarray) -> np.ndarray:
    return evidence.max(axis=1, keepdims=True) - evidence


def _log_priors(sizes: np.ndarray) -> np.ndarray:
    return np.where(sizes > 0, np.log(np.maximum(sizes, 1)), -np.inf)


class Discriminant(NamedTuple):
    """A linear classifier of features (n, d) into k classes."""

    centre: np.ndarray  # (d,)
    scales: np.ndarray  # (d,)
    means: np.ndarray  # (k, d), of the centred and scaled features
    weights: np.ndarray  # (k, d)
    log_priors: np.ndarray  # (k,)
    shrinkage: float = 0.0
    sharpness: float = 2.0
    knee: float = 1.0
    familiar_distance: float = np.inf

    def standardise(self, features: np.ndarray) -> np.ndarray:
        return (features - self.centre) * self.scales

    def evidence(self, features: np.ndarray) -> np.ndarray:
        """Log likelihoods (n, k), up to a constant per row."""
        offsets = np.where(np.isfinite(self.log_priors), np.einsum("kd,kd->k", self.weights, self.means) / 2, np.inf)
        return self.standardise(features) @ self.weights.T - offsets

    def probabilities(self, features: np.ndarray) -> np.ndarray:
        return self.calibrated(self.evidence(features))

    def calibrated(self, evidence: np.ndarray) -> np.ndarray:
        """Real classes have heavier tails than Gaussians, so beyond `knee` a lead counts only logarithmically."""
        return softmax(self.log_priors - self.sharpness * np.log1p(_gaps(evidence) / self.knee), axis=1)

    def distances(self, features: np.ndarray) -> np.ndarray:
        """The root mean square distance (n,) to the nearest class, in within-class deviations."""
        standard = self.standardise(features)
        squares = np.square(standard).sum(axis=1) + (
            np.square(self.means).sum(axis=1) - 2 * standard @ self.means.T
        ).min(axis=1)
        return np.sqrt(np.maximum(squares, 0) / standard.shape[1])

    def is_unfamiliar(self, features: np.ndarray) -> np.ndarray:
        return self.distances(features) > self.familiar_distance


def _fit_each_shrinkage(
    features: np.ndarray, rows: np.ndarray, classes: np.ndarray, count: int, shrinkages: Sequence[float] = SHRINKAGES
) -> list[Discriminant]:
    """One scatter of `features[rows]`, whose classes are `classes[rows]`, serves all."""
    blocks = np.array_split(rows, -(-len(rows) // _ROWS_PER_BLOCK))
    sizes = np.bincount(classes[rows], minlength=count)
    means = np.zeros((count, features.shape[1]))
    for block in blocks:
        shares = np.bincount(classes[block], minlength=count) / np.maximum(sizes, 1)
        means += class_means(features[block], classes[block], count) * shares[:, None]
    centre = sizes @ means / len(rows)
    freedom = max(len(rows) - int(np.count_nonzero(sizes)), 1)

    def residuals(block: np.ndarray) -> np.ndarray:
        return features[block] - means[classes[block]]

    within = sum(np.square(residuals(block)).sum(axis=0) for block in blocks)
    # A share of the spread between classes steadies the scale when there are few samples, or one per class.
    variances = (within + 0.1 * sizes @ np.square(means - centre) / len(rows)) / freedom
    varies = variances > np.square(1e-6 * centre) + 1e-30
    scales = 1 / np.sqrt(np.where(varies, variances, np.inf))
    standard = (means - centre) * scales
    # With fewer rows than features, Woodbury's identity leaves a system of the rows' size.
    wide = residuals(rows) * scales if len(rows) < features.shape[1] else None
    if wide is None:
        scatter, targets = np.zeros((len(centre), len(centre))), standard.T
        for scaled in (residuals(block) * scales for block in blocks):
            scatter += scaled.T @ scaled
    else:
        scatter, targets = wide @ wide.T, wide @ standard.T

    def shrunk(shrinkage: float) -> Discriminant:
        ridge = shrinkage * freedom / (1 - shrinkage)
        factor = cho_factor((scatter + ridge * np.eye(len(scatter))).T, overwrite_a=True, check_finite=False)
        solved = cho_solve(factor, targets, check_finite=False).T
        weights = (ridge * solved if wide is None else standard - solved @ wide) / shrinkage
        return Discriminant(centre, scales, standard, weights, _log_priors(sizes), shrinkage)

    return [shrunk(shrinkage) for shrinkage in shrinkages]


def unit_means(features: np.ndarray, rows: np.ndarray, units: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean features of each unit among `rows`, and one row that stands for it."""
    _, first, members = np.unique(units, return_index=True, return_inverse=True)
    return class_means(features[rows], members, len(first)), rows[first]


def _calibrate(evidence: np.ndarray, classes: np.ndarray, log_priors: np.ndarray) -> tuple[float, float, float]:
    """The least log loss of evidence (n, k), and the `sharpness` and `knee` that reach it.

    As in Platt's method, one error in n + 2 is assumed, so that flawless validation does not give certainty.
    """
    rows = np.arange(len(classes))[:, None]
    gaps = _gaps(evidence)
    rivals = np.where(np.arange(evidence.shape[1]) == classes[:, None], np.inf, gaps)
    # The true class, then its nearest rivals: the others hardly add to the sum.
    chosen = np.column_stack([classes, np.argsort(rivals, axis=1)[:, : min(_RIVALS, evidence.shape[1] - 1)]])
    gaps, log_priors = np.minimum(gaps[rows, chosen], 1e30), log_priors[chosen]
    doubt = 1 / (len(rows) + 2)
    typical = np.median(gaps[:, :2].max(axis=1)) + 1e-12

    def best_at(knee: float) -> tuple[float, float, float]:
        softened = np.log1p(gaps / knee)

        def loss(log_sharpness: float) -> float:
            logs = log_softmax(log_priors - np.exp(log_sharpness) * softened, axis=1)
            return -np.mean((1 - doubt) * logs[:, 0] + doubt * logs[:, 1])

        best = minimize_scalar(loss, bounds=(-6, 5), method="bounded", options={"xatol": 0.05})
        return best.fun, np.exp(best.x), knee

    return min(best_at(share * typical) for share in _KNEES)


class Tuned(NamedTuple):
    """A discriminant, and how those like it did on held-out samples."""

    discriminant: Discriminant
    classes: np.ndarray = np.empty(0, int)  # (n,)
    probabilities: np.ndarray = np.empty((0, 0))  # (n, k)


def tune_discriminant(features: np.ndarray, pieces: Pieces, rows: np.ndarray | None = None, count: int = 0) -> Tuned:
    """Fit on `features[rows]` alone, choosing every setting by cross-validation within them.

    `count` is the number of classes, if `pieces` may lack the last ones.
    """
    rows = np.arange(len(features)) if rows is None else rows
    count, own = count or int(pieces.classes.max()) + 1, pieces.take(rows)
    units = own.units()
    evidence, distances, truth = [], [], []
    for training, held_out in folds(own, _INNER_FOLDS):
        candidates = _fit_each_shrinkage(features, rows[training], pieces.classes, count)
        held_out = held_out[np.isfinite(candidates[0].log_priors)[own.classes[held_out]]]
        if len(held_out) and np.isfinite(candidates[0].log_priors).sum() > 1:
            means, standing = unit_means(features, rows[held_out], units[held_out])
            evidence.append([candidate.evidence(means) for candidate in candidates])
            distances.append(candidates[0].distances(means))
            truth.append(pieces.classes[standing])
        if sum(map(len, truth)) > _TUNING_UNITS:
            break
    if not truth:  # Nothing could be held out, so be cautious in both settings.
        (final,) = _fit_each_shrinkage(features, rows, pieces.classes, count, SHRINKAGES[-1:])
        leads = _gaps(final.evidence(features[rows]))
        return Tuned(final._replace(knee=float(np.median(np.sort(leads)[:, 1]).clip(1e-12, 1e30))))
    classes, evidences = np.concatenate(truth), np.concatenate(evidence, axis=1)
    fits = [_calibrate(each, classes, _log_priors(np.bincount(own.classes, minlength=count))) for each in evidences]
    best = int(np.argmin([loss for loss, _, _ in fits]))
    (final,) = _fit_each_shrinkage(features, rows, pieces.classes, count, [SHRINKAGES[best]])
    familiar = max(1, float(np.quantile(np.concatenate(distances), _FAMILIAR_SHARE)))
    final = final._replace(sharpness=fits[best][1], knee=fits[best][2], familiar_distance=familiar)
    return Tuned(final, classes, final.calibrated(evidences[best]))
