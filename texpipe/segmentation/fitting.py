"""Fitting a committee: heads with labels held out, then networks where they help, and their blend."""

from functools import partial
from pathlib import Path

import numpy as np
from skimage.measure import label

from texpipe.core.workers import Workers
from texpipe.segmentation.calibration import Calibration, calibrate, mean_iou
from texpipe.segmentation.committee import Committee
from texpipe.segmentation.examples import UNLABELLED
from texpipe.segmentation.guessing import with_guesses
from texpipe.segmentation.head_fitting import Clues, HeadFitting, Heads
from texpipe.segmentation.held_out import HeldOut, check_heads, check_networks
from texpipe.segmentation.lessons import Lessons
from texpipe.segmentation.network_fitting import NetworkPlan, fit_networks
from texpipe.segmentation.novelty import Cells, Novelty
from texpipe.segmentation.settings import Budget, Networks
from texpipe.segmentation.smoothing import FULL_SMOOTHING
from texpipe.segmentation.validation import Validation
from texpipe.segmentation.views import Viewer

_PATCHWORK_IOU, _PATCHWORK_SMOOTHING, _PATCH_AREA = 0.85, 6, 1000
_STEPS_PER_NETWORK = (600, 375)  # Few long ones suit scenes, and many short ones patchworks.
_MOST_NETWORKS = 8
_LEADING_WEIGHT = 0.6
# A scene's few networks could hold out only some folds, and a blend fitted on those misleads. So they learn from all
# labels, and their steps set their weight.
_SCENE_WEIGHTS, _WITHOUT_BACKBONES = ((0, 320, 800, 4800), (0, 0.2, 0.3, 0.4)), 1.25


def _is_patchwork(result: Calibration) -> bool:
    """Whether the examples show large regions of distinct textures. Anything else is a scene."""
    if result.blend.smoothing < _PATCHWORK_SMOOTHING or mean_iou(result.confusion) <= _PATCHWORK_IOU:
        return False
    if result.blend.smoothing == FULL_SMOOTHING:
        return True
    largest = np.zeros(len(result.confusion))
    for found in result.predicted:
        regions = label(found, background=UNLABELLED)
        np.maximum.at(largest, found[found >= 0], np.bincount(regions.ravel())[regions[found >= 0]])
    return bool(largest[largest > 0].min() >= _PATCH_AREA)


def _network_budget(
    budget: Budget, steps: int | None, is_patchwork: bool, is_outdone: bool, viewer: Viewer
) -> Networks:
    if steps:
        count = int(np.clip(steps // _STEPS_PER_NETWORK[is_patchwork], 1, _MOST_NETWORKS))
        return count, steps // count
    if not (viewer.features.backbones or viewer.keeps_all):
        return budget.networks_without_weights[is_patchwork]
    return (0, 0) if is_outdone and not is_patchwork else budget.networks[is_patchwork]


def fit_committee(
    viewer: Viewer, classes: int, budget: Budget, steps: int | None, checkpoint: Path | None, workers: Workers
) -> tuple[Committee, Validation | None]:
    """`steps`, if given, replaces the budget's for the networks."""
    lessons = Lessons.of(viewer.examples, classes, budget.windows)
    are_textures = lessons.is_pasted
    may_spread = lessons.is_sparse and budget.learns_between_strokes
    heads_share = 0.4 if may_spread or _network_budget(budget, steps, are_textures, False, viewer)[0] else 1

    def fit_heads(share: float, clues: Clues | None = None) -> tuple[Heads, list[HeldOut], list[Cells]]:
        heads = HeadFitting(lessons, viewer, budget, workers).run(0.8 * share, clues)
        check = partial(check_heads, viewer=viewer, split=lessons.split, experts=heads.by_expert)
        results = workers.map(check, lessons.checked, 0.1 * share)
        return heads, [held for held, _ in results], [cells for _, cells in results]

    heads, held, cells = fit_heads(heads_share)
    result = calibrate(held, classes, are_textures, workers)
    is_patchwork = are_textures or _is_patchwork(result)
    # From strokes, or where the wide head leads, a network is so far behind pretrained features that it does harm.
    is_outdone = lessons.is_sparse or bool(result.blend.weights[-1] > _LEADING_WEIGHT)
    count, length = _network_budget(budget, steps, is_patchwork, is_outdone, viewer)
    # Without pretrained features, the guesses in a scene are too poor to learn from.
    has_second_round = may_spread and (is_patchwork or bool(viewer.features.backbones))
    second_share = has_second_round * (1 - heads_share) * (0.4 if count else 1)
    if has_second_round and is_patchwork:
        lessons = lessons.spread(result.predicted, budget.windows)
        heads, held, _ = fit_heads(second_share)
    elif has_second_round:
        lessons = with_guesses(lessons, viewer, heads.by_expert, result.even, workers, 0.05 * second_share)
        heads, held, _ = fit_heads(0.95 * second_share, heads.clues)
    plan, networks = NetworkPlan(count, length, is_patchwork, heads.clues), []
    if plan.networks:
        networks = fit_networks(plan, lessons, viewer, checkpoint, workers, 0.95 * (1 - heads_share - second_share))
    if are_checked := bool(networks) and is_patchwork:
        jobs = list(zip(lessons.checked, held, strict=True))
        held = workers.map(lambda job: check_networks(*job, viewer, dict(reversed(networks))), jobs)
    if are_checked or has_second_round:
        result = calibrate(held, classes, are_textures, workers)
    blend = result.blend
    if networks and not are_checked:
        weight = np.interp(count * length, *_SCENE_WEIGHTS) * (1 if viewer.features.backbones else _WITHOUT_BACKBONES)
        blend = blend.with_expert(float(weight))
    # New images will show whole textures side by side, as the mosaics do.
    (novelty,) = workers.map(
        partial(Novelty.of, are_varied=are_textures), [heads.pasted_cells if are_textures else cells], 1
    )
    final = [each[-1] for each in heads.by_expert]
    committee = Committee(viewer.features, final, [network for _, network in networks], blend, novelty)
    validation = Validation(lessons.split.kind, result.confusion, result.worst, result.unsure)
    return committee, validation if result.confusion.any() else None
