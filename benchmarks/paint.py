"""How fast `texpipe paint` answers a stroke, and whether its suggested places beat random strokes.

python benchmarks/paint.py latency [one fifty scribbled huge]
python benchmarks/paint.py places [--seeds N] [--on train|test] [SET...]
"""

import argparse
import os
import re
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import tifffile
from common import DATA, heading, row
from PIL import Image
from scipy import ndimage
from skimage.feature import multiscale_basic_features
from sklearn.ensemble import RandomForestClassifier
from suites import REAL

from texpipe import read_examples, read_image
from texpipe.measurement.classes import class_scores
from texpipe.segmentation.live import LiveSegmenter
from texpipe.segmentation.suggestions import ranked, worths_in

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from paint_helpers import Painter, Served, chromium

RULES = ("random", "random by class", "suggested")
ROUNDS, STROKES_A_ROUND, STROKE_LENGTH = 8, 3, 40
TIMED_STROKES, HUGE, MANY, FOREST_PIXELS = 7, 20_000, 50, 30_000
# From the pointer's release to the first frame that shows the prediction of a model which has learned the stroke.
STOPWATCH = """
window.times = [];
addEventListener("pointerup", ({timeStamp}) => {
  let wasBusy = false;
  const observer = new MutationObserver(() => {
    const stage = document.body.dataset.preview;
    if (stage === "none") observer.disconnect();
    if (wasBusy && ["draft", "settled"].includes(stage)) {
      observer.disconnect();
      requestAnimationFrame(() => times.push((performance.now() - timeStamp) / 1000));
    }
    wasBusy ||= ["computing", "loading"].includes(stage);
  });
  wasBusy = document.body.dataset.preview === "loading";
  observer.observe(document.body, {attributeFilter: ["data-preview"]});
});
"""


def read_part(name: str, part: str, kind: str = "labels") -> tuple[list[np.ndarray], list[np.ndarray]]:
    folder = DATA / "real" / name / part
    images, maps = ([read_image(path) for path in sorted((folder / each).iterdir())] for each in ("images", kind))
    return images, [np.where(each == 255, -1, each.astype(np.int16)) for each in maps]


