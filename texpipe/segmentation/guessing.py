"""Guessing the labels between strokes, for new heads to learn from.

Seen turned, zoomed and relit, the guesses show borders and variety that strokes lack. Each fold has its own, from
the heads that never saw its strokes, so that these are still held out afterwards.
"""

from collections.abc import Sequence

import numpy as np
import torch

from texpipe.core.workers import Workers
from texpipe.segmentation.committee import Blend
from texpipe.segmentation.examples import MASKED, UNLABELLED
from texpipe.segmentation.features import Maps
from texpipe.segmentation.folds import FOLDS
from texpipe.segmentation.heads import Head
from texpipe.segmentation.lessons import Lessons
from texpipe.segmentation.shares import COUNTED_PIXELS, class_shares, matching_offsets
from texpipe.segmentation.views import Viewer, Window


def with_guesses(
    lessons: Lessons, viewer: Viewer, experts: Sequence[Sequence[Head]], blend: Blend, workers: Workers, share: float
) -> Lessons:
    """For the checked windows. `blend` is for equally common classes, and `share` is this part of the whole fit."""
    chance = COUNTED_PIXELS / sum((window.labels != MASKED).sum() for window in lessons.checked)

    def evidence(window: Window, maps: Maps, fold: int) -> torch.Tensor:
        return blend.evidence([heads[fold].evidence(maps)[:, *window.tile.inner] for heads in experts]).cpu()

    def sample(window: Window) -> tuple[np.ndarray, np.ndarray]:
        is_drawn = (np.random.default_rng(0).random(window.labels.shape) < chance) & (window.labels != MASKED)
        return evidence(window, viewer.maps(viewer.inputs(window)), FOLDS).numpy()[:, is_drawn], window.labels[is_drawn]

    # Heads that saw an image's own strokes tell its shares better than those that held it out.
    scores, labels = map(np.hstack, zip(*workers.map(sample, lessons.checked, 0.2 * share), strict=True))
    offsets = torch.from_numpy(matching_offsets(scores, class_shares(scores, labels)))[:, None, None]

    def guessed(window: Window) -> Window:
        guesses, near = np.repeat(window.labels[None], FOLDS + 1, axis=0), window.folds_near()
        maps = viewer.maps(viewer.inputs(window))
        brightness = viewer.features.brightness(maps)[window.tile.inner].cpu()
        for fold in range(FOLDS + 1):
            if fold == FOLDS or (near != fold).any():
                found = blend.cleaned(evidence(window, maps, fold) + offsets, brightness).max(dim=0).indices.numpy()
                np.copyto(guesses[fold], found, "unsafe", where=window.labels == UNLABELLED)
        return window._replace(guesses=guesses)

    checked = workers.map(guessed, lessons.checked, 0.8 * share)
    places = [(window.example, window.tile) for window in checked]
    others = [window for window in lessons.windows if (window.example, window.tile) not in places]
    return lessons._replace(windows=checked + others, checked=checked)
