"""The six SEISM measures and the 21 Prague-style criteria, all from one contingency table."""

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import entr

from texpipe.core.errors import InputError

SEISM_NAMES = ("NVOI", "SSC", "SDHD", "BGM", "VD", "BCE")
PRAGUE_NAMES = (
    *("CS", "OS", "US", "ME", "NE", "O", "C", "CA", "CO", "CC", "I.", "II.", "EA", "MS", "RM", "CI"),
    *("GCE", "LCE", "dD", "dM", "dVI"),
)
MAX_LABELS = 4096


def _contingency(predicted: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Pixel counts (predicted, true) over the labels found in either map, where the truth is not -1."""
    predicted, truth = np.asarray(predicted), np.asarray(truth)
    if predicted.shape != truth.shape or predicted.ndim != 2:
        raise InputError(f"Two label maps (H, W) of one size are needed, not {predicted.shape} and {truth.shape}.")
    if any(labels.dtype.kind == "f" and (labels != np.rint(labels)).any() for labels in (predicted, truth)):
        raise InputError("Label maps must hold whole numbers.")
    is_labelled = truth != -1
    if not is_labelled.any():
        raise InputError("The truth map has no labelled pixel.")
    predicted, truth = predicted[is_labelled], truth[is_labelled]
    labels = np.union1d(np.unique(predicted), np.unique(truth))
    if len(labels) > MAX_LABELS:
        raise InputError(f"The maps hold {len(labels)} labels, and the limit is {MAX_LABELS}.")
    cells = np.searchsorted(labels, predicted) * len(labels) + np.searchsorted(labels, truth)
    return np.bincount(cells, minlength=len(labels) ** 2).reshape(len(labels), -1)


def _ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    return numerator / np.where(denominator > 0, denominator, np.inf)


def _region_criteria(counts: np.ndarray) -> dict[str, float]:
    """Hoover et al. (1996) at an overlap of 3/4, as shares of the area."""
    predicted, true = counts.sum(axis=1, keepdims=True), counts.sum(axis=0, keepdims=True)
    fills_predicted = (4 * counts >= 3 * predicted) & (counts > 0)
    fills_true = (4 * counts >= 3 * true) & (counts > 0)

    def split(parts: np.ndarray, wholes: np.ndarray, axis: int) -> np.ndarray:
        covered = (counts * parts).sum(axis=axis, keepdims=True)
        return parts & (parts.sum(axis=axis, keepdims=True) >= 2) & (4 * covered >= 3 * wholes)

    correct = fills_predicted & fills_true
    over, under = split(fills_predicted, true, 0), split(fills_true, predicted, 1)
    explained = correct | over | under
    areas = {
        "CS": counts[correct],
        "OS": counts[over],
        "US": counts[under],
        "ME": counts[:, ~explained.any(axis=0)],
        "NE": counts[~explained.any(axis=1)],
    }
    return {name: area.sum() / counts.sum() for name, area in areas.items()}


def _pixel_criteria(shares: np.ndarray) -> dict[str, float]:
    predicted, true, right = shares.sum(axis=1), shares.sum(axis=0), shares.diagonal()
    return {
        "O": np.median(1 - right[true > 0] / true[true > 0]),
        "C": np.median(1 - right[predicted > 0] / predicted[predicted > 0]),
        "CA": true @ _ratio(right, predicted + true - right),
        "CO": right.sum(),
        "CC": true @ _ratio(right, predicted),
        "I.": 1 - right.sum(),
        "II.": true @ _ratio(predicted - right, true.sum() - true),
        "EA": true @ _ratio(2 * right, predicted + true),
        "MS": 1.5 * right.sum() - 0.5,
        "RM": np.sqrt(np.mean((predicted - true) ** 2)),
        "CI": right @ np.sqrt(_ratio(true, predicted)),
    }


def segmentation_scores(predicted: np.ndarray, truth: np.ndarray, match_labels: bool = False) -> dict[str, float]:
    """Score a label map (H, W) against the truth, leaving out pixels whose truth is -1.

    Keys are `SEISM_NAMES`, `PRAGUE_NAMES` and "VI". Values are percentages, as in the paper, except dVI and VI
    (nats). The Prague criteria are unofficial: they follow the literature, not the benchmark's server.
    `match_labels` first pairs labels optimally, for unsupervised results.
    """
    return scores_from_counts(_contingency(predicted, truth), match_labels)


def scores_from_counts(counts: np.ndarray, match_labels: bool = False) -> dict[str, float]:
    """`segmentation_scores` from pixel counts (predicted, true)."""
    in_use = (counts.sum(axis=0) + counts.sum(axis=1)) > 0
    counts = counts[np.ix_(in_use, in_use)]
    rows, columns = linear_sum_assignment(counts, maximize=True)
    matched = counts[rows, columns].sum() / counts.sum()
    if match_labels:
        counts = counts[np.argsort(columns)]
        in_use = (counts.sum(axis=0) + counts.sum(axis=1)) > 0
        counts = counts[np.ix_(in_use, in_use)]
    shares = counts / counts.sum()
    rows_area, columns_area = shares.sum(axis=1, keepdims=True), shares.sum(axis=0, keepdims=True)
    marginal_entropy = entr(rows_area).sum() + entr(columns_area).sum()
    variation = max(2 * entr(shares).sum() - marginal_entropy, 0)
    regions = max(np.count_nonzero(rows_area), np.count_nonzero(columns_area))
    van_dongen = (shares.max(axis=1).sum() + shares.max(axis=0).sum()) / 2
    squares = shares**2
    fractions = {
        "NVOI": 1 - variation / (2 * np.log(regions)) if regions > 1 else 1,
        "SSC": columns_area[0] @ _ratio(shares, rows_area + columns_area - shares).max(axis=0),
        "SDHD": shares.max(axis=1).sum(),
        "BGM": matched,
        "VD": van_dongen,
        "BCE": _ratio(squares, np.maximum(rows_area, columns_area)).sum(),
        **_region_criteria(counts),
        **_pixel_criteria(shares),
        "GCE": 1 - max(_ratio(squares, rows_area).sum(), _ratio(squares, columns_area).sum()),
        "LCE": 1 - _ratio(squares, np.minimum(rows_area, columns_area)).sum(),
        "dD": 1 - van_dongen,
        "dM": (rows_area**2).sum() + (columns_area**2).sum() - 2 * squares.sum(),
    }
    scores = {name: 100 * float(value) for name, value in fractions.items()}
    return scores | {"dVI": float(variation + 4 * marginal_entropy), "VI": float(variation)}
