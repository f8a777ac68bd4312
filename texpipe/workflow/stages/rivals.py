"""Stages that compute the methods which the papers compare themselves with."""

import pkgutil
import time
from pathlib import Path

from texpipe.datasets.problems import Problem
from texpipe.store import save_h5, write_json
from texpipe.workflow.stages.mixer import join_shards, read_tiles, score, timed


def describe(packed: Path, start: int, count: int, descriptor: str, shard: Path) -> None:
    from texpipe.descriptors.base import make_descriptor

    images, labels = read_tiles(packed, start, count)
    features, milliseconds = timed(make_descriptor(descriptor, {}, "cpu").transform, images)
    save_h5(shard, "summaries", {"labels": labels, "features": features, "milliseconds": milliseconds})


def evaluate(shards: list[Path], dataset: str, method: str, unbiased: bool, result: Path) -> None:
    (features, labels, milliseconds), _ = join_shards(shards, "features", "labels", "milliseconds")
    record = {"dataset": dataset, "method": method, "milliseconds": milliseconds.mean()}
    write_json(result, [record | score(features, labels, unbiased)])


def segment(problem: Path, methods: dict[str, str], predictions: Path) -> None:
    """Label the test image with each method, given as its name and its code's location."""
    task = Problem.load(problem)
    labels, milliseconds = {}, {}
    for method, location in methods.items():
        label = pkgutil.resolve_name(location)(task.textures)
        label(task.image[:32, :32])  # Loads the compiled code.
        start = time.perf_counter()
        labels[method] = label(task.image)
        milliseconds[method] = 1000 * (time.perf_counter() - start)
    save_h5(predictions, "labels", labels, milliseconds)
