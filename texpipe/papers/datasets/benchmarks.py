"""Checking a benchmark's files, and turning them into tiles."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

import numpy as np

from texpipe.core.errors import InputError, refuse
from texpipe.core.tiling import tiles
from texpipe.io.files import is_image, list_files
from texpipe.io.images import read_image
from texpipe.io.manifest import Sample
from texpipe.papers.datasets.archives import is_archive, unpack
from texpipe.papers.datasets.registry import Source


def index_source(source: Source, roots: Sequence[Path], scratch: Path) -> list[Sample]:
    """Unpack any archives among or in `roots` into `scratch`, apply the layout and check the counts."""
    files = [path for root in roots for path in list_files(root)]
    if not any(map(is_image, files)):
        for archive in filter(is_archive, files):
            unpack(archive, scratch)
        files = list_files(scratch)
    try:
        samples = source.layout(files)
        refuse([f"{sample.path} is missing." for sample in samples if not Path(sample.path).is_file()])
        if source.problems:
            if (found := len({sample.group for sample in samples})) != source.problems:
                raise InputError(f"expected {source.problems} problems, but found {found}.")
        elif (
            list((sizes := Counter(sample.label for sample in samples)).values()) != [source.per_class] * source.classes
        ):
            raise InputError(
                f"expected {source.classes} classes of {source.per_class} images, "
                f"but found {len(samples)} images in {len(sizes)} classes."
            )
    except InputError as error:
        raise InputError(f"{source.title} in {roots[0]}: {error} Replace it with a complete copy.") from error
    return samples


def _read(sample: Sample, shape: tuple[int, ...]) -> np.ndarray:
    image = np.atleast_3d(read_image(sample.path))
    if shape and (image.shape != shape or image.dtype != np.uint8):
        raise InputError(f"{sample.path}: expected 8 bits and shape {shape}, not {image.dtype} {image.shape}.")
    return image


def read_images(source: Source, samples: Sequence[Sample], check_hash: bool) -> list[np.ndarray]:
    """Every image as (H, W, C), with its size and the set's hash checked."""
    images = [_read(sample, source.shape) for sample in samples]
    digest = hashlib.sha256()
    for image in images:
        digest.update(image.tobytes())
    if check_hash and source.pixel_hash not in ("", digest.hexdigest()):
        raise InputError(
            f"The pixels of {source.title} in {Path(samples[0].path).parent} differ from the published set's. "
            "Fetch it again, or set data.check_hashes=false to use this copy."
        )
    return images


def cut_tiles(image: np.ndarray, side: int) -> np.ndarray:
    """Non-overlapping squares (n, side, side, C) of an image (H, W, C), row by row."""
    return np.stack([np.atleast_3d(image)[tile.place] for tile in tiles(image.shape, side, remainder="drop")])


def photographs(images: Sequence[np.ndarray], samples: Sequence[Sample], across: int) -> list[np.ndarray]:
    """Each class's tiles put together again, `across` to a row; grey ones as (H, W)."""
    whole = []
    for _, members in groupby(zip(images, samples, strict=True), lambda pair: pair[1].label):
        parts = [image for image, _ in members]
        photograph = np.vstack([np.hstack(parts[start : start + across]) for start in range(0, len(parts), across)])
        whole.append(photograph[..., 0] if photograph.shape[2] == 1 else photograph)
    return whole
