"""Segmentation from generated scribbles: texpipe against multiscale features with a random forest.

Usage: python benchmarks/scribbles.py [SET...] [effort=fast]. The sets are outex and prague; `tuning` holds
the other images, on which settings may be chosen. Accuracy is over the pixels without a scribble.
"""

import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from common import DATA, heading, row
from scipy import ndimage
from skimage.feature import multiscale_basic_features
from sklearn.ensemble import RandomForestClassifier

from texpipe import TextureSegmenter, read_image
from texpipe.segmentation.refinement import refine

COVERAGE = 0.04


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


def forest(image: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The recipe of ilastik and Trainable Weka."""
    features = multiscale_basic_features(image, sigma_max=16, channel_axis=-1 if image.ndim == 3 else None)
    model = RandomForestClassifier(50, max_depth=16, n_jobs=-1, random_state=0)
    model.fit(features[labels >= 0], labels[labels >= 0])
    return model.predict(features.reshape(labels.size, -1)).reshape(labels.shape)


def problems(name: str) -> Iterator[tuple[Path, Path]]:
    outex, grey = DATA / "outex-mosaics", DATA / "prague-grey"
    mosaics = {
        "outex": [outex / f"{number:03}.png" for number in range(10)],
        "prague": sorted((DATA / "prague-colour-mosaics").glob("tm*.png")),
        "tuning": [outex / "010.png", outex / "011.png", grey / "tm5_1_1.png", grey / "tm8_1_1.png"],
    }
    for path in mosaics[name]:
        yield (
            path,
            outex / "gt.png" if path.parent == outex else grey / f"gt{path.name[2:].split('_')[0]}_1.png",
        )


def main(arguments: list[str]) -> None:
    options = dict(argument.split("=") for argument in arguments if "=" in argument)
    heading("image", "scribbled %", "forest", "forest, cleaned alike", "texpipe", "forest s", "texpipe s")
    for name in [argument for argument in arguments if "=" not in argument] or ["outex", "prague"]:
        results = []
        for image_path, truth_path in problems(name):
            image, truth = read_image(image_path), read_image(truth_path)
            labels = scribble(truth, np.random.default_rng(0))
            start = time.perf_counter()
            peer = forest(image, labels)
            middle = time.perf_counter()
            model = TextureSegmenter(**options).fit([image], [labels])
            ours = model.classes_[model.predict(image)]
            times = [middle - start, time.perf_counter() - middle]
            scores = [100 * (each == truth)[labels < 0].mean() for each in (peer, refine(peer, model.min_region), ours)]
            results.append([100 * (labels >= 0).mean(), *scores, *times])
            row(image_path.stem, *results[-1])
        row(f"**{name}, mean**", *np.mean(results, axis=0))


if __name__ == "__main__":
    main(sys.argv[1:])
