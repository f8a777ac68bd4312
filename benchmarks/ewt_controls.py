"""What each choice costs EWT-FCNT, changed one at a time, on photographs that no table uses.

python benchmarks/ewt_controls.py [PART OF A ROW'S NAME ...]

The rows at the `paper` budget run only on a GPU.
"""

import sys
import tempfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
import torch
from common import DATA, heading, row, tile_set
from ewt_stages import Run, own_pixels, scores
from scipy import ndimage
from skimage.transform import downscale_local_mean
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from torch.nn import functional

from texpipe import CurveletBank, read_image
from texpipe.core.device import resolve_device
from texpipe.curvelet import CurveletFeatures
from texpipe.io.store import load_h5
from texpipe.papers.datasets.registry import PROBLEM_SETS
from texpipe.papers.ewt.cuts import CUTS
from texpipe.papers.ewt.problems import Problem, paste_regions
from texpipe.papers.ewt.recipes import Jitter
from texpipe.papers.ewt.stages import training
from texpipe.papers.settings import EwtExperiments

PROBLEMS, TEST_IMAGES, SIDE = 3, 4, 512
OTHER_OUTEX = (2, 3, 5, 9, 12, 13, 15, 19, 21, 24, 31, 44)
MIRRORED, CELL = 16, 4
STANDARD, DEVICE = EwtExperiments(), resolve_device("auto")
MILD = {name: bound * PROBLEM_SETS["outex_stand_in"].jitter_share for name, bound in STANDARD.jitter}


class MirroredBorders(CurveletFeatures):
    def __call__(self, image: torch.Tensor) -> torch.Tensor:
        padded = functional.pad(image[None], (MIRRORED,) * 4, "reflect")[0]
        return super().__call__(padded)[:, MIRRORED:-MIRRORED, MIRRORED:-MIRRORED]


class FourthRoots(CurveletFeatures):
    def _energy(self, image: torch.Tensor) -> torch.Tensor:
        return super()._energy(image).sqrt_().sqrt_()


class Control(NamedTuple):
    settings: dict[str, Any] = {}  # noqa: RUF012
    budget: dict[str, Any] = {}  # noqa: RUF012
    method: str = "ewt_fcnt"
    recipe: str = "plain"
    features: type = CurveletFeatures
    seed: int = 0


CONTROLS = {
    "The standard settings": Control(),
    "Seed 1": Control(seed=1),
    "Seed 2": Control(seed=2),
    "No network: smoothed log energies and LDA": Control(method="linear"),
    "Pixels instead of curvelets": Control(method="fcnt"),
    "The strict reading": Control(recipe="strict"),
    "The low-pass channel kept": Control({"grey_energy": {"low_pass": True}}),
    "A low-pass no narrower than the rings": Control({"merging": {}}),
    "pyewt's detection, with more sectors": Control({"detection": {}}),
    "One whitening for all images": Control({"grey_energy": {"whitening": "dictionary"}}),
    "A ridge of 0.1": Control({"grey_energy": {"ridge": 0.1}}),
    "Fourth roots of the energies": Control(features=FourthRoots),
    "Signed coefficients, not squared": Control({"grey_energy": {"signed": True}}),
    "Signed coefficients, with the low-pass": Control({"grey_energy": {"signed": True, "low_pass": True}}),
    "Mirrored borders": Control(features=MirroredBorders),
    "No jitter": Control({"jitter": dict.fromkeys(Jitter.model_fields, 0)}),
    "The paper's noise masks": Control(budget={"grey_masks": "noise"}),
    "4 crops of 128, and 600 steps": Control(budget={"batch": 4, "crop": 128, "steps": 600}),
    "Width 16": Control(budget={"width": 16}),
    "4 times the steps and mosaics": Control(budget={"steps": 6400, "mosaics": 512}),
    "Ten times the training, at width 16, with mild jitter and a falling rate": Control(
        {"jitter": MILD, "optimiser": {"rate": 3e-3, "schedule": "one_cycle"}},
        {"width": 16, "steps": 5600, "mosaics": 800, "batch": 4, "crop": 128},
    ),
    "Outex's recipe, on other photographs": Control({"jitter": MILD}, recipe="outex"),
}
PAPER = STANDARD.budgets.paper.model_dump()
GPU_CONTROLS = {
    "The `paper` budget itself": Control(budget=PAPER),
    "`paper`, on pixels": Control(budget=PAPER, method="fcnt"),
    "`paper`, with Voronoi masks": Control(budget=PAPER | {"grey_masks": "voronoi"}),
    "`paper`, with mild jitter and Voronoi masks": Control({"jitter": MILD}, PAPER | {"grey_masks": "voronoi"}),
}


