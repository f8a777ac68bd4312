"""How well the classifier does on sources that it has not seen."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from texpipe.classification.committee import Committee
from texpipe.classification.folds import Pieces, folds
from texpipe.classification.lda import unit_means
from texpipe.classification.panel import Panel
from texpipe.measurement.classes import accuracy_metrics

OUTER_FOLDS = 5

PROTOCOLS = {
    "grouped cross-validation": (
        "Each image was predicted by a model that saw nothing of it, its group, its copies or crops that overlap it. "
        "All settings were chosen inside the training folds."
    ),
    "area split": (
        "At least one class has a single source, which was split into its images or, if it has only one, into "
        "strips of tiles. Each part was predicted from the others, and copies and overlapping crops were set aside. "
        "This measures how well other parts of the same source are recognised; new sources may score lower. "
        "All settings were chosen inside the training folds."
    ),
}


class HeldOut(NamedTuple):
    """One entry per image, or per tile under the area split."""

    rows: np.ndarray
    predicted: np.ndarray
    confidence: np.ndarray
    unfamiliar: np.ndarray


def cross_validate(features: np.ndarray, pieces: Pieces, fit: Callable[[np.ndarray], Panel | Committee]) -> HeldOut:
    """`fit` takes the rows that it may learn from."""
    units, parts = pieces.units(), []
    for training, held_out in folds(pieces, OUTER_FOLDS):
        model = fit(training)
        means, rows = unit_means(features, held_out, units[held_out])
        probabilities = model.probabilities(means)
        parts.append((rows, probabilities.argmax(axis=1), probabilities.max(axis=1), model.is_unfamiliar(means)))
    fields = [np.concatenate(field) for field in zip(*parts, strict=True)]
    return HeldOut(*(field[np.argsort(fields[0])] for field in fields))


def metrics(pieces: Pieces, held_out: HeldOut, names: np.ndarray) -> dict[str, Any]:
    protocol = "area split" if pieces.in_lone_source().any() else "grouped cross-validation"
    blocks = int(pieces.take(pieces.validated()).blocks().max()) + 1
    return accuracy_metrics(pieces.classes[held_out.rows], held_out.predicted, held_out.confidence, names, blocks) | {
        "protocol": protocol,
        "protocol_description": PROTOCOLS[protocol],
        "folds": min(OUTER_FOLDS, blocks),
        "images": pieces.images.max() + 1,
        "sources": pieces.groups.max() + 1,
    }
