"""The problems on which `peers.py` compares segmenters."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from common import DATA
from PIL import Image
from scipy import ndimage

from texpipe import read_image
from texpipe.papers.datasets.benchmarks import index_source, photographs, read_images
from texpipe.papers.datasets.registry import PROBLEM_SETS, SOURCES
from texpipe.papers.datasets.retrieval import locate
from texpipe.papers.ewt.problems import Problem, generate_problem, load_problem

COVERAGE = 0.04
REAL = ("coating", "superalloy", "sandstone", "steel", "aerial", "membranes")


class Task(NamedTuple):
    """Training images with a class or a map each, and test images with their truths, -1 where not scored."""

    images: list[np.ndarray]
    labels: list[Any]
    tests: list[np.ndarray]
    truths: list[np.ndarray]


@cache
def _samples(source: str) -> list:
    return index_source(SOURCES[source], locate(source, DATA), DATA / "unpacked" / source)


def _from_textures(problem: Problem) -> Task:
    return Task(problem.textures, list(range(len(problem.textures))), [problem.image], [problem.truth])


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
    return Task([image], [labels], [image], [np.where(labels < 0, truth, -1)])


def _prague_scribbles() -> Iterator[Task]:
    for path in sorted((DATA / "prague-colour-mosaics").glob("tm*.png")):
        yield _scribbled(path, DATA / "prague-grey" / f"gt{path.name[2:].split('_')[0]}_1.png")


def _outex_scribbles() -> Iterator[Task]:
    return (_scribbled(DATA / f"outex-mosaics/{number:03}.png", DATA / "outex-mosaics/gt.png") for number in range(10))


def _read_all(folder: Path, are_maps: bool = False) -> list[np.ndarray]:
    arrays = [np.array(Image.open(path)) for path in sorted(folder.iterdir())]
    return [np.where(each == 255, -1, each.astype(int)) for each in arrays] if are_maps else arrays


def _real(labels: str) -> Iterator[Task]:
    for name in REAL:
        train, test = (DATA / "real" / name / part for part in ("train", "test"))
        yield Task(
            _read_all(train / "images"),
            _read_all(train / labels, True),
            _read_all(test / "images"),
            _read_all(test / "labels", True),
        )


REAL_SUITES = {"Real, full labels": lambda: _real("labels"), "Real, scribbles": lambda: _real("scribbles")}
MOSAIC_SUITES = {
    "Grey Prague 11-20": lambda: _listed("prague_grey", range(11, 21)),
    "Grey Prague 1-10 (tuning)": lambda: _listed("prague_grey", range(1, 11)),
    "UIUC 1-10": lambda: _listed("uiuc", range(1, 11)),
    "Colour mosaics": _colour_mosaics,
    "Scribbles, colour Prague": _prague_scribbles,
    "Scribbles, Outex": _outex_scribbles,
}
