"""The defect detector beside short rewrites of PatchCore and AnomalyDINO, side by side in processor seconds.

python benchmarks/defect_peers.py real|few|drawn|grafted [METHOD ...]

`few` is `real` with eight good images a set.
"""

import os
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from defect_flaws import Problem, grafted_problems, problems
from scipy import ndimage
from sklearn.metrics import roc_auc_score
from torch.nn import functional

import texpipe
from texpipe.backbones import DINOV2, RESNET
from texpipe.backbones.resnet import ResNet
from texpipe.backbones.weights import Weights, locate
from texpipe.descriptors.views import imagenet_inputs

Scorer = Callable[[np.ndarray], tuple[float, np.ndarray]]  # An image's score and its map.


def real_problems(data: Path, most: int | None = None) -> Iterator[Problem]:
    def read(folder: Path) -> list[np.ndarray]:
        return [np.atleast_3d(texpipe.read_image(path)) for path in sorted(folder.iterdir())]

    for root in sorted(data.glob("real/defects-*")):
        fine, masks = read(root / "test/good"), [each.max(axis=2) > 127 for each in read(root / "test/masks")]
        blank = [np.zeros(image.shape[:2], bool) for image in fine]
        good = read(root / "good")
        yield Problem(
            root.name, good[:: len(good) // most] if most else good, fine + read(root / "test/defective"), blank + masks
        )


def nearest_patches(
    good: list[np.ndarray], maps: Callable[[torch.Tensor], torch.Tensor], cell: int, top: float
) -> Scorer:
    """Every good patch is in the bank. Images are resized to about 256 pixels on their shorter side."""

    def features(image: np.ndarray) -> torch.Tensor:
        size = [cell * round(side * 256 / min(image.shape[:2]) / cell) for side in image.shape[:2]]
        return maps(functional.interpolate(imagenet_inputs(image)[None], size, mode="bilinear", antialias=True))

    bank = torch.cat([features(image).flatten(0, 1) for image in good])
    squares = bank.square().sum(1)

    def score(image: np.ndarray) -> tuple[float, np.ndarray]:
        patches = features(image)
        blocks = patches.flatten(0, 1).split(256)
        least = torch.cat(
            [torch.addmm(squares, rows, bank.T, alpha=-2).amin(1) + rows.square().sum(1) for rows in blocks]
        )
        heat = functional.interpolate(least.view(1, 1, *patches.shape[:2]), image.shape[:2], mode="bilinear")
        highest = least.topk(max(1, int(top * len(least)))).values
        return float(highest.mean()), ndimage.gaussian_filter(heat[0, 0].numpy(), 4)

    return score


def patchcore(good: list[np.ndarray]) -> Scorer:
    network = ResNet(Weights.load(RESNET))

    def maps(inputs: torch.Tensor) -> torch.Tensor:
        second, third = (functional.avg_pool2d(each, 3, 1, 1) for each in network.maps(inputs)[1:])
        return torch.cat([second, functional.interpolate(third, second.shape[2:], mode="bilinear")], 1)[0].permute(
            1, 2, 0
        )

    return nearest_patches(good, maps, 16, 0)


def anomaly_dino(good: list[np.ndarray]) -> Scorer:
    from transformers import Dinov2Model

    network = Dinov2Model.from_pretrained(locate(DINOV2).folder).eval()

    def maps(inputs: torch.Tensor) -> torch.Tensor:
        tokens = network(inputs).last_hidden_state[0, 1:]
        return functional.normalize(tokens).unflatten(0, (inputs.shape[2] // 14, -1))

    return nearest_patches(good, maps, 14, 0.01)


def ours(good: list[np.ndarray], pretrained: bool = True) -> Scorer:
    detector = texpipe.DefectDetector(pretrained=pretrained, device="cpu").fit(good)
    assert not detector.notice_, detector.notice_
    print(f"  {detector.threshold_}, suspects {detector.suspects_}", file=sys.stderr)

    def score(image: np.ndarray) -> tuple[float, np.ndarray]:
        return float((heat := detector.defect_map(image)).max()), heat

    return score


METHODS: dict[str, Callable[[list[np.ndarray]], Scorer]] = {
    "texpipe": ours,
    "no-weights": lambda good: ours(good, pretrained=False),
    "patchcore": patchcore,
    "anomalydino": anomaly_dino,
}


def pixel_auroc(truth: np.ndarray, heat: np.ndarray) -> float:
    """As `roc_auc_score`, which takes many seconds on millions of pixels."""
    good, flawed = np.sort(heat[~truth]), np.sort(heat[truth])
    return float(np.mean([np.searchsorted(good, flawed, side) for side in ("left", "right")]) / len(good))


def outline_scores(maps: Sequence[np.ndarray], masks: Sequence[np.ndarray]) -> list[float]:
    """Over the images whose flaw is touched: the mean IoU in %, and the median factor by which the area is off."""
    pairs = [(heat > 0, mask) for heat, mask in zip(maps, masks, strict=True) if (heat[mask] > 0).any()]
    ratios = np.array([found.sum() / mask.sum() for found, mask in pairs])
    overlaps = [(found & mask).sum() / (found | mask).sum() for found, mask in pairs]
    return [100 * float(np.mean(overlaps)), float(np.median(np.maximum(ratios, 1 / ratios)))]


@torch.no_grad()
def main(which: str = "real", *methods: str) -> None:
    results = defaultdict(list)
    suites = {
        "real": real_problems,
        "few": partial(real_problems, most=8),
        "drawn": problems,
        "grafted": grafted_problems,
    }
    for problem in suites[which](Path(os.environ["TEXPIPE_DATA"])):
        truth = np.array([mask.any() for mask in problem.masks])
        pixels = np.concatenate([mask.ravel() for mask in problem.masks])
        for method in methods or METHODS:
            start = time.process_time()
            scorer = METHODS[method](problem.good)
            fitted = time.process_time()
            scores, maps = zip(*map(scorer, problem.images), strict=True)
            each = (time.process_time() - fitted) / len(scores)
            areas = roc_auc_score(truth, scores), pixel_auroc(pixels, np.concatenate([m.ravel() for m in maps]))
            verdicts = [np.nan] * 4
            if method in ("texpipe", "no-weights"):  # The peers have no threshold.
                flagged = 100 * (np.array(scores) > 0)
                verdicts = [flagged[~truth].mean(), flagged[truth].mean(), *outline_scores(maps, problem.masks)]
            results[problem.name, method].append([*np.multiply(100, areas), *verdicts, fitted - start, each])
            print(" ", problem.name, method, np.round(results[problem.name, method][-1], 3).tolist(), file=sys.stderr)
    verdict_columns = "False alarms, % | Found, % | Outline IoU, % | Area off by"
    print(f"| Set | Method | Image AUROC | Pixel AUROC | {verdict_columns} | Fit, s | An image, s |")
    for (name, method), rows in results.items():
        *figures, each = np.mean(rows, axis=0)
        print("", name, method, *(f"{figure:.1f}" for figure in figures), f"{each:.3f} |", sep=" | ")


if __name__ == "__main__":
    main(*sys.argv[1:])
