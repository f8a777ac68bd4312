"""Stages of the Mixer paper's experiments. Results are lists of records."""

from itertools import groupby, product
from pathlib import Path
from typing import Any

import numpy as np

from texpipe.classification.leave_one_out import leave_one_out_lda
from texpipe.descriptors.mixer.decoders import compress, solve_decoders, summarise
from texpipe.descriptors.mixer.settings import BRANCHES
from texpipe.descriptors.mixer.sums import Moments, PatchStatistics
from texpipe.descriptors.mixer.weights import paper_encoder
from texpipe.store import load_h5, open_h5, save_h5, write_json


def describe(
    packed: Path,
    start: int,
    count: int,
    width: int,
    gammas: dict[str, list[float]],
    patch_size: int,
    device: str,
    shard: Path,
) -> None:
    """Store each branch's column summaries (n, gammas, 4, width + 1), from which any combination follows."""
    from texpipe.descriptors.mixer.moments import map_moments  # Spares the other stages Numba's start-up.

    with open_h5(packed, "tiles") as file:
        images, labels = file["images"][start : start + count], file["labels"].asstr()[start : start + count]

    def finish(moments: list[dict[str, Moments]], _: PatchStatistics) -> list[list[np.ndarray]]:
        return [[summarise(solve_decoders(moments[0][name], gamma)) for gamma in gammas[name]] for name in BRANCHES]

    encoder = paper_encoder(images.shape[3], width, patch_size)
    direct, mixed = np.swapaxes(
        map_moments(finish, list(images), [None] * len(images), [encoder], patch_size, device), 0, 1
    )
    arrays = {"labels": labels, "direct": direct, "mixed": mixed}
    if direct.shape[1] == 1:
        arrays["features"] = compress([direct[:, 0], mixed[:, 0]])
    save_h5(shard, "summaries", arrays, {"width": width, "gammas": gammas, "patch_size": patch_size})


def _join(shards: list[Path], *names: str) -> tuple[list[np.ndarray], dict[str, Any]]:
    loaded = [load_h5(shard, "summaries") for shard in shards]
    return [np.concatenate([arrays[name] for arrays, _ in loaded]) for name in names], loaded[0][1]


def _score(features: np.ndarray, labels: np.ndarray, unbiased: bool) -> dict[str, Any]:
    right = leave_one_out_lda(features, labels, unbiased) == labels
    return {
        "accuracy": 100 * right.mean(),
        "right": right.sum(),
        "images": len(right),
        "features": features.shape[1],
    }


def evaluate_fused(shards: list[Path], dataset: str, unbiased: bool, result: Path) -> None:
    """Late fusion (equation 19) of the widths whose shards are given, width by width."""
    widths = [_join(list(group), "features", "labels") for _, group in groupby(shards, lambda shard: shard.parent)]
    features, labels = np.hstack([arrays[0] for arrays, _ in widths]), widths[0][0][1]
    record = {"dataset": dataset, "widths": [settings["width"] for _, settings in widths]}
    write_json(result, [record | _score(features, labels, unbiased)])


def evaluate_branches(shards: list[Path], dataset: str, unbiased: bool, result: Path) -> None:
    (direct, mixed, labels), settings = _join(shards, "direct", "mixed", "labels")
    choices = {"both": [direct[:, 0], mixed[:, 0]], "direct": [direct[:, 0]], "mixed": [mixed[:, 0]]}
    common = {"dataset": dataset, "width": settings["width"]}
    write_json(
        result,
        [common | {"branches": name} | _score(compress(parts), labels, unbiased) for name, parts in choices.items()],
    )


def evaluate_grid(shards: list[Path], dataset: str, unbiased: bool, result: Path) -> None:
    (direct, mixed, labels), settings = _join(shards, "direct", "mixed", "labels")
    cells = product(enumerate(settings["gammas"]["direct"]), enumerate(settings["gammas"]["mixed"]))
    write_json(
        result,
        [
            {
                "dataset": dataset,
                "width": settings["width"],
                "gamma_direct": gamma_direct,
                "gamma_mixed": gamma_mixed,
            }
            | _score(compress([direct[:, row], mixed[:, column]]), labels, unbiased)
            for (row, gamma_direct), (column, gamma_mixed) in cells
        ],
    )
