"""Areas and scores class by class."""

from typing import Any, NamedTuple

import numpy as np

_Z = 1.96


class ClassScores(NamedTuple):
    """Each is (classes,), from 0 to 1, and NaN where it is undefined."""

    iou: np.ndarray
    precision: np.ndarray
    recall: np.ndarray
    true_fraction: np.ndarray
    predicted_fraction: np.ndarray
    dice: np.ndarray

    @property
    def mean_iou(self) -> float:
        return float(np.nanmean(self.iou))


def class_areas(labels: np.ndarray, classes: int, row_weights: np.ndarray | None = None) -> np.ndarray:
    """Pixels per class of a map (H, W) in which -1 is none, or their sum by each row's weight."""
    is_kept = labels >= 0
    weights = None if row_weights is None else np.broadcast_to(row_weights[:, None], labels.shape)[is_kept]
    return np.bincount(labels[is_kept], weights, classes)


def mean_interval(shares: np.ndarray) -> np.ndarray:
    """Student's 95 % interval (2, classes) for the mean of shares (images, classes), from two images or more."""
    from scipy.special import stdtrit

    reach = stdtrit(len(shares) - 1, 0.975) * shares.std(axis=0, ddof=1) / np.sqrt(len(shares))
    return (shares.mean(axis=0) + np.outer([-1, 1], reach)).clip(0, 1)


def class_scores(confusion: np.ndarray) -> ClassScores:
    hits, true, predicted = np.diag(confusion), confusion.sum(axis=1), confusion.sum(axis=0)
    with np.errstate(invalid="ignore"):
        fractions = true / true.sum(), predicted / true.sum()
        return ClassScores(
            hits / (true + predicted - hits), hits / predicted, hits / true, *fractions, 2 * hits / (true + predicted)
        )


def wilson_interval(share: float, count: int) -> list[float]:
    centre = (share + _Z**2 / (2 * count)) / (1 + _Z**2 / count)
    spread = _Z * np.sqrt(share * (1 - share) / count + _Z**2 / (4 * count**2)) / (1 + _Z**2 / count)
    return [float(np.clip(centre - spread, 0, share)), float(np.clip(centre + spread, share, 1))]


def accuracy_metrics(
    truth: np.ndarray, predicted: np.ndarray, confidence: np.ndarray, names: np.ndarray, independent: int
) -> dict[str, Any]:
    """For metrics.json. Images of one source tend to be right or wrong together, so only `independent` ones count."""
    is_right = predicted == truth
    support, hits, claims = (np.bincount(each, minlength=len(names)) for each in (truth, truth[is_right], predicted))
    return {
        "accuracy": is_right.mean(),
        "interval": wilson_interval(is_right.mean(), independent),
        "balanced_accuracy": (hits[support > 0] / support[support > 0]).mean(),
        "mean_confidence": confidence.mean(),
        "predictions": len(truth),
        "classes": [
            {
                "name": name,
                "count": count,
                "recall": hit / count,
                "precision": hit / max(int(claim), 1),
                "f1": 2 * hit / (count + claim),
            }
            for name, count, hit, claim in zip(names, support, hits, claims, strict=True)
            if count
        ],
    }
