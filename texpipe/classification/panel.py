"""A discriminant on all features, and one on the invariant features that can overrule it."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from texpipe.classification.folds import Pieces
from texpipe.classification.lda import Discriminant, tune_discriminant
from texpipe.classification.tiles import Described
from texpipe.descriptors.base import InvariantColumns
from texpipe.io.store import under_prefix, with_prefix

_VETO_ODDS = 3


class Panel(NamedTuple):
    """Examples cannot show whether new images will be turned or seen from elsewhere, so both cases are covered.

    The detailed discriminant decides, unless the invariant one finds its choice three times less likely than another.
    """

    detailed: Discriminant
    invariant: Discriminant | None = None

    def probabilities(self, features: np.ndarray) -> np.ndarray:
        detailed = self.detailed.probabilities(features)
        if self.invariant is None:
            return detailed
        invariant = self.invariant.probabilities(features[:, : len(self.invariant.centre)])
        support = np.take_along_axis(invariant, detailed.argmax(axis=1)[:, None], axis=1)
        return np.where(_VETO_ODDS * support < invariant.max(axis=1, keepdims=True), invariant, detailed)

    def is_unfamiliar(self, features: np.ndarray) -> np.ndarray:
        return self.detailed.is_unfamiliar(features)

    def arrays(self) -> dict[str, Any]:
        invariant = with_prefix("invariant", self.invariant._asdict()) if self.invariant else {}
        return with_prefix("discriminant", self.detailed._asdict()) | invariant

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any]) -> Self:
        members: list[dict[str, Any]] = [under_prefix(prefix, arrays) for prefix in ("discriminant", "invariant")]
        return cls(*(Discriminant(**fields) for fields in members if fields))


def _fit_invariant(described: Described, usable: int, pieces: Pieces, rows: np.ndarray) -> Discriminant:
    """Each zoomed copy is one more sample, which goes where its original does."""
    views = np.concatenate([described.features[rows, None, :usable], described.zoomed[rows, :, :usable]], axis=1)
    copies = pieces.take(np.repeat(rows, views.shape[1]))._replace(zooms=np.tile(np.arange(views.shape[1]), len(rows)))
    return tune_discriminant(views.reshape(-1, usable), copies, count=int(pieces.classes.max()) + 1).discriminant


def fit_panel(described: Described, columns: InvariantColumns, pieces: Pieces, rows: np.ndarray) -> Panel:
    """Fit on the given rows alone."""
    features = described.features
    if columns.usable < columns.total:
        features = features.copy()
        features[:, columns.usable : columns.total] = 0  # What does not vary gets no weight.
    invariant = _fit_invariant(described, columns.usable, pieces, rows) if columns.total else None
    return Panel(tune_discriminant(features, pieces, rows).discriminant, invariant)
