"""A discriminant on all features, and one on the invariant features that can overrule it."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from texpipe.classification.folds import Pieces
from texpipe.classification.lda import Discriminant, fit_discriminant
from texpipe.store import under_prefix, with_prefix

_VETO_ODDS = 5


class Panel(NamedTuple):
    """Examples cannot show whether new images will be turned or seen from elsewhere, so both cases are covered.

    The detailed discriminant decides, unless the invariant one finds its choice five times less likely than another.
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


def fit_panel(features: np.ndarray, invariant: int, pieces: Pieces, rows: np.ndarray | None = None) -> Panel:
    """Fit on `features[rows]` (n, d), of which the first `invariant` columns are invariant."""
    detailed = fit_discriminant(features, pieces, rows)
    is_mixed = 0 < invariant < features.shape[1]
    return Panel(detailed, fit_discriminant(features[:, :invariant], pieces, rows) if is_mixed else None)