def paint(labels: np.ndarray, truth: np.ndarray, start: tuple[int, ...], random: np.random.Generator) -> None:
    """A line through a point, 3 pixels wide, in the true classes along it."""
    angle, line = random.uniform(0, np.pi), np.zeros(truth.shape, bool)
    steps = np.outer([np.sin(angle), np.cos(angle)], np.arange(STROKE_LENGTH) - STROKE_LENGTH // 2)
    line[*np.rint(steps.T + start).astype(int).clip(0, np.subtract(truth.shape, 1)).T] = True
    np.copyto(labels, truth, where=ndimage.binary_dilation(line, np.ones((3, 3))))


def simulate(live: LiveSegmenter, name: str, rule: str, seed: int, part: str) -> list[float]:
    """Mean IoU after the first strokes, after half of the others, after all, and after a `fast` fit on all."""
    (images, truths), random = read_part(name, "train"), np.random.default_rng(seed)
    maps, classes = [np.full_like(each, -1) for each in truths], np.unique(np.concatenate(truths, axis=None))
    classes, scored = classes[classes >= 0], list(zip(*read_part(name, part), strict=True))
    count = classes.max() + 1

    def whole(image: np.ndarray) -> tuple[slice, slice]:
        return np.s_[0 : image.shape[0], 0 : image.shape[1]]

    def anywhere(values: np.ndarray) -> tuple[int, tuple[int, ...]]:
        places = [np.argwhere(np.isin(truth, values)) for truth in truths]
        sizes = np.array([len(each) for each in places])
        image = random.choice(len(places), p=sizes / sizes.sum())
        return image, tuple(random.choice(places[image]))

    def learn(places: list[tuple[int, tuple[int, ...]]]):
        for image, start in places:
            paint(maps[image], truths[image], start, random)
        for image in dict(places):
            live.show(image, images[image], whole(images[image]), maps[image])
        return live.draft()

    def score(preview) -> float:
        pairs = ((truth, live.label(preview, image, whole(image))[0]) for image, truth in scored)
        codes = np.concatenate([(truth * count + found)[truth >= 0] for truth, found in pairs])
        return 100 * class_scores(np.bincount(codes, minlength=count**2).reshape(count, count)).mean_iou

    live.reset()
    preview = learn([anywhere(value) for value in classes])
    scores = [score(preview)]
    for turn in range(1, ROUNDS + 1):
        if rule == "suggested":
            shares = (live.label(preview, image, whole(image))[1] for image in images)
            found = {index: worths_in(each, maps[index] >= 0, random) for index, each in enumerate(shares)}
            # Where the truth is silent, the simulated user goes on to the next place.
            places = [each for each in ranked(found, 40, 100 * seed + turn) if truths[each[0]][each[1]] >= 0][
                :STROKES_A_ROUND
            ]
        else:
            places = [anywhere(classes if rule == "random" else random.choice(classes)) for _ in range(STROKES_A_ROUND)]
        preview = learn(places)
        if turn in (ROUNDS // 2, ROUNDS):
            scores.append(score(preview))
    return [*scores, score(live.fit(images, maps)[0])]


def places(names: list[str], seeds: int, part: str) -> None:
    counts = [f"+{turn * STROKES_A_ROUND}" for turn in (ROUNDS // 2, ROUNDS)]
    heading("Set", "Rule", "One stroke a class", *counts, f"{counts[1]}, refined")
    table = []
    for name in names:
        live = LiveSegmenter(read_part(name, "train")[0])
        table.append([[simulate(live, name, rule, seed, part) for seed in range(seeds)] for rule in RULES])
        for rule, scores in zip(RULES, table[-1], strict=True):
            row(name, rule, *np.mean(scores, axis=0))
    for rule, scores in zip(RULES, np.mean(table, axis=(0, 2)), strict=True):
        row("Mean", rule, *scores)
    for index, rule in enumerate(RULES[:-1]):
        gains = (np.array(table)[:, -1] - np.array(table)[:, index]).reshape(-1, 4)
        errors = gains.std(axis=0, ddof=1) / len(gains) ** 0.5
        row("Gain", f"over {rule}", *(f"{a:.1f} ± {b:.1f}" for a, b in zip(gains.mean(axis=0), errors, strict=True)))


def write_case(case: str, folder: Path) -> None:
    """Sandstone slices. With `scribbled`, all but the first come with scribbles."""
    images, scribbles = read_part("sandstone", "train", "scribbles")
    for kind in ("images", "labels") if case == "scribbled" else ("images",):
        (folder / kind).mkdir(parents=True)
    if case == "huge":
        tiles = (images[index % len(images)] ^ np.uint8(index % 3) for index in range((-(-HUGE // 512)) ** 2))
        tifffile.imwrite(folder / "images/0.tif", tiles, shape=(HUGE, HUGE), dtype="uint8", tile=(512, 512))
        return
    for index in range(1 if case == "one" else MANY):
        image, labels = (np.roll(each[index % len(images)], 8 * index, axis=1) for each in (images, scribbles))
        Image.fromarray(image).save(folder / f"images/{index:02}.png")
        if index and case == "scribbled":
            Image.fromarray(labels.astype(np.uint8)).save(folder / f"labels/{index:02}.png")


def forest_seconds(project: Path, view: np.ndarray) -> tuple[float, float]:
    """Refit on the project's strokes, and label the view: as `peers.py` does; and on all cores with features kept."""

    def features(image: np.ndarray) -> np.ndarray:
        return multiscale_basic_features(image, sigma_min=0.7, sigma_max=12, num_sigma=5, workers=1)

    examples, random, start = read_examples(project), np.random.default_rng(0), time.perf_counter()
    chance = FOREST_PIXELS / sum((labels >= 0).sum() for labels in examples.labels)
    drawn = [(labels >= 0) & (random.random(labels.shape) < chance) for labels in examples.labels]
    values = np.vstack([features(image)[own] for image, own in zip(examples.images, drawn, strict=True)])
    classes = np.concatenate([labels[own] for labels, own in zip(examples.labels, drawn, strict=True)])
    pixels, times = features(view).reshape(view.size, -1), [start]
    for jobs in (1, -1):
        RandomForestClassifier(60, n_jobs=jobs, random_state=0).fit(values, classes).predict(pixels)
        times.append(time.perf_counter())
    return times[1] - times[0], times[2] - times[1]


def stroke_seconds(painter: Painter, truth: np.ndarray) -> list[float]:
    """For each stroke from the second. Each takes 0.3 s, and most meet background work that is under way."""
    random, times = np.random.default_rng(0), []
    for number in range(2 + TIMED_STROKES):
        is_deep = ndimage.binary_erosion(truth == number % 2, iterations=2)[100:400, 60:450]
        y, x = random.choice(np.argwhere(is_deep)) + np.array([100, 60])
        painter.press(str(1 + number % 2))
        painter.stroke((x - 8, y), (x + 8, y + 2), seconds=0.3)
        if number:
            painter.current()
            painter.frame()
            times.append(painter.page.evaluate("times.splice(0).at(-1)"))
            time.sleep(random.uniform(0.2, 1.8))
    return times


def latency(cases: list[str]) -> None:
    times = ("First overlay", "Median", "Slowest", "Forest", "Forest, features kept")
    heading("Project", *(f"{each}, s" for each in times), "Peak memory, MB", "Load")
    (image, *_), (truth, *_) = read_part("sandstone", "train")
    for case in cases:
        with tempfile.TemporaryDirectory() as folder, chromium() as browser:
            write_case(case, Path(folder, "scans"))
            with Served(Path(folder, "scans"), "-o", Path(folder, "project"), "--unlabelled=255") as server:
                context = browser.new_context(viewport={"width": 1366, "height": 768})
                context.add_init_script(STOPWATCH)
                # In either, one tile of 512 x 512 is in view.
                zoom = 2 if case == "huge" else 1
                painter = Painter(context, f"{server.address}#x=256&y=256&zoom={zoom}")
                painter.look(256, 256, zoom)
                if case == "scribbled":
                    painter.current()
                first, *others = stroke_seconds(painter, truth)
                peak = int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[1])
            seconds = (first, np.median(others), max(others), *forest_seconds(Path(folder, "project"), image))
            row(case, *(f"{each:.2f}" for each in seconds), peak >> 10, os.getloadavg()[0])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["latency", "places"])
    parser.add_argument("names", nargs="*")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--on", choices=["train", "test"], default="test")
    given = parser.parse_intermixed_args()
    if given.what == "latency":
        latency(given.names or ["one", "fifty", "scribbled", "huge"])
    else:
        places(given.names or list(REAL), given.seeds, given.on)
