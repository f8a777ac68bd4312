"""texpipe's defaults against their peers, on the same splits: accuracy, times and peak memory.

Usage: python benchmarks/peers.py [PATTERN] [FOLDER]. PATTERN picks rows by "suite/method". Finished problems are kept
in FOLDER (results/peers), so a run resumes; delete it to measure again. Every method gets one core, rows run side by
side, and times are processor seconds.
"""

import os

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import re
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from common import heading, row
from suites import CLASSIFICATION, SEGMENTATION, Task, draws

import texpipe
from texpipe.io.store import read_json, write_json

Predict = Callable[[np.ndarray], np.ndarray]
BACKBONE = "facebook/dinov2-small"


def _maps(task: Task) -> list[np.ndarray]:
    return [np.broadcast_to(label, image.shape[:2]) for image, label in zip(task.images, task.labels, strict=True)]


def _cleaned(labels: np.ndarray) -> np.ndarray:
    """The paper's clean-up of regions under 0.5 % of the image, which lifts both peers."""
    from texpipe.segmentation.refinement import refine

    return refine(labels, 0.005 * labels.size)


def forest(task: Task) -> Predict:
    """The recipe of ilastik and Trainable Weka, on up to 8000 pixels a class."""
    from skimage.feature import multiscale_basic_features
    from sklearn.ensemble import RandomForestClassifier

    def features(image: np.ndarray) -> np.ndarray:
        maps = multiscale_basic_features(image, sigma_max=16, channel_axis=-1 if image.ndim == 3 else None, workers=1)
        return maps.reshape(-1, maps.shape[2])

    random, samples, classes = np.random.default_rng(0), [], []
    for image, labels in zip(task.images, _maps(task), strict=True):
        members = [random.permutation(np.flatnonzero(labels == each))[:8000] for each in np.unique(labels[labels >= 0])]
        samples.append(features(image)[np.concatenate(members)])
        classes.append(labels.ravel()[np.concatenate(members)])
    model = RandomForestClassifier(50, max_depth=16, random_state=0).fit(np.vstack(samples), np.concatenate(classes))
    return lambda image: _cleaned(model.predict(features(image)).reshape(image.shape[:2]))


def linear_dinov2(task: Task) -> Predict:
    from texpipe.descriptors.pretrained import imagenet_inputs
    from texpipe.segmentation.backbone import fit_probe

    def inputs(image: np.ndarray) -> object:
        return imagenet_inputs(np.atleast_3d(image), "cpu")

    probe = fit_probe(BACKBONE, zip(map(inputs, task.images), _maps(task), strict=True))
    return lambda image: _cleaned(probe.evidence(inputs(image)).max(dim=0).indices.numpy())


def segmenter(task: Task, **options: str) -> Predict:
    return texpipe.TextureSegmenter(**options, device="cpu").fit(task.images, task.labels).predict


def _remember(kind: type) -> None:
    """Make a descriptor compute each image once, for all the draws. Only the first draw is timed."""
    describe, known = kind._describe, {}

    def remembering(self: object, images: list[np.ndarray], masks: list[None]) -> np.ndarray:
        keys = [hash(image.tobytes()) for image in images]
        if new := {key: image for key, image in zip(keys, images, strict=True) if key not in known}:
            known.update(zip(new, describe(self, list(new.values()), [None] * len(new)), strict=True))
        return np.stack([known[key] for key in keys])

    kind._describe = remembering


def classifier(method: str, dataset: str) -> Callable[[Task], Predict]:
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
    from sklearn.pipeline import make_pipeline

    if method == "texpipe":
        model, descriptor = texpipe.TextureClassifier(device="cpu"), texpipe.Fused()
    elif method == "DINOv2":
        model = texpipe.TextureClassifier(descriptor := texpipe.Pretrained(BACKBONE, "cpu"), tile=0)
    else:
        direct, mixed = (1e4, 1e5) if dataset == "outex13" else (1, 1)
        descriptor = texpipe.Mixer(gamma_direct=direct, gamma_mixed=mixed, device="cpu")
        model = make_pipeline(descriptor, LinearDiscriminantAnalysis())
    descriptor.transform([np.zeros((32, 32, 3), np.uint8)])  # Loads code and weights.
    _remember(type(descriptor))
    return lambda task: model.fit(task.images, task.labels).predict


SEGMENTERS = {
    "Forest": forest,
    "DINOv2": linear_dinov2,
    "texpipe fast": partial(segmenter, effort="fast"),
    "texpipe": segmenter,
}
# Run only when the pattern names them.
EXTRAS = {"best effort": partial(segmenter, effort="best"), "with backbone": partial(segmenter, backbone=BACKBONE)}
CLASSIFIERS = ("Mixer paper", "DINOv2", "texpipe")


def measure(suite: str, method: str, folder: Path) -> list[dict]:
    path = folder / f"{suite} - {method}.json"
    results = read_json(path) if path.exists() else []
    if suite in SEGMENTATION:
        fit, tasks = (SEGMENTERS | EXTRAS)[method], list(SEGMENTATION[suite]())
    else:
        tasks = [task for count in (10, 3) for task in draws(CLASSIFICATION[suite], count)]
        fit = classifier(method, CLASSIFICATION[suite]) if len(results) < len(tasks) else None
    for task in tasks[len(results) :]:
        start = time.process_time()
        predict = fit(task)
        middle = time.process_time()
        is_right = (predict(task.test) == task.truth)[task.truth >= 0]
        times = {"fit": middle - start, "predict": time.process_time() - middle}
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        results.append({"accuracy": 100 * is_right.mean(), "tested": is_right.size, "peak": peak} | times)
        write_json(path, results)
    return results


def main(pattern: str = "", folder: str = "results/peers") -> None:
    methods = [*SEGMENTERS, *(name for name in EXTRAS if name in pattern)]
    rows = [(suite, method) for suite in SEGMENTATION for method in methods]
    rows += [(suite, method) for suite in CLASSIFICATION for method in CLASSIFIERS]
    rows = [each for each in rows if re.search(pattern, "/".join(each))]
    with ProcessPoolExecutor(len(os.sched_getaffinity(0)), max_tasks_per_child=1) as pool:
        jobs = {each: pool.submit(measure, *each, Path(folder)) for each in rows}
    tables = {
        each: {name: np.array([one[name] for one in job.result()]) for name in job.result()[0]}
        for each, job in jobs.items()
    }
    heading("Problems", "Method", "Accuracy", "Worst", "Fit, s", "Predict, s", "Peak MB", "Each")
    for each, table in ((each, table) for each, table in tables.items() if each[0] in SEGMENTATION):
        scores, times = table["accuracy"], (table["fit"].mean(), f"{np.median(table['predict']):.2f}")
        row(
            *each, scores.mean(), scores.min(), *times, round(table["peak"].max()), " ".join(f"{x:.1f}" for x in scores)
        )
    heading("Images", "Method", "3 a class", "10 a class", "Fit on 10, s", "Predict, ms an image", "Peak MB")
    for each, table in ((each, table) for each, table in tables.items() if each[0] in CLASSIFICATION):
        ten, three = table["accuracy"].reshape(2, -1).mean(axis=1)
        milliseconds = 1000 * table["predict"][0] / table["tested"][0]
        row(*each, three, ten, table["fit"][0], milliseconds, round(table["peak"].max()))


if __name__ == "__main__":
    main(*sys.argv[1:])
