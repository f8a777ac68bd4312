"""A discriminant for each part of the features, with their votes weighed on held-out sources."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from texpipe.classification.folds import Pieces
from texpipe.classification.lda import Discriminant, tune_discriminant
from texpipe.descriptors.base import Part
from texpipe.io.store import under_prefix, with_prefix

_STRONGEST_VOTE = 50
_LATITUDE = 0.7  # How far, as the deviation of a logarithm, a part's weight is expected to be from its trust.


def _votes(probabilities: Sequence[np.ndarray], log_priors: np.ndarray) -> np.ndarray:
    """Log likelihood ratios (n, k, members)."""
    logs = np.log(np.stack(probabilities, axis=2) + np.exp(-_STRONGEST_VOTE))
    return logs - np.where(np.isfinite(log_priors), log_priors, 0)[:, None]


class Committee(NamedTuple):
    """One discriminant on everything would let many features that suit the examples drown the few that generalise."""

    members: list[Discriminant]
    starts: np.ndarray  # Each member's first column.
    weights: np.ndarray

    def _columns(self, features: np.ndarray, index: int) -> np.ndarray:
        return features[:, self.starts[index] : self.starts[index] + len(self.members[index].centre)]

    def probabilities(self, features: np.ndarray) -> np.ndarray:
        each = [member.probabilities(self._columns(features, index)) for index, member in enumerate(self.members)]
        log_priors = self.members[0].log_priors
        return softmax(log_priors + _votes(each, log_priors) @ self.weights, axis=1)

    def is_unfamiliar(self, features: np.ndarray) -> np.ndarray:
        return self.members[0].is_unfamiliar(self._columns(features, 0))

    def arrays(self) -> dict[str, Any]:
        arrays = {"starts": self.starts, "weights": self.weights}
        for index, member in enumerate(self.members):
            arrays |= with_prefix(f"members/{index}", member._asdict())
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any]) -> Self:
        members: list[dict[str, Any]] = [
            under_prefix(f"members/{index}", arrays) for index in range(len(arrays["starts"]))
        ]
        return cls([Discriminant(**fields) for fields in members], arrays["starts"], arrays["weights"])


def _weigh(votes: np.ndarray, classes: np.ndarray, log_priors: np.ndarray, trust: np.ndarray) -> np.ndarray:
    """The most probable weights, given held-out votes. As in each member, one error in n + 2 is assumed."""
    rows, log_priors = np.arange(len(classes)), log_priors.clip(-1e3)
    rivals = np.where(np.arange(len(log_priors)) == classes[:, None], -np.inf, votes @ trust + log_priors).argmax(
        axis=1
    )
    targets = np.zeros(votes.shape[:2])
    targets[rows, classes], targets[rows, rivals] = 1 - 1 / (len(rows) + 2), 1 / (len(rows) + 2)

    def loss(changes: np.ndarray) -> tuple[float, np.ndarray]:
        weights, relative = trust * np.exp(changes), (changes - changes.mean()) / _LATITUDE**2
        logs = log_softmax(log_priors + votes @ weights, axis=1)
        slopes = weights * np.tensordot(np.exp(logs) - targets, votes) + relative
        return relative @ changes / 2 - np.sum(targets * logs), slopes

    best = minimize(loss, np.full(len(trust), -np.log(trust.sum())), jac=True, bounds=[(-5, 3)] * len(trust))
    return trust * np.exp(best.x)


def fit_committee(features: np.ndarray, parts: Sequence[Part], pieces: Pieces, rows: np.ndarray) -> Committee:
    """Fit on the given rows alone."""
    tuned = [tune_discriminant(features[:, part.start : part.stop], pieces, rows) for part in parts]
    members, first = [each.discriminant for each in tuned], tuned[0]
    trust = np.array([part.trust for part in parts])
    weights = trust / trust.sum()
    if len(first.classes):
        log_priors = members[0].log_priors
        weights = _weigh(_votes([each.probabilities for each in tuned], log_priors), first.classes, log_priors, trust)
    return Committee(members, np.array([part.start for part in parts]), weights)