@cache
def photographs(is_outex: bool) -> Sequence[np.ndarray]:
    if not is_outex:
        return [read_image(path) for path in sorted((DATA / "uiuc").glob("T?[02468]*/*_10.jpg"))]
    classes = tile_set("outex13")[0].reshape(-1, 4, 5, 128, 128, 3)
    return [np.hstack(np.hstack(classes[index])) for index in OTHER_OUTEX]


def problems(number: int, recipe: str) -> list[Problem]:
    """With the same textures. The first test image is of their own pixels."""
    random, pool = np.random.default_rng(number), photographs(recipe == "outex")
    chosen = [pool[index] for index in random.permutation(len(pool))[:5]]
    textures, sources = zip(*(CUTS[recipe](each, SIDE // 2, random) for each in chosen), strict=True)
    own = own_pixels(list(textures), SIDE, random)
    return [own, *(Problem(own.textures, *paste_regions(sources, SIDE, random)) for _ in range(TEST_IMAGES))]


def linear_floor(run: Run, tests: list[Problem]) -> list[np.ndarray]:
    bank = CurveletBank(**load_h5(run.bank, "bank")[0])

    def cells(image: np.ndarray) -> np.ndarray:
        energies = downscale_local_mean(bank.transform(image / np.float32(255))[1:] ** 2, (1, CELL, CELL))
        logs = np.log(ndimage.gaussian_filter(energies, 1.5, axes=(1, 2)) + 1e-8)
        return ndimage.gaussian_filter(logs, 1.5, axes=(1, 2)).reshape(len(logs), -1).T

    known = [cells(texture) for texture in tests[0].textures]
    model = LinearDiscriminantAnalysis("lsqr", 0.05).fit(np.vstack(known), np.repeat(range(5), len(known[0])))
    return [
        model.predict(cells(each.image)).reshape(SIDE // CELL, -1).repeat(CELL, 0).repeat(CELL, 1) for each in tests
    ]


def measure(control: Control, number: int, folder: Path) -> list[float]:
    tests = problems(number, control.recipe)
    budget = STANDARD.budgets.standard.model_copy(update=control.budget)
    run = Run(tests[0], EwtExperiments.checked(control.settings), budget, control.seed, DEVICE, folder)
    if control.method == "linear":
        found = linear_floor(run, tests)
    else:
        with mock.patch.object(training, "CurveletFeatures", control.features):
            run.train(control.method, budget.steps)
            found = [run.label(each) for each in tests]
    own, *others = (scores(labels, each.truth) for labels, each in zip(found, tests, strict=True))
    print(f"  {control.method}, problem {number}: own {own}, tests {np.mean(others, axis=0)}", file=sys.stderr)
    return [own.accuracy, own.average, np.mean([each.average for each in others])]


if __name__ == "__main__":
    heading("Change", "Own pixels: accuracy", "Own pixels: average", "Test images: average", "By problem")
    for name, control in (CONTROLS | (GPU_CONTROLS if DEVICE == "cuda" else {})).items():
        if any(part in name for part in sys.argv[1:] or [""]):
            with tempfile.TemporaryDirectory() as scratch:
                results = np.array([measure(control, each, Path(scratch, str(each))) for each in range(PROBLEMS)])
            row(name, *results.mean(axis=0), ", ".join(f"{each:.0f}" for each in results[:, 2]))
