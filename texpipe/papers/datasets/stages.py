"""Stages that retrieve, check and cut the benchmarks."""

import shutil
from pathlib import Path

import numpy as np

from texpipe.core.errors import InputError
from texpipe.io.manifest import Sample, load_manifest, save_manifest
from texpipe.io.store import create_h5, put_arrays, write_json
from texpipe.papers.datasets.benchmarks import cut_tiles, index_source, read_images
from texpipe.papers.datasets.registry import SOURCES, TILE_SETS
from texpipe.papers.datasets.retrieval import cached_path, download, locate


def download_source(source: str, urls: dict[str, str | None], report: Path) -> None:
    """A failure is a result, not an error: the run goes on without this source."""
    failure, scratch = "", report.with_suffix(".unpacked")
    try:
        archives = [download(url, checksum) for url, checksum in urls.items()]
        try:
            index_source(SOURCES[source], archives, scratch)
        except InputError:
            for url in urls:
                cached_path(url).unlink()
            raise
    except InputError as error:
        failure = str(error)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    write_json(report, {"failure": failure})


def index(source: str, roots: list[Path], manifest: Path) -> None:
    scratch = manifest.absolute().with_name("unpacked")
    shutil.rmtree(scratch, ignore_errors=True)
    samples = index_source(SOURCES[source], roots, scratch)
    # Unpacked files are named relative to the output folder, which may then be moved.
    here = f"{Path.cwd()}/"
    save_manifest(manifest, [sample._replace(path=sample.path.removeprefix(here)) for sample in samples])


def index_shipped(source: str, manifest: Path) -> None:
    """Copy the files, so that the manifest outlives the environment that they came with."""
    copies = [Path(shutil.copyfile(path, manifest.with_name(path.name))) for path in locate(source, Path())]
    save_manifest(manifest, index_source(SOURCES[source], copies, manifest.parent))


def _labels(samples: list[Sample], tiles_each: int) -> np.ndarray:
    return np.repeat([sample.label for sample in samples], tiles_each)


def tiles(dataset: str, check_hash: bool, manifest: Path, packed: Path) -> None:
    tile_set, samples = TILE_SETS[dataset], load_manifest(manifest)
    images = read_images(SOURCES[tile_set.source], samples, check_hash)
    each = tile_set.size // len(images)
    with create_h5(packed, "tiles", {"dataset": dataset}) as file:
        put_arrays(file, {"labels": _labels(samples, each)})
        shape = (tile_set.tile, tile_set.tile, images[0].shape[2])
        stack = file.create_dataset("images", (tile_set.size, *shape), np.uint8)
        for number, image in enumerate(images):
            stack[number * each : (number + 1) * each] = cut_tiles(image, tile_set.tile)
