"""Fitting the networks."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from texpipe.core.workers import Workers
from texpipe.segmentation.committee import compact_arrays
from texpipe.segmentation.examples import Example
from texpipe.segmentation.folds import FOLDS, NEVER
from texpipe.segmentation.head_fitting import Clues
from texpipe.segmentation.lessons import Lessons
from texpipe.segmentation.networks.base import seeded
from texpipe.segmentation.networks.energy import EnergyUNet
from texpipe.segmentation.sampling import PATCHWORKS, SCENE, Batches, Variation
from texpipe.segmentation.settings import Optimiser
from texpipe.segmentation.training import Examples, Trainer
from texpipe.segmentation.views import SIDE, Viewer
from texpipe.version import __version__

_OPTIMISER = Optimiser(
    name="adamw", rate=1e-2, weight_decay=0.05, betas=(0.9, 0.99), schedule="one_cycle", averaging=0.03
)


def _digest(examples: Sequence[Example], seed: int) -> str:
    digest = hashlib.sha256(f"{__version__} {seed}".encode())
    for example in examples:
        digest.update(f"{example.image.shape} {example.image.dtype} {example.is_texture}".encode())
        for top in range(0, len(example.image), SIDE):
            digest.update(example.image[top : top + SIDE].tobytes() + example.labels[top : top + SIDE].tobytes())
    return digest.hexdigest()


class NetworkPlan(NamedTuple):
    networks: int
    steps: int  # Of each.
    is_patchwork: bool
    clues: Clues

    def variation(self, member: int) -> Variation:
        bounds = PATCHWORKS[member % len(PATCHWORKS)] if self.is_patchwork else SCENE
        bounds = bounds.upright() if self.clues.direction else bounds
        bounds = bounds._replace(zoom=0) if self.clues.size else bounds
        return bounds.in_steady_light() if self.clues.light or self.clues.levels else bounds


def _held_out_folds(lessons: Lessons, count: int) -> list[int]:
    """The fold that each of at least `count` networks never sees, where `FOLDS` is none."""
    scored = np.concatenate([window.folds[window.labels >= 0] for window in lessons.checked])
    present = np.flatnonzero(np.bincount(scored[scored != NEVER])).tolist()
    # A network that had to do without half of all labels would be too weak, so then some see them all.
    return [*present[: max(count // 2, 1)], *[FOLDS] * count] if len(present) < 3 else present * count


def fit_networks(
    plan: NetworkPlan, lessons: Lessons, viewer: Viewer, checkpoint: Path | None, workers: Workers, share: float
) -> list[tuple[int, EnergyUNet]]:
    """Each with the fold that it never saw, if any. `share` is their part of the whole fit."""
    folds = _held_out_folds(lessons, plan.networks) if plan.is_patchwork else [FOLDS] * plan.networks
    digest, levels = _digest(lessons.examples, viewer.seed) if checkpoint else "", viewer.features.levels

    def train(member: int) -> tuple[int, Any]:
        fold, bounds, seed = folds[member], plan.variation(member), viewer.seed * 8 + member
        batches = Batches(lessons.examples, lessons.split, fold, levels, bounds, viewer.device, seed)
        with seeded(seed):
            network = EnergyUNet(levels.profile.channels, lessons.classes, is_sharp=not plan.is_patchwork)
        network.colours.copy_(torch.from_numpy(levels.whitening()))

        def draw(random: np.random.Generator, step: int) -> Examples:
            workers.advance(share / plan.networks / plan.steps)
            return batches.draw(random, step)

        path = checkpoint.with_stem(f"{checkpoint.stem}-{member}") if checkpoint and member else checkpoint
        trainer = Trainer(network.to(viewer.device), _OPTIMISER, plan.steps, seed)
        result = trainer.run(draw, checkpoint=path, key=f"{digest} {plan.steps} {fold} {bounds}")
        result.load_arrays(compact_arrays(result))  # So that it predicts the same once it is saved.
        return fold, result

    return workers.map(train, range(plan.networks), share)
