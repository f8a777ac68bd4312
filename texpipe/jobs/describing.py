"""What `classify` and `features` share: images to features, a shard at a time."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from texpipe.classification.tiles import Described, Masked
from texpipe.descriptors.base import Descriptor, descriptor_name
from texpipe.io.manifest import Sample
from texpipe.io.regions import Scan, Treatment
from texpipe.io.store import load_h5, save_h5
from texpipe.jobs.steps import Needs

_SHARD = "described.h5"


def shard_needs(sizes: Sequence[int]) -> Needs:
    """For images with these counts of values."""
    return Needs(1800 + 24e-6 * max(sizes), 10 + 0.05 * len(sizes) + 5e-7 * sum(sizes), 4, can_use_gpu=True)


def masked_images(samples: Sequence[Sample], treatment: Treatment) -> Iterator[Masked]:
    return (Scan(sample, treatment).whole() for sample in samples)


def save_shard(folder: Path, described: Described) -> None:
    save_h5(folder / _SHARD, "features", described._asdict())


def join_shards(folders: Sequence[Path]) -> Described:
    parts, first = [], 0
    for folder in folders:
        part = Described(**load_h5(folder / _SHARD, "features")[0])
        parts.append(part._replace(images=part.images + first))
        first = parts[-1].images[-1] + 1
    return Described(*(np.concatenate(field) for field in zip(*parts, strict=True)))


def save_features(
    path: Path, described: Described, samples: Sequence[Sample], descriptor: Descriptor, **settings: Any
) -> None:
    columns = {
        "paths": np.array([sample.name for sample in samples])[described.images],
        "labels": np.array([sample.label for sample in samples])[described.images],
    }
    settings |= {"descriptor": descriptor_name(descriptor), "descriptor_settings": descriptor.settings()}
    save_h5(path, "features", described._asdict() | columns, settings)
