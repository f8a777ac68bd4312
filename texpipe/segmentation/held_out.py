"""The experts' opinions of labels that they never learned."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from texpipe.segmentation.committee import HEADS, Blend, network_opinion
from texpipe.segmentation.features import STRIDE, padded
from texpipe.segmentation.folds import NEVER, Split
from texpipe.segmentation.heads import Head
from texpipe.segmentation.networks.energy import CELL, EnergyUNet
from texpipe.segmentation.novelty import Cells, cells_of
from texpipe.segmentation.smoothing import USUAL_BORDER
from texpipe.segmentation.views import Viewer, Window


class HeldOut(NamedTuple):
    """A window, as experts see it that never learned its scored labels."""

    example: int
    corner: tuple[int, int]  # In the image as given.
    labels: np.ndarray  # (h, w)
    is_scored: np.ndarray
    opinions: list[torch.Tensor]  # Log probabilities (N, h, w), by expert.
    has_networks: np.ndarray  # Where the last opinion holds, since not every fold has a network.
    borders: torch.Tensor
    brightness: torch.Tensor
    guessed: Any = None  # The labels with guesses between them, if the heads learned from such.

    def evidence(self, blend: Blend) -> torch.Tensor:
        if len(self.opinions) == HEADS or self.has_networks.all():
            return blend.evidence(self.opinions)
        return blend.evidence(self.opinions).where(
            torch.from_numpy(self.has_networks), blend.evidence(self.opinions[:HEADS])
        )


def check_heads(
    window: Window, viewer: Viewer, split: Split, experts: Sequence[Sequence[Head]]
) -> tuple[HeldOut, Cells]:
    """Each pixel is judged by the heads that never saw the labels nearest to it."""
    maps, folds = viewer.maps(viewer.inputs(window)), window.folds_near()
    opinions: list[torch.Tensor] = []
    for fold in np.flatnonzero(np.bincount(folds.ravel())).tolist():
        own = [heads[fold].evidence(maps)[:, *window.tile.inner].cpu() for heads in experts]
        is_own = torch.from_numpy(folds == fold)
        opinions = [new.where(is_own, old) for new, old in zip(own, opinions, strict=True)] if opinions else own
    example, (place, around, inner) = viewer.examples[window.example], window.tile
    is_scored = (window.labels >= 0) & (window.folds != NEVER) & split.is_clear[window.example][place]
    corner = (example.corner[0] + place[0].start, example.corner[1] + place[1].start)
    borders = torch.full([-(-side // CELL) for side in folds.shape], USUAL_BORDER)
    brightness = viewer.features.brightness(maps)[inner].cpu()
    cells, places = cells_of(maps, inner, example.kept(around))
    guessed, has_networks = None if window.guesses is None else window.guesses[-1], np.zeros(folds.shape, bool)
    return (
        HeldOut(window.example, corner, window.labels, is_scored, opinions, has_networks, borders, brightness, guessed),
        Cells(window.example, cells, places + [each.start // STRIDE for each in around]),
    )


def check_networks(window: Window, held: HeldOut, viewer: Viewer, networks: dict[int, EnergyUNet]) -> HeldOut:
    """`held` with the opinion of `networks`, by the folds that they never saw."""
    folds, inner = window.folds_near(), window.tile.inner
    for fold, network in networks.items():
        if (is_own := torch.from_numpy(folds == fold)).any():
            opinion, borders = network_opinion([network], padded(viewer.inputs(window)))
            opinion = opinion[:, *inner].cpu()
            borders = borders[*(slice(each.start // CELL, -(-each.stop // CELL)) for each in inner)].cpu()
            held = held._replace(
                opinions=[*held.opinions[:HEADS], opinion.where(is_own, held.opinions[-1])],
                has_networks=held.has_networks | is_own.numpy(),
                borders=borders.where(is_own[::CELL, ::CELL], held.borders),
            )
    return held


def scores_at(maps: Sequence[torch.Tensor], positions: Sequence[np.ndarray]) -> np.ndarray:
    """Values (N, n) of maps (N, h, w) at flat positions."""
    return np.concatenate(
        [each.numpy()[:, *divmod(own, each.shape[2])] for each, own in zip(maps, positions, strict=True)], axis=1
    )


def labels_at(windows: Sequence[HeldOut], positions: Sequence[np.ndarray]) -> np.ndarray:
    return np.concatenate([each.labels.take(own) for each, own in zip(windows, positions, strict=True)])
