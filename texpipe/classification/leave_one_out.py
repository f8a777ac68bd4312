"""Leave-one-out validation of scikit-learn's LDA, without refitting it."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import cho_factor, cho_solve

from texpipe.core.errors import InputError

# scikit-learn drops directions whose within-class deviation, after scaling each feature by its own, is below this.
_TOLERANCE = 1e-4
# Multiply-adds that may be spent on refitting folds that the closed form only approximates.
_REFIT_BUDGET = 1e9


def class_means(features: np.ndarray, classes: np.ndarray, count: int) -> np.ndarray:
    """Means (count, d) of features (n, d); 0 for a class without members."""
    sizes = np.bincount(classes, minlength=count)
    starts = (np.cumsum(sizes) - sizes)[sizes > 0]
    means = np.zeros((count, features.shape[1]))
    means[sizes > 0] = np.add.reduceat(features[np.argsort(classes, kind="stable")], starts, dtype=np.float64)
    return means / np.maximum(sizes, 1)[:, None]


class _Fit:
    """The class means, and the residuals scaled by their deviations."""

    def __init__(self, features: np.ndarray, classes: np.ndarray, count: int, unbiased: bool) -> None:
        self.sizes = np.bincount(classes, minlength=count)
        self.means = class_means(features, classes, count)
        self.residuals = features - self.means[classes]
        self.divisor = max(len(features) - (int(np.count_nonzero(self.sizes)) if unbiased else 0), 1)
        deviations = np.sqrt(np.einsum("ij,ij->j", self.residuals, self.residuals) / len(features))
        self.varies = deviations > 1e-14 * np.abs(self.means).max(axis=0)
        self.scales = 1 / np.where(self.varies, deviations, np.inf)
        self.scaled = self.residuals * self.scales


class _Axes:
    """The principal axes of a fit's scaled within-class scatter."""

    def __init__(self, fit: _Fit) -> None:
        scaled = fit.scaled
        is_wide = scaled.shape[1] > len(scaled)
        scatter, self.axes = np.linalg.eigh(scaled @ scaled.T if is_wide else scaled.T @ scaled)
        self.variances = scatter / fit.divisor
        kept = self.variances > _TOLERANCE**2
        axes = scaled.T @ self.axes[:, kept] / np.sqrt(scatter[kept]) if is_wide else self.axes[:, kept]
        self.whitening = fit.scales[:, None] * axes / np.sqrt(scatter[kept])


def _wide_whitened(fit: _Fit, classes: np.ndarray, offsets: np.ndarray) -> np.ndarray | None:
    """Whitened `offsets` (k, d) by Cholesky, several times faster, if the scatter's rank is samples - classes.

    With R the scaled residuals, the pseudo-inverse of R'R is R' (RR')^-2 R. RR' is then singular only along the
    classes' indicators, to which R is orthogonal, so any multiple of those may be added.
    """
    gram = fit.scaled @ fit.scaled.T + fit.divisor * (classes[:, None] == classes)
    try:
        cho_factor((gram - _TOLERANCE**2 * fit.divisor * np.eye(len(gram))).T, overwrite_a=True, check_finite=False)
    except np.linalg.LinAlgError:
        return None
    factor = cho_factor(gram.T, overwrite_a=True, check_finite=False)
    return cho_solve(factor, fit.scaled @ (offsets * fit.scales).T, check_finite=False).T


def _refit(features: np.ndarray, classes: np.ndarray, count: int, held_out: int, unbiased: bool) -> int:
    others = np.delete(classes, held_out)
    fit = _Fit(np.delete(features, held_out, axis=0), others, count, unbiased)
    offsets = features[held_out] - fit.means
    whitened = _wide_whitened(fit, others, offsets) if fit.varies.sum() >= len(others) - count else None
    distances = np.square(offsets @ _Axes(fit).whitening if whitened is None else whitened).sum(axis=1)
    with np.errstate(divide="ignore"):
        return int(np.argmax(np.log(fit.sizes) - fit.divisor / 2 * distances))


