"""The commands' run time and memory, on real data and on growing generated inputs."""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import DATA, heading, row, run_python
from PIL import Image
from skimage import data

TEXTURES = {"brick": data.brick(), "grass": data.grass(), "gravel": data.gravel()}


def measure(title: str, *arguments: object) -> None:
    row(title, *run_python(["-m", "texpipe", *arguments]))


def save(path: Path, pixels: np.ndarray) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, compress_level=1)
    return path


def usptex(folder: Path) -> None:
    images = sorted((DATA / "usptex").absolute().glob("*.png"))
    (sheet := folder / "usptex.csv").write_text(
        "path,label\n" + "".join(f"{path},{path.name[:4]}\n" for path in images)
    )
    measure("classify USPtex, 2292 images", "classify", sheet, "-o", folder / "usptex")
    measure("the same again", "classify", sheet, "-o", folder / "usptex")
    measure("predict one 128 x 128 image", "predict", folder / "usptex/model.h5", images[0], "-o", folder / "one")
    scores = json.loads((folder / "usptex/metrics.json").read_text())
    row(f"accuracy {scores['accuracy']:.2%}, mean confidence {scores['mean_confidence']:.2%}", "", "")


def many_images(folder: Path) -> None:
    random = np.random.default_rng(0)
    for count in (600, 6000):
        for index in range(count):
            name, (top, left) = list(TEXTURES)[index % 3], random.integers(480, size=2)
            save(folder / f"{count}/{name}/{index}.png", TEXTURES[name][top : top + 32, left : left + 32])
        measure(
            f"classify {count} images of 32 x 32",
            "classify",
            folder / str(count),
            "-o",
            folder / f"out{count}",
        )


def large_images(folder: Path) -> None:
    for name, texture in TEXTURES.items():
        save(folder / f"textures/{name}.png", texture)
    scene = np.hstack(list(TEXTURES.values()))
    arguments = [folder / "textures", save(folder / "scene.png", scene), "-o", folder / "trained"]
    measure("segment, 3 textures, fast", "segment", *arguments, "--effort", "fast")
    for side in (2530, 8000):
        image = save(folder / f"{side}.png", np.dstack([np.tile(scene, (16, 6))[:side, :side]] * 3))
        measure(
            f"predict {side} x {side} RGB",
            "predict",
            folder / "trained/model.h5",
            image,
            "-o",
            folder / f"out{side}",
        )


if __name__ == "__main__":
    heading("command", "seconds", "peak MB of one process")
    for case in (usptex, many_images, large_images):
        if case.__name__ in sys.argv or len(sys.argv) == 1:
            with tempfile.TemporaryDirectory() as scratch:
                case(Path(scratch))
