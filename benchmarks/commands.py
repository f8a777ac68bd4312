"""Each job through Python, the command and Snakemake, and on large inputs.

Usage: python benchmarks/commands.py [interfaces] [many_images] [large_images]
"""

import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from common import DATA, heading, row, run_python, tile_set
from PIL import Image
from skimage import data

import texpipe


def save(path: Path, pixels: np.ndarray) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, compress_level=1)
    return path


def command(*arguments: object) -> tuple[float, float]:
    return run_python(["-m", "texpipe", *arguments])


def interfaces(folder: Path) -> None:
    for path in (DATA / "real/classes-land-use").glob("*/*00?.jpg"):
        save(folder / "samples" / path.parent.name / f"{path.stem}.png", texpipe.read_image(path))
    samples, stone, fabric = folder / "samples", DATA / "real/sandstone", DATA / "real/defects-fabric"
    jobs = {
        "classify": ("classify", [samples], {}),
        "predict, classifier": ("predict", [folder / "classify/warm/model.h5", next(samples.glob("*/*"))], {}),
        "features": ("features", [samples], {}),
        "segment, fast": ("segment", [stone / "train", stone / "test/images"], {"effort": "fast"}),
        "predict, segmenter": ("predict", [folder / "segment, fast/warm/model.h5", stone / "test/images"], {}),
        "defects": ("defects", [fabric / "good", next(fabric.glob("test/defective/*"))], {}),
    }
    heading("Seconds", "Warm Python", "Command", "Again, unchanged", "Snakemake")
    for title, (job, arguments, settings) in jobs.items():
        getattr(texpipe, job)(*arguments, out=folder / title / "warm", **settings)
        start = time.perf_counter()
        getattr(texpipe, job)(*arguments, **settings)
        warm = time.perf_counter() - start
        words = [job, *arguments, *(f"--{name}={value}" for name, value in settings.items()), "-o"]
        times = [command(*words, folder / title / "command")[0] for _ in range(2)]
        row(title, warm, *times, command(*words, folder / title / "snakemake", "--", "--cores", "all")[0])


def many_images(folder: Path) -> None:
    """Quarters of Outex13's and USPtex's images, in ten classes by the last digit of their class number."""
    pairs = (pair for name in ("outex13", "usptex") for pair in zip(*tile_set(name), strict=True))
    quarters = (
        (image[top : top + 64, left : left + 64], number)
        for image, number in pairs
        for top in (0, 64)
        for left in (0, 64)
    )
    for index, (pixels, number) in zip(range(10_000), quarters, strict=False):
        save(folder / f"in/{number % 10}/{index}.png", pixels)
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    seconds, peak = command("classify", folder / "in", "-o", folder / "out")
    heading("Command", "Seconds", "Processor seconds", "Peak MB")
    row("classify 10,000 of 64 x 64", seconds, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before, peak)


def large_images(folder: Path) -> None:
    """Each kind of model, and `features`, on one small and one large image."""
    textures = [data.brick(), data.grass(), data.gravel()]
    for name, texture in zip("abc", textures, strict=True):
        save(folder / f"textures/{name}.png", texture)
        for place, square in enumerate(texture.reshape(2, 256, 2, 256).swapaxes(1, 2).reshape(4, 256, 256)):
            save(folder / f"squares/{name}/{place}.png", square)
    scene = np.hstack(textures)
    images = [save(folder / f"{side}.png", np.tile(scene, (8, 3))[:side, :side]) for side in (512, 4000)]
    texpipe.segment(folder / "textures", images[0], folder / "segmenter", effort="fast")
    texpipe.classify(folder / "squares", folder / "classifier")
    texpipe.defects(folder / "squares", images[0], folder / "detector")
    jobs = {
        f"predict, {kind}": ["predict", folder / kind / "model.h5"] for kind in ("classifier", "segmenter", "detector")
    }
    heading("Job", "Side", "Warm Python, s", "Command, s", "Peak MB")
    for title, (job, *model) in (jobs | {"features": ["features"]}).items():
        for image in images:
            seconds, peak = command(job, *model, image, "-o", folder / f"{title} {image.stem}")
            start = time.perf_counter()
            getattr(texpipe, job)(*model, image)
            row(title, image.stem, time.perf_counter() - start, seconds, round(peak))


if __name__ == "__main__":
    for case in (interfaces, many_images, large_images):
        if case.__name__ in sys.argv or len(sys.argv) == 1:
            with tempfile.TemporaryDirectory() as scratch:
                case(Path(scratch))
