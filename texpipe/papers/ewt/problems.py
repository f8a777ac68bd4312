"""Supervised segmentation problems, read from a benchmark or generated from photographs."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from texpipe.core.errors import InputError
from texpipe.io.images import read_image
from texpipe.io.manifest import Sample
from texpipe.io.store import PathLike, load_h5, save_h5
from texpipe.papers.datasets.benchmarks import photographs, read_images
from texpipe.papers.datasets.registry import ProblemSet, Recipe, Source
from texpipe.papers.ewt.cuts import CUTS
from texpipe.papers.ewt.masks import disc_mask


class Problem(NamedTuple):
    """One training texture per class, a test image, and its truth (H, W) as indices into the textures."""

    textures: list[np.ndarray]
    image: np.ndarray
    truth: np.ndarray

    def save(self, path: PathLike) -> None:
        textures = {f"textures/{index:03}": texture for index, texture in enumerate(self.textures)}
        save_h5(path, "problem", textures | {"image": self.image, "truth": self.truth})

    @classmethod
    def load(cls, path: PathLike) -> Self:
        arrays, _ = load_h5(path, "problem")
        image, truth = arrays.pop("image"), arrays.pop("truth")
        return cls([arrays[name] for name in sorted(arrays)], image, truth)


def generate_problem(
    photographs: Sequence[np.ndarray], number: int, size: int = 512, recipe: Recipe = "strict"
) -> Problem:
    """Draw five photographs (or all, if there are fewer), seeded by the problem's number, and cut them by `recipe`."""
    random = np.random.default_rng(number)
    chosen = [photographs[index] for index in random.permutation(len(photographs))[:5]]
    textures, sources = zip(*(CUTS[recipe](photograph, size // 2, random) for photograph in chosen), strict=True)
    return Problem(list(textures), *paste_regions(sources, size, random))


def paste_regions(
    sources: Sequence[np.ndarray], size: int, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """A test image and its truth. Each region is cut from its source at an offset of its own."""
    regions = disc_mask(size)
    classes = np.arange(5) if len(sources) == 5 else np.array([0, 1, 1, 0, 2]) % len(sources)
    image = np.zeros((size, size, *sources[0].shape[2:]), sources[0].dtype)
    for region, index in enumerate(classes.tolist()):
        rows, columns = np.nonzero(regions == region)
        room = np.subtract(sources[index].shape[:2], (np.ptp(rows), np.ptp(columns)))
        if room.min() < 1:
            raise InputError(f"A photograph is too small for a {size}-pixel mosaic.")
        top, left = random.integers(room)
        image[rows, columns] = sources[index][rows - rows.min() + top, columns - columns.min() + left]
    return image, classes[regions].astype(np.uint8)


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
        chosen = [whole[index] for index in problem_set.chosen] or whole
        return generate_problem(chosen, number, problem_set.generated_size, problem_set.recipe)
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
