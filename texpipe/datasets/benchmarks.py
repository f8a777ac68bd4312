"""Checking a benchmark's files, and turning them into tiles or segmentation problems."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

import numpy as np

from texpipe.datasets.archives import is_archive, unpack
from texpipe.datasets.files import is_image, list_files
from texpipe.datasets.manifest import Sample
from texpipe.datasets.problems import Problem, generate_problem
from texpipe.datasets.registry import ProblemSet, Source
from texpipe.errors import InputError, refuse
from texpipe.images import read_image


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
    rows, columns = image.shape[0] // side, image.shape[1] // side
    grid = image[: rows * side, : columns * side].reshape(rows, side, columns, side, -1)
    return grid.swapaxes(1, 2).reshape(rows * columns, side, side, -1)


def photographs(images: Sequence[np.ndarray], samples: Sequence[Sample], across: int) -> list[np.ndarray]:
    """Each class's tiles put together again, `across` to a row; grey ones as (H, W)."""
    whole = []
    for _, members in groupby(zip(images, samples, strict=True), lambda pair: pair[1].label):
        tiles = [image for image, _ in members]
        photograph = np.vstack([np.hstack(tiles[start : start + across]) for start in range(0, len(tiles), across)])
        whole.append(photograph[..., 0] if photograph.shape[2] == 1 else photograph)
    return whole


def problem_files(samples: Sequence[Sample], number: int) -> list[Sample]:
    """The files of a problem, counting from 1."""
    group = list(dict.fromkeys(sample.group for sample in samples))[number - 1]
    return [sample for sample in samples if sample.group == group]


def _edition(path: str, colour: bool) -> np.ndarray:
    image = np.atleast_3d(read_image(path))
    is_grey = (image == image[..., :1]).all()
    if not colour and not is_grey:
        raise InputError(f"{path} is in colour, but this set's grey edition is needed.")
    return np.repeat(image, 3 // image.shape[2], axis=2) if colour else image[..., 0]


def load_problem(
    problem_set: ProblemSet, source: Source, samples: Sequence[Sample], number: int, check_hash: bool = True
) -> Problem:
    if problem_set.generated_size:
        whole = photographs(read_images(source, samples, check_hash), samples, problem_set.tiles_across)
        return generate_problem(whole, number, problem_set.generated_size)
    files = problem_files(samples, number)
    paths = {sample.label: sample.path for sample in files}
    textures = [_edition(sample.path, problem_set.colour) for sample in files if sample.label == "texture"]
    image = _edition(paths["image"], problem_set.colour)
    if problem_set.colour and (image == image[..., :1]).all():
        raise InputError(f"{paths['image']} is grey, but this set's colour edition is needed.")
    values, truth = np.unique(_edition(paths["truth"], colour=False), return_inverse=True)
    if len(values) != len(textures) or truth.shape != image.shape[:2]:
        raise InputError(f"{paths['truth']} does not match {paths['image']} and its {len(textures)} textures.")
    return Problem(textures, image, truth.astype(np.uint8))
