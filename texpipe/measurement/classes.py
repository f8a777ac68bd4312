"""Areas and scores class by class."""

from typing import Any, NamedTuple

import numpy as np

_BANDS = 16  # `bincount` widens what it counts to 64 bits.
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


def class_areas(labels: np.ndarray, classes: int) -> np.ndarray:
    """Pixels per class of a map (H, W), in which -1 is none."""
    return np.sum([np.bincount(band[band >= 0], minlength=classes) for band in np.array_split(labels, _BANDS)], axis=0)


def confusion_matrix(truth: np.ndarray, predicted: np.ndarray, classes: int) -> np.ndarray:
    """Counts (true, predicted), where neither is -1."""
    pairs = np.where((truth >= 0) & (predicted >= 0), truth.astype(np.int32) * classes + predicted, -1)
    return class_areas(pairs, classes**2).reshape(classes, classes)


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
                "precision": hit / max(claim, 1),
                "f1": 2 * hit / (count + claim),
            }
            for name, count, hit, claim in zip(names, support, hits, claims, strict=True)
            if count
        ],
    }
