"""How well the classifier does on sources that it has not seen."""

from typing import Any, NamedTuple

import numpy as np

from texpipe.classification.folds import Pieces, folds
from texpipe.classification.lda import unit_means
from texpipe.classification.panel import fit_panel
from texpipe.classification.tiles import Described
from texpipe.descriptors.base import InvariantColumns
from texpipe.measurement.classes import accuracy_metrics

OUTER_FOLDS = 5

PROTOCOLS = {
    "grouped cross-validation": (
        "Each image was predicted by a model that saw nothing of it, its group or its copies. "
        "All settings were chosen inside the training folds."
    ),
    "area split": (
        "At least one class has a single source, so its image was split into strips of tiles, "
        "and each strip was predicted "
        "from the others. This measures how well other parts of the same image are "
        "recognised; new images may score lower. "
        "All settings were chosen inside the training folds."
    ),
}


class HeldOut(NamedTuple):
    """One entry per image, or per tile under the area split."""

    rows: np.ndarray
    predicted: np.ndarray
    confidence: np.ndarray
    unfamiliar: np.ndarray


def cross_validate(described: Described, pieces: Pieces, columns: InvariantColumns) -> HeldOut:
    units, parts = pieces.units(), []
    for training, held_out in folds(pieces, OUTER_FOLDS):
        model = fit_panel(described, columns, pieces, training)
        means, rows = unit_means(described.features, held_out, units[held_out])
        probabilities = model.probabilities(means)
        parts.append((rows, probabilities.argmax(axis=1), probabilities.max(axis=1), model.is_unfamiliar(means)))
    fields = [np.concatenate(field) for field in zip(*parts, strict=True)]
    return HeldOut(*(field[np.argsort(fields[0])] for field in fields))


def metrics(pieces: Pieces, held_out: HeldOut, names: np.ndarray) -> dict[str, Any]:
    protocol = "area split" if pieces.in_lone_source().any() else "grouped cross-validation"
    blocks = int(pieces.blocks().max()) + 1
    return accuracy_metrics(pieces.classes[held_out.rows], held_out.predicted, held_out.confidence, names, blocks) | {
        "protocol": protocol,
        "protocol_description": PROTOCOLS[protocol],
        "folds": min(OUTER_FOLDS, blocks),
        "images": pieces.images.max() + 1,
        "sources": pieces.groups.max() + 1,
    }
