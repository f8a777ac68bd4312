"""The segmenter against its peers, on the same problems: scores, areas, validation, times and peak memory.

Usage: python benchmarks/peers.py [PATTERN] [FOLDER]. PATTERN picks rows by "suite/method". Finished problems are kept
in FOLDER (results/peers), so a run resumes; delete it to measure again. Every method gets one core, OMP_NUM_THREADS
rows run side by side, and times are processor seconds.
"""

import os
import re
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from common import DATA, heading, row
from skimage.feature import multiscale_basic_features
from sklearn.ensemble import RandomForestClassifier
from suites import MOSAIC_SUITES, REAL, REAL_SUITES, Task
from torch.nn import functional

from texpipe import TextureSegmenter
from texpipe.backbones import DINOV2
from texpipe.backbones.dinov2 import Dinov2
from texpipe.backbones.weights import Weights, locate
from texpipe.core.device import thread_count
from texpipe.descriptors.views import imagenet_inputs
from texpipe.io.store import read_json, write_json
from texpipe.segmentation.calibration import mean_iou
from texpipe.segmentation.refinement import refine

Predict = Callable[[np.ndarray], np.ndarray]
CAST = np.array([1.04, 1, 0.96])
PIXELS = 30_000


def _maps(task: Task) -> list[np.ndarray]:
    return [np.broadcast_to(label, image.shape[:2]) for image, label in zip(task.images, task.labels, strict=True)]


def _pixel_classifier(task: Task, features: Callable[[np.ndarray], np.ndarray], model: Any) -> Predict:
    """`model` on features (H * W, D) of up to 30,000 labelled pixels."""
    random, maps, samples, classes = np.random.default_rng(0), _maps(task), [], []
    chance = PIXELS / sum((labels >= 0).sum() for labels in maps)
    for image, labels in zip(task.images, maps, strict=True):
        chosen = np.flatnonzero((labels >= 0) & (random.random(labels.shape) < chance))
        samples.append(features(image)[chosen])
        classes.append(labels.ravel()[chosen])
    model.fit(np.vstack(samples), np.concatenate(classes))
    return lambda image: model.predict(features(image)).reshape(image.shape[:2])


def forest(task: Task) -> Predict:
    """The recipe of ilastik and Trainable Weka."""

    def features(image: np.ndarray) -> np.ndarray:
        channels = -1 if image.ndim == 3 else None
        maps = multiscale_basic_features(
            image, sigma_min=0.7, sigma_max=12, num_sigma=5, channel_axis=channels, workers=1
        )
        return maps.reshape(-1, maps.shape[2])

    return _pixel_classifier(task, features, RandomForestClassifier(60, random_state=0))


def convpaint(task: Task) -> Predict:
    """The default recipe of napari-convpaint 1.2.0: VGG-16's first layer at three scales, and CatBoost."""
    from catboost import CatBoostClassifier
    from safetensors import safe_open

    with safe_open(locate("timm/vgg16.tv_in1k").folder / "model.safetensors", "pt") as file:
        layer = [file.get_tensor(f"features.0.{part}") for part in ("weight", "bias")]

    def features(image: np.ndarray) -> np.ndarray:
        inputs = imagenet_inputs(np.atleast_3d(image))[None]
        maps = [functional.conv2d(functional.avg_pool2d(inputs, scale), *layer, padding=1) for scale in (1, 2, 4)]
        return (
            torch.cat([functional.interpolate(each, image.shape[:2]) for each in maps], dim=1)[0].flatten(1).T.numpy()
        )

    options = {"iterations": 100, "learning_rate": 0.1, "depth": 5, "thread_count": 1}
    return _pixel_classifier(task, features, CatBoostClassifier(**options, verbose=False, allow_writing_files=False))


