"""Stages that compute the methods which the Mixer paper compares itself with."""

from pathlib import Path

from texpipe.io.store import save_h5, write_json
from texpipe.papers.mixer.stages import join_shards, read_tiles, score, timed

# The paper gives none. Of those tried, these come closest to its figures on USPtex.
_SETTINGS: dict[str, dict[str, float]] = {"clbp": {"radius": 2}, "opponent_gabor": {"highest": 0.5}}


def describe(packed: Path, start: int, count: int, descriptor: str, shard: Path) -> None:
    from texpipe.descriptors.base import make_descriptor

    images, labels = read_tiles(packed, start, count)
    features, milliseconds = timed(make_descriptor(descriptor, _SETTINGS.get(descriptor, {}), "cpu").transform, images)
    save_h5(shard, "summaries", {"labels": labels, "features": features, "milliseconds": milliseconds})


def evaluate(shards: list[Path], dataset: str, method: str, unbiased: bool, result: Path) -> None:
    (features, labels, milliseconds), _ = join_shards(shards, "features", "labels", "milliseconds")
    record = {"dataset": dataset, "method": method, "milliseconds": milliseconds.mean()}
    write_json(result, [record | score(features, labels, unbiased)])
