"""The problems and splits on which `peers.py` compares methods. No setting was chosen on them, but for Prague 1-10."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from common import DATA, tile_set
from scipy import ndimage

from texpipe import read_image
from texpipe.papers.datasets.benchmarks import cut_tiles, index_source, photographs, read_images
from texpipe.papers.datasets.registry import PROBLEM_SETS, SOURCES
from texpipe.papers.datasets.retrieval import locate
from texpipe.papers.ewt.problems import Problem, generate_problem, load_problem

COVERAGE = 0.04
DRAWS = 4


class Task(NamedTuple):
    """Training images with a class or a map each, the test input, and its truth, -1 where it is not scored."""

    images: list[np.ndarray]
    labels: list[Any]
    test: np.ndarray
    truth: np.ndarray


@cache
def _samples(source: str) -> list:
    return index_source(SOURCES[source], locate(source, DATA), DATA / "unpacked" / source)


def _from_textures(problem: Problem) -> Task:
    return Task(problem.textures, list(range(len(problem.textures))), problem.image, problem.truth)


def _listed(name: str, numbers: range) -> Iterator[Task]:
    for number in numbers:
        yield _from_textures(load_problem(PROBLEM_SETS[name], SOURCES[name], _samples(name), number))


def _colour_mosaics() -> Iterator[Task]:
    samples = _samples("outex13")
    even = photographs(read_images(SOURCES["outex13"], samples, True), samples, 5)[1::2]
    return (_from_textures(generate_problem(even, number)) for number in range(1, 11))


def scribble(truth: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Wandering strokes, 3 pixels wide and clear of the borders, over at least 4 % of each class."""
    labels = np.full(truth.shape, -1)
    for value in np.unique(truth):
        depth = ndimage.distance_transform_edt(np.pad(truth == value, 1))[1:-1, 1:-1]
        allowed = depth > min(6, depth.max() / 2)
        starts = np.argwhere(allowed)
        while (labels == value).sum() < COVERAGE * (truth == value).sum():
            point, angle = starts[random.integers(len(starts))].astype(float), random.uniform(0, 2 * np.pi)
            for _ in range(100):
                down, across = point.round().astype(int)
                if not allowed[down, across]:
                    break
                labels[down - 1 : down + 2, across - 1 : across + 2] = value
                angle += random.normal(0, 0.1)
                point += np.sin(angle), np.cos(angle)
    return labels


def _scribbled(image_path: Path, truth_path: Path) -> Task:
    image, truth = read_image(image_path), np.unique(read_image(truth_path), return_inverse=True)[1]
    labels = scribble(truth, np.random.default_rng(0))
    return Task([image], [labels], image, np.where(labels < 0, truth, -1))


def _prague_scribbles() -> Iterator[Task]:
    for path in sorted((DATA / "prague-colour-mosaics").glob("tm*.png")):
        yield _scribbled(path, DATA / "prague-grey" / f"gt{path.name[2:].split('_')[0]}_1.png")


def _outex_scribbles() -> Iterator[Task]:
    return (_scribbled(DATA / f"outex-mosaics/{number:03}.png", DATA / "outex-mosaics/gt.png") for number in range(10))


SEGMENTATION = {
    "Grey Prague 11-20": lambda: _listed("prague_grey", range(11, 21)),
    "Grey Prague 1-10 (tuning)": lambda: _listed("prague_grey", range(1, 11)),
    "UIUC 1-10": lambda: _listed("uiuc", range(1, 11)),
    "Colour mosaics": _colour_mosaics,
    "Scribbles, colour Prague": _prague_scribbles,
    "Scribbles, Outex": _outex_scribbles,
}


def _uiuc_tiles() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Tiles of 128 x 128, their classes, and which of the class's two photographs each is from."""
    rows = [
        (tile, int(folder.name[1:3]), photograph)
        for folder in sorted((DATA / "uiuc").glob("T*"))
        for photograph, path in enumerate(sorted(folder.glob("*.jpg"))[:2])
        for tile in cut_tiles(np.atleast_3d(read_image(path)), 128)
    ]
    return tuple(map(np.array, zip(*rows, strict=True)))


def draws(name: str, per_class: int) -> Iterator[Task]:
    """Random training sets of the even-numbered classes. UIUC's are from one photograph, and tested on the other."""
    images, classes, photograph = _uiuc_tiles() if name == "uiuc" else (*tile_set(name), None)
    is_even = classes % 2 == 0
    for draw in range(DRAWS):
        random = np.random.default_rng(draw)
        pool = is_even if photograph is None else is_even & (photograph == draw % 2)
        members = (np.flatnonzero(pool & (classes == each)) for each in np.unique(classes[pool]))
        training = np.concatenate([random.permutation(each)[:per_class] for each in members])
        test = np.setdiff1d(np.flatnonzero(is_even), training if photograph is None else np.flatnonzero(pool))
        yield Task(list(images[training]), list(classes[training]), images[test], classes[test])


CLASSIFICATION = {"Outex13": "outex13", "USPtex": "usptex", "UIUC tiles": "uiuc"}