def linear_dinov2(task: Task) -> Predict:
    """A logistic regression on the tokens of blocks 4 and 12."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    network, samples, classes = Dinov2(Weights.load(DINOV2)), [], []

    def tokens(image: np.ndarray) -> torch.Tensor:
        return torch.cat(network.maps(imagenet_inputs(np.atleast_3d(image))[None], [4, 12]), dim=1)[0]

    for image, labels in zip(task.images, _maps(task), strict=True):
        maps = tokens(image)
        for index in np.unique(labels[labels >= 0]):
            shares = functional.adaptive_avg_pool2d(torch.tensor(labels == index).float()[None], maps.shape[1:])[0]
            samples.append(maps[:, shares >= shares.max() / 2].T.numpy())
            classes.append(np.full(len(samples[-1]), index))
    model = make_pipeline(StandardScaler(), LogisticRegression(C=0.01, class_weight="balanced", max_iter=300))
    model.fit(np.vstack(samples), np.concatenate(classes))

    def predict(image: np.ndarray) -> np.ndarray:
        maps = tokens(image)
        scores = torch.tensor(model.predict_log_proba(maps.flatten(1).T.numpy()).T).unflatten(1, maps.shape[1:])
        return (
            functional.interpolate(scores[None].clamp(min=-50), image.shape[:2], mode="bilinear")[0]
            .max(dim=0)
            .indices.numpy()
        )

    return predict


def segmenter(task: Task, **options: str) -> Predict:
    return TextureSegmenter(**options, device="cpu").fit(task.images, task.labels).predict


METHODS = {
    "Forest": forest,
    "Convpaint recipe": convpaint,
    "DINOv2": linear_dinov2,
    "texpipe fast": partial(segmenter, effort="fast"),
    "texpipe": segmenter,
    "texpipe, no weights": partial(segmenter, backbone="none"),
}
EXTRAS = {"texpipe best": partial(segmenter, effort="best")}  # Run only when the pattern names them.


def _confusion(found: list[np.ndarray], truths: list[np.ndarray]) -> np.ndarray:
    predicted, truth = (np.concatenate([each.ravel() for each in maps]).astype(int) for maps in (found, truths))
    count = max(predicted.max(), truth.max()) + 1
    return np.bincount((truth * count + predicted)[truth >= 0], minlength=count**2).reshape(count, count)


def _calibration_error(chances: np.ndarray, is_right: np.ndarray) -> float:
    """The mean gap between confidence and accuracy, over ten bins."""
    return np.abs(np.bincount((10 * chances).astype(int).clip(max=9), chances - is_right)).sum() / len(chances)


def _measure_one(task: Task, method: str, is_real: bool) -> dict[str, Any]:
    start = time.process_time()
    predict = (METHODS | EXTRAS)[method](task)
    middle, model = time.process_time(), getattr(predict, "__self__", None)

    def label(images: list[np.ndarray]) -> list[np.ndarray]:
        if model or is_real:
            return [predict(image) for image in images]
        # On mosaics, the paper's clean-up of regions under 0.5 % of the image lifts the peers.
        return [refine(labels := predict(image), 0.005 * labels.size) for image in images]

    if model:
        chances = [np.zeros((*image.shape[:2], len(model.classes_)), np.float32) for image in task.tests]
        found, unfamiliar = zip(
            *(model.label(image, None, own) for image, own in zip(task.tests, chances, strict=True)), strict=True
        )
    else:
        found = label(task.tests)
    result = {"fit": middle - start, "predict": (time.process_time() - middle) / len(found)}
    result |= {
        "confusion": _confusion(found, task.truths),
        "peak": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
    }
    if model:
        chance, truth = (
            np.vstack([each.reshape(-1, each.shape[2]) for each in chances]),
            np.concatenate(task.truths, axis=None),
        )
        result["calibration"] = _calibration_error(
            chance.max(axis=1)[truth >= 0], (chance.argmax(axis=1) == truth)[truth >= 0]
        )
        result |= {
            "foretold": mean_iou(model.validation_.confusion),
            "unfamiliar": sum(unfamiliar),
            "tests": len(found),
        }
    if task.tests[0].ndim == 3:
        cast = [(image * CAST).round().clip(0, 255).astype(np.uint8) for image in task.tests]
        result["cast"] = _confusion(label(cast), task.truths)
    return result


def measure(suite: str, method: str, folder: Path) -> list[dict[str, Any]]:
    path = folder / f"{suite} - {method}.json"
    results = read_json(path) if path.exists() else []
    for task in list((REAL_SUITES | MOSAIC_SUITES)[suite]())[len(results) :]:
        results.append(_measure_one(task, method, suite in REAL_SUITES))
        write_json(path, results)
    return read_json(path)


def _costs(results: list[dict[str, Any]]) -> tuple[float, str, int]:
    fit, predict, peak = np.array([[each[name] for each in results] for name in ("fit", "predict", "peak")])
    return fit.mean(), f"{np.median(predict):.2f}", round(peak.max())


def _report_real(tables: dict[tuple[str, str], list[dict[str, Any]]]) -> None:
    heading("Mean IoU", "Method", *REAL, "Mean", "Fit, s", "Predict, s", "Peak MB")
    for key, results in tables.items():
        scores = [100 * mean_iou(np.array(each["confusion"])) for each in results]
        row(*key, *scores, np.mean(scores), *_costs(results))
    own = {key: results for key, results in tables.items() if "foretold" in results[0]}
    heading("Validation's mean IoU", "Method", *REAL, "Mean gap to the test", "Calibration error, %", "Unfamiliar")
    for key, results in own.items():
        gaps = [100 * abs(each["foretold"] - mean_iou(np.array(each["confusion"]))) for each in results]
        flagged = "{} of {}".format(*(sum(each[name] for each in results) for name in ("unfamiliar", "tests")))
        errors = [100 * each["calibration"] for each in results]
        row(*key, *(100 * each["foretold"] for each in results), np.mean(gaps), np.mean(errors), flagged)
    heading("Set", "Class", "True, %", *(f"{method}: {suite}" for suite, method in tables))
    for index, name in enumerate(REAL):
        shares = [100 * (counts := np.array(results[index]["confusion"])) / counts.sum() for results in tables.values()]
        for number, title in pd.read_csv(DATA / "real" / name / "classes.csv").itertuples(index=False):
            row(name, title, shares[0][number].sum(), *(each[:, number].sum() for each in shares))


def _report_mosaics(tables: dict[tuple[str, str], list[dict[str, Any]]]) -> None:
    heading("Pixel accuracy", "Method", "Mean", "Under a cast", "Fit, s", "Predict, s", "Peak MB", "Each")
    for key, results in tables.items():
        plain, cast = (
            [100 * np.trace(each[name]) / np.sum(each[name]) for each in results if name in each]
            for name in ("confusion", "cast")
        )
        row(*key, np.mean(plain), np.mean(cast) if cast else "", *_costs(results), " ".join(f"{x:.1f}" for x in plain))


def main(pattern: str = "", folder: str = "results/peers") -> None:
    methods = [*METHODS, *(name for name in EXTRAS if name in pattern)]
    rows = [(suite, method) for suite in REAL_SUITES | MOSAIC_SUITES for method in methods]
    rows = [each for each in rows if re.search(pattern, "/".join(each))]
    rows_at_once = thread_count()
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"  # For the rows' own processes.
    with ProcessPoolExecutor(rows_at_once, max_tasks_per_child=1) as pool:
        jobs = {each: pool.submit(measure, *each, Path(folder)) for each in rows}
    for report, suites in ((_report_real, REAL_SUITES), (_report_mosaics, MOSAIC_SUITES)):
        if tables := {each: job.result() for each, job in jobs.items() if each[0] in suites}:
            report(tables)


if __name__ == "__main__":
    main(*sys.argv[1:])
