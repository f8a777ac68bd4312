"""Check CUDA against the CPU, time both, and train the paper's full-width networks. It needs no Snakemake.

    python benchmarks/gpu.py [MINUTES [PROBLEMS]]

The minutes are shared among FCNT and EWT-FCNT on the first problems of UIUC's plain reading. They need image 10 of
its 13 odd classes (3 MB) in TEXPIPE_DATA/uiuc. Without a GPU, it runs on the CPU alone and says so.
"""

import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import torch
from common import DATA, best_times, heading, row
from ewt_stages import Run, own_pixels, scores

from texpipe import CurveletBank, Mixer, TextureSegmenter
from texpipe.curvelet import CurveletFeatures
from texpipe.papers.datasets.benchmarks import index_source
from texpipe.papers.datasets.registry import PROBLEM_SETS, SOURCES
from texpipe.papers.datasets.retrieval import locate
from texpipe.papers.ewt.problems import Problem, load_problem
from texpipe.papers.settings import EwtExperiments

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from literal import literal_mixer

SETTINGS, METHODS = EwtExperiments(), ("ewt_fcnt", "fcnt")
RANDOM = np.random.default_rng(0)
IMAGES = RANDOM.integers(256, size=(256, 128, 128, 3), dtype=np.uint8)
SCENE = RANDOM.random((512, 512), np.float32)
BOUNDARIES = np.linspace(0.3, 2.8, 9), np.linspace(-2.3, 0.4, 8)


def check(name: str, device: str, compute: Callable[[str], np.ndarray]) -> str:
    if device == "cpu":
        return ""
    ours, expected = compute(device), compute("cpu")
    error = np.linalg.norm(ours - expected) / np.linalg.norm(expected)
    if not error < 1e-3:
        raise SystemExit(f"{name} differs from its reference by {error:.0e}.")
    return f"{error:.0e}"


def mixer(device: str) -> None:
    images = IMAGES if device == "cuda" else IMAGES[:8]
    error = check("Mixer", device, lambda where: Mixer(device=where).transform(images[:2]))
    ours, literal = best_times(
        lambda: Mixer(device=device).transform(images),
        lambda: [literal_mixer(image, dtype=torch.float32, device=device) for image in images],
        repeats=3,
    )
    row(
        "Mixer, per 128 x 128 image",
        device,
        f"{ours / len(images):.2f}",
        f"{literal / len(images):.2f}",
        literal / ours,
        error,
    )


def curvelets(device: str) -> None:
    features, scene = CurveletFeatures(CurveletBank(*BOUNDARIES, device)), torch.from_numpy(SCENE).to(device)
    filters = torch.from_numpy(features.bank.filters(SCENE.shape)[1:]).to(scene)

    def literal() -> torch.Tensor:
        energy = torch.fft.ifft2(filters * torch.fft.fft2(scene)).real.square().flatten(1)
        variances, axes = torch.linalg.eigh(energy.cov())
        return axes * variances.rsqrt() @ axes.T @ (energy - energy.mean(dim=1, keepdim=True))

    error = check(
        "Curvelet features", device, lambda where: CurveletFeatures(CurveletBank(*BOUNDARIES, where)).transform(SCENE)
    )
    # Reading one value waits for the device.
    ours, theirs = best_times(lambda: features(scene)[0, 0, 0].item(), lambda: literal()[0, 0].item())
    row("Curvelet features, 512 x 512, K = 72", device, f"{ours:.2f}", f"{theirs:.2f}", theirs / ours, error)


def training() -> None:
    textures = [SCENE, (SCENE + np.roll(SCENE, 1, axis=1)) / 2]
    model = TextureSegmenter("fast", device="cuda").fit(textures, [0, 1])
    accuracy = (model.predict(np.hstack(textures)) == (np.arange(1024) >= 512)).mean()
    print(f"\nThe segmenter, trained on {torch.cuda.get_device_name()}: {accuracy:.1%} right")
    if accuracy < 0.95:
        raise SystemExit("It did not learn.")


def seconds_a_step(problem: Problem, device: str) -> float:
    """Of EWT-FCNT, once its features are ready."""
    trial, times = 1 if device == "cpu" else 200, []
    with tempfile.TemporaryDirectory() as folder:
        run = Run(problem, SETTINGS, SETTINGS.budgets.paper.model_copy(update={"mosaics": 8}), 0, device, Path(folder))
        for steps in (1, trial, 3 * trial):
            start = time.perf_counter()
            run.train("ewt_fcnt", steps)
            times.append(time.perf_counter() - start)
    return max((times[2] - times[1]) / (2 * trial), 1e-3)


def compare(number: int, problem: Problem, steps: int, device: str) -> list[list[float]]:
    own, results = own_pixels(problem.textures, len(problem.image), np.random.default_rng(number)), []
    with tempfile.TemporaryDirectory() as folder:
        run = Run(problem, SETTINGS, SETTINGS.budgets.paper, 0, device, Path(folder))
        for method in METHODS:
            run.train(method, steps)
            results.append([scores(run.label(own), own.truth).accuracy, *scores(run.label(problem), problem.truth)])
            row(number, method, steps, *results[-1])
    return results


def full_width(device: str, minutes: float, count: int) -> None:
    """Both inputs get the same steps: as many of the `paper` budget's as fit the minutes."""
    with tempfile.TemporaryDirectory() as folder:
        samples, numbers = index_source(SOURCES["uiuc"], locate("uiuc", DATA), Path(folder)), range(1, count + 1)
        problems = [load_problem(PROBLEM_SETS["uiuc_plain"], SOURCES["uiuc"], samples, each) for each in numbers]
    pace = seconds_a_step(problems[0], device)
    steps = int(np.clip(60 * minutes / (len(METHODS) * count * pace), 1, SETTINGS.budgets.paper.steps))
    print(f"\nA step takes {1000 * pace:.1f} ms on {device}.")
    heading("problem", "method", "steps", "own pixels: accuracy", "test: accuracy", "test: SEISM average")
    # One process draws its mosaics while another keeps the GPU busy.
    with ProcessPoolExecutor(1 if device == "cpu" else 3, get_context("spawn")) as pool:
        results = list(pool.map(partial(compare, steps=steps, device=device), numbers, problems))
    for method, means in zip(METHODS, np.mean(results, axis=0), strict=True):
        row("mean", method, steps, *means)


if __name__ == "__main__":
    heading("task", "device", "texpipe, ms", "literal, ms", "ratio", "difference from the CPU")
    for device in ["cpu", "cuda"][: 1 + torch.cuda.is_available()]:
        mixer(device)
        curvelets(device)
    if torch.cuda.is_available():
        training()
    else:
        print("\nThere is no GPU, so CUDA was neither checked nor timed.")
    if sys.argv[1:]:
        full_width(device, float(sys.argv[1]), int((*sys.argv, 1)[2]))