def _held_out_scores(
    fit: _Fit, whitening: np.ndarray, classes: np.ndarray, unbiased: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Each fold's log posteriors (n, classes) up to a constant, and each sample's leverage (n,).

    Leaving out a sample with residual d from a class of m takes m / (m - 1) d d' from the scatter, which the
    Sherman-Morrison formula inverts, and leaves the sample m / (m - 1) d from its class's new mean.
    """
    samples, sizes = np.arange(len(classes)), fit.sizes[classes]
    residuals, means = fit.residuals @ whitening, fit.means @ whitening
    growth = sizes / np.maximum(sizes - 1, 1)
    norms = np.einsum("ij,ij->i", residuals, residuals)
    leverage = growth * norms
    along, inner = residuals @ means.T, means @ means.T
    towards = along[samples, classes][:, None] - along
    distances = norms[:, None] + 2 * towards + (inner.diagonal()[:, None] + inner.diagonal() - 2 * inner)[classes]
    distances += (growth / np.maximum(1 - leverage, 1e-12))[:, None] * (norms[:, None] + towards) ** 2
    distances[samples, classes] *= growth**2
    remaining = fit.sizes - (classes[:, None] == np.arange(len(means)))
    fitted_means = np.count_nonzero(remaining, axis=1) if unbiased else np.zeros(len(classes))
    divisors = np.maximum(len(classes) - 1 - fitted_means, 1)
    with np.errstate(divide="ignore"):
        return np.log(remaining) - divisors[:, None] / 2 * distances, leverage


def _means_leave_the_span(fit: _Fit, axes: _Axes) -> bool:
    """Whether classes differ along a direction without scatter. Each fold's own scaling then matters."""
    null = axes.axes[:, axes.variances < 1e-13 * max(axes.variances[-1], 1)]
    offsets = (fit.means - fit.means.mean(axis=0)) * fit.scales
    return bool(np.abs(offsets @ null).max(initial=0) > 1e-4 * np.abs(offsets).max())


def leave_one_out_lda(features: ArrayLike, labels: ArrayLike, unbiased: bool = True) -> np.ndarray:
    """The label that LDA, fitted on all other samples, gives each of n samples with features (n, d).

    One factorisation serves all folds. Those it cannot serve, which is all of them once d reaches
    samples - classes, are refitted. `unbiased` divides the scatter by samples - classes, as the paper's
    scikit-learn 1.6.1 did; otherwise by samples, as 1.9.1 does.
    """
    values, labels = np.asarray(features, np.float64), np.asarray(labels)
    if values.ndim != 2 or labels.shape != values.shape[:1] or not values.size:
        raise InputError(f"Features (n, d) and n labels are needed, not {values.shape} and {labels.shape}.")
    if not np.isfinite(values).all():
        raise InputError("The features hold NaN or infinite values.")
    names, classes = np.unique(labels, return_inverse=True)
    if not 2 <= len(names) < len(values):
        raise InputError("Leave-one-out needs at least two classes, and more samples than classes.")
    values = values - values[0]
    total, dimensions = values.shape

    fit = _Fit(values, classes, len(names), unbiased)
    axes = _Axes(fit)
    scores, leverage = _held_out_scores(fit, axes.whitening, classes, unbiased)
    # A sample of leverage 1 takes a dimension with it, or leaves one that the fold would drop.
    must_refit = 1 - leverage < 1e-6
    if dimensions > total or _means_leave_the_span(fit, axes):
        must_refit[:] = True
    weakest = axes.variances[axes.variances > _TOLERANCE**2 / 100].min(initial=np.inf)
    # Near the cut-off, a fold may keep a direction that the whole set drops, or the reverse.
    doubtful = np.flatnonzero(weakest * (1 - leverage) < 4 * _TOLERANCE**2)
    margins = np.diff(np.partition(scores[doubtful], -2, axis=1)[:, -2:], axis=1)[:, 0]
    affordable = int(_REFIT_BUDGET // (dimensions**2 * (total + 10 * dimensions) + 1e5))
    must_refit[doubtful[np.argsort(margins)[:affordable]]] = True

    predicted = scores.argmax(axis=1)
    for sample in np.flatnonzero(must_refit).tolist():
        predicted[sample] = _refit(values, classes, len(names), sample, unbiased)
    return names[predicted]
