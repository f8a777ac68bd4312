"""Stages of the Mixer paper's experiments. Results are lists of records."""

import time
from collections.abc import Callable
from itertools import groupby, product
from pathlib import Path
from typing import Any

import numpy as np

from texpipe.classification.leave_one_out import leave_one_out_lda
from texpipe.descriptors.mixer.decoders import compress, solve_decoders, summarise
from texpipe.descriptors.mixer.settings import BRANCHES
from texpipe.descriptors.mixer.sums import Moments, PatchStatistics
from texpipe.descriptors.mixer.weights import paper_encoder
from texpipe.io.store import load_h5, open_h5, save_h5, write_json


def read_tiles(packed: Path, start: int, count: int) -> tuple[list[np.ndarray], np.ndarray]:
    with open_h5(packed, "tiles") as file:
        return list(file["images"][start : start + count]), file["labels"].asstr()[start : start + count]


def timed(function: Callable[[list[np.ndarray]], Any], images: list[np.ndarray]) -> tuple[Any, np.ndarray]:
    """The result, and the processor time per image (n,) in milliseconds, which other jobs hardly disturb."""
    function(images[:1])  # Loads the compiled code.
    start = time.process_time()
    return function(images), np.full(len(images), 1000 * (time.process_time() - start) / len(images))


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

    images, labels = read_tiles(packed, start, count)

    def finish(moments: list[dict[str, Moments]], _: PatchStatistics) -> list[list[np.ndarray]]:
        return [[summarise(solve_decoders(moments[0][name], gamma)) for gamma in gammas[name]] for name in BRANCHES]

    encoder = paper_encoder(images[0].shape[2], width, patch_size)
    summaries, milliseconds = timed(
        lambda batch: map_moments(finish, batch, [None] * len(batch), [encoder], patch_size, device), images
    )
    direct, mixed = np.swapaxes(summaries, 0, 1)
    arrays = {"labels": labels, "direct": direct, "mixed": mixed, "milliseconds": milliseconds}
    if direct.shape[1] == 1:
        arrays["features"] = compress([direct[:, 0], mixed[:, 0]])
    save_h5(shard, "summaries", arrays, {"width": width, "gammas": gammas, "patch_size": patch_size})


def join_shards(shards: list[Path], *names: str) -> tuple[list[np.ndarray], dict[str, Any]]:
    loaded = [load_h5(shard, "summaries") for shard in shards]
    return [np.concatenate([arrays[name] for arrays, _ in loaded]) for name in names], loaded[0][1]


def score(features: np.ndarray, labels: np.ndarray, unbiased: bool) -> dict[str, Any]:
    right = leave_one_out_lda(features, labels, unbiased) == labels
    return {
        "accuracy": 100 * right.mean(),
        "right": right.sum(),
        "images": len(right),
        "features": features.shape[1],
    }


def evaluate_fused(shards: list[Path], dataset: str, unbiased: bool, result: Path) -> None:
    """Late fusion (equation 19) of the widths whose shards are given, width by width."""
    widths = [
        join_shards(list(group), "features", "labels", "milliseconds")
        for _, group in groupby(shards, lambda shard: shard.parent)
    ]
    features, labels = np.hstack([arrays[0] for arrays, _ in widths]), widths[0][0][1]
    record: dict[str, Any] = {"dataset": dataset, "widths": [settings["width"] for _, settings in widths]}
    record |= {"method": "Mixer", "milliseconds": sum(arrays[2].mean() for arrays, _ in widths)}
    write_json(result, [record | score(features, labels, unbiased)])


def evaluate_branches(shards: list[Path], dataset: str, unbiased: bool, result: Path) -> None:
    (direct, mixed, labels), settings = join_shards(shards, "direct", "mixed", "labels")
    choices = {"both": [direct[:, 0], mixed[:, 0]], "direct": [direct[:, 0]], "mixed": [mixed[:, 0]]}
    common = {"dataset": dataset, "width": settings["width"]}
    write_json(
        result,
        [common | {"branches": name} | score(compress(parts), labels, unbiased) for name, parts in choices.items()],
    )


def evaluate_grid(shards: list[Path], dataset: str, unbiased: bool, result: Path) -> None:
    (direct, mixed, labels), settings = join_shards(shards, "direct", "mixed", "labels")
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
            | score(compress([direct[:, row], mixed[:, column]]), labels, unbiased)
            for (row, gamma_direct), (column, gamma_mixed) in cells
        ],
    )
