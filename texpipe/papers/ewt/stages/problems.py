"""Stages of the EWT-FCNT paper's experiments that need no network."""

import zipfile
from pathlib import Path
from typing import Literal

import numpy as np

from texpipe.core.arrays import to_unit
from texpipe.curvelet.boundaries import Partition, partition_image
from texpipe.curvelet.merging import merge_boundaries
from texpipe.curvelet.settings import Detection, Merging
from texpipe.io.images import encode_image
from texpipe.io.manifest import load_manifest
from texpipe.io.store import atomic, load_h5, save_h5, write_json
from texpipe.measurement.scores import segmentation_scores
from texpipe.papers.datasets.registry import PROBLEM_SETS, SOURCES
from texpipe.papers.ewt.masks import NOISE_REGIONS, noise_mask
from texpipe.papers.ewt.problems import Problem, load_problem, problem_files
from texpipe.papers.ewt.recipes import Jitter, draw_recipe
from texpipe.segmentation.layouts import voronoi_mask
from texpipe.segmentation.refinement import refine

AXES = ("radial", "angular")
VALIDATION_MOSAICS = 2
# Regions stay large enough to show their texture, however many classes there are.
_PIXELS_PER_CELL = 13_000


def problem(dataset: str, number: int, check_hash: bool, manifest: Path, problem: Path) -> None:
    problem_set = PROBLEM_SETS[dataset]
    load_problem(problem_set, SOURCES[problem_set.source], load_manifest(manifest), number, check_hash).save(problem)


def value_channels(problem: Problem) -> list[np.ndarray]:
    """Each texture's grey level, or the V of its HSV (section 3.3), in [0, 1]."""
    return [to_unit(np.atleast_3d(texture).max(axis=2)) for texture in problem.textures]


def detect(problem: Path, detection: Detection, boundaries: Path) -> None:
    arrays: dict[str, np.ndarray] = {}
    for index, texture in enumerate(value_channels(Problem.load(problem))):
        for axis, partition in zip(AXES, partition_image(texture, detection), strict=True):
            arrays |= {f"{index}/{axis}/{name}": value for name, value in partition._asdict().items()}
    save_h5(boundaries, "boundaries", arrays, detection.model_dump())


def load_partitions(boundaries: Path) -> list[tuple[Partition, Partition]]:
    arrays, _ = load_h5(boundaries, "boundaries")

    def partition(index: int, axis: str) -> Partition:
        return Partition(*(arrays[f"{index}/{axis}/{name}"] for name in Partition._fields))

    return [(partition(index, "radial"), partition(index, "angular")) for index in range(len(arrays) // 4)]


def merge(boundaries: Path, merging: Merging, bank: Path) -> None:
    merged = merge_boundaries(load_partitions(boundaries), merging)
    save_h5(bank, "bank", dict(zip(AXES, merged, strict=True)), merging.model_dump())


def design_mosaics(
    problem: Path,
    masks: Literal["noise", "voronoi"],
    size: int,
    count: int,
    jitter: Jitter,
    seed: list[int],
    mosaics: Path,
) -> None:
    """Masks and recipes for training, followed by those for validation."""
    classes = len(Problem.load(problem).textures)
    regions = NOISE_REGIONS if masks == "noise" else max(3, min(classes, size**2 // _PIXELS_PER_CELL))
    random = np.random.default_rng(seed)
    maps = [
        noise_mask(size, random) if masks == "noise" else voronoi_mask(size, regions, random)
        for _ in range(count + VALIDATION_MOSAICS)
    ]
    recipes = [draw_recipe(regions, classes, jitter, random) for _ in maps]
    save_h5(mosaics, "mosaics", {"masks": maps, "recipes": recipes}, {"masks": masks, "seed": seed})


def refine_and_score(
    problem: Path, predictions: list[Path], dataset: str, number: int, share: float, refined: Path, scores: Path
) -> None:
    truth = Problem.load(problem).truth
    loaded = [load_h5(path, "labels") for path in predictions]
    raw = {method: labels for maps, _ in loaded for method, labels in maps.items()}
    timings = {method: milliseconds for _, times in loaded for method, milliseconds in times.items()}
    cleaned = {method: refine(labels, share * labels.size) for method, labels in raw.items()}
    save_h5(refined, "labels", cleaned, {"share": share})
    write_json(
        scores,
        [
            {"dataset": dataset, "problem": number, "method": method, "refined": is_refined}
            | {"milliseconds": milliseconds, "classes": truth.max() + 1}
            | segmentation_scores((cleaned if is_refined else raw)[method], truth)
            for method, milliseconds in timings.items()
            for is_refined in (False, True)
        ],
    )


def prague_submission(manifest: Path, refined: list[Path], method: str, archive: Path) -> None:
    """The zip that mosaic.utia.cas.cz scores: data.xml, and a map of class indices per mosaic."""
    samples = load_manifest(manifest)
    with atomic(archive) as temporary, zipfile.ZipFile(temporary, "w") as zipped:
        index = next(sample.path for sample in samples if sample.label == "index")
        zipped.writestr(zipfile.ZipInfo("data.xml"), Path(index).read_bytes())
        for path in refined:
            name = Path(problem_files(samples, int(path.parent.name))[0].group).name
            zipped.writestr(zipfile.ZipInfo(name), encode_image(load_h5(path, "labels")[0][method], "PNG"))
