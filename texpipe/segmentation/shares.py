"""How common each class is, and the offsets that give it that share of the pixels."""

import numpy as np

from texpipe.segmentation.folds import FOLDS

COUNTED_PIXELS = 60_000
# Run to the end, or on the experts' mean evidence as it is, the estimate of a rare class's share drifts to nothing.
_ROUNDS, _GAIN = 4, 1.6
_OFFSET_VARIANCE = 0.4


def softmax(scores: np.ndarray) -> np.ndarray:
    raised = np.exp(scores - scores.max(axis=0))
    return raised / raised.sum(axis=0)


def class_shares(evidence: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Strokes say nothing of how common a class is. The unlabelled pixels do, by EM (Saerens et al. 2002)."""
    counts = np.bincount(labels[labels >= 0], minlength=len(evidence)) + 1.0
    unlabelled, shares = _GAIN * evidence[:, labels < 0], np.ones(len(evidence))
    for _ in range(_ROUNDS):
        shares = counts + softmax(unlabelled + np.log(shares)[:, None]).sum(axis=1)
    return shares / shares.sum()


def matching_offsets(scores: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """What to add to scores (N, n), so that each class wins its share of the pixels."""
    offsets, least = np.zeros(len(scores), np.float32), 3 / scores.shape[1]
    for rate in np.geomspace(2, 0.5, 16):
        shifted = scores + offsets[:, None]
        won = (shifted == shifted.max(axis=0)).mean(axis=1)
        offsets += rate * np.log((shares + least) / (won + least)).clip(-0.5, 0.5)
    return (offsets - np.median(offsets)).clip(-4, 4)


def agreement(scores: np.ndarray, labels: np.ndarray, sources: np.ndarray) -> float:
    """From 0 to 1, how far images agree on the matching offsets, by the jackknife. The rest would mislead new ones."""
    groups = np.unique(sources, return_inverse=True)[1] % FOLDS
    if (count := groups.max() + 1) < 3:
        return 1
    trials = []
    for is_kept in groups != np.arange(count)[:, None]:
        shares = np.bincount(labels[is_kept], minlength=len(scores)) / is_kept.sum()
        offsets = matching_offsets(scores[:, is_kept].copy(), shares)
        trials.append(offsets - offsets.mean())
    return _OFFSET_VARIANCE / (_OFFSET_VARIANCE + (count - 1) * float(np.var(trials, axis=0).mean()))
