"""A linear classifier on a pretrained backbone's tokens, as a second opinion for the segmenter."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch
from torch.nn import functional

from texpipe.descriptors.pretrained import tokens, windows

_INVERSE_PENALTY = 0.01


class Probe(NamedTuple):
    """`weights` is (classes, 1 + D), the offsets first."""

    backbone: str
    weights: np.ndarray

    def evidence(self, inputs: torch.Tensor) -> torch.Tensor:
        """Log probabilities (N, H, W) for standardised inputs (C, H, W)."""
        weights = inputs.new_tensor(self.weights)
        scores = inputs.new_empty((len(weights), *inputs.shape[1:]))
        for rows, columns in windows(inputs.shape[1:]):
            part = inputs[:, rows, columns]
            coarse = functional.conv2d(tokens(self.backbone, part)[None], weights[:, 1:, None, None], weights[:, 0])
            scores[:, rows, columns] = functional.interpolate(coarse, part.shape[1:], mode="bilinear")[0]
        return scores.log_softmax(dim=0)


def fit_probe(backbone: str, examples: Iterable[tuple[torch.Tensor, np.ndarray]]) -> Probe:
    """From standardised inputs (C, H, W) and labels (H, W), negative where unknown, that show every class."""
    from sklearn.linear_model import LogisticRegression  # Spares predictions its start-up.
    from sklearn.preprocessing import StandardScaler

    features, classes = [], []
    for inputs, labels in examples:
        maps = tokens(backbone, inputs).cpu()
        for index in np.unique(labels[labels >= 0]):
            shares = functional.adaptive_avg_pool2d(torch.tensor(labels == index).float()[None], maps.shape[1:])[0]  # type: ignore[arg-type]
            features.append(maps[:, shares >= shares.max() / 2].T.numpy())
            classes.append(np.full(len(features[-1]), index))
    scaler = StandardScaler()
    model = LogisticRegression(C=_INVERSE_PENALTY, class_weight="balanced", max_iter=300)
    model.fit(scaler.fit_transform(np.concatenate(features)), np.concatenate(classes))
    slopes = model.coef_ / scaler.scale_
    weights = np.column_stack([model.intercept_ - slopes @ scaler.mean_, slopes]).astype(np.float32)
    # For two classes, scikit-learn keeps only the second one's lead.
    return Probe(backbone, np.vstack([0 * weights, weights]) if len(weights) == 1 else weights)
