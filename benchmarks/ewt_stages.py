"""The workflow's stages for one network on one grey problem, called without Snakemake."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from texpipe.io.store import load_h5
from texpipe.measurement.scores import SEISM_NAMES, segmentation_scores
from texpipe.papers.ewt.methods import split_method
from texpipe.papers.ewt.networks import ARCHITECTURES
from texpipe.papers.ewt.problems import Problem, paste_regions
from texpipe.papers.ewt.stages import problems, training
from texpipe.papers.settings import Budget, EwtExperiments
from texpipe.segmentation.refinement import refine


class Scores(NamedTuple):
    accuracy: float
    average: float  # Of the six SEISM measures.


def scores(labels: np.ndarray, truth: np.ndarray) -> Scores:
    """After the paper's refinement."""
    found = segmentation_scores(refine(labels, EwtExperiments().refinement * labels.size), truth)
    return Scores(found["CO"], float(np.mean([found[name] for name in SEISM_NAMES])))


def own_pixels(textures: list[np.ndarray], side: int, random: np.random.Generator) -> Problem:
    """A test image of the training pixels themselves."""
    return Problem(textures, *paste_regions([np.pad(each, 2, "reflect") for each in textures], side, random))


class Run:
    def __init__(
        self, problem: Problem, settings: EwtExperiments, budget: Budget, seed: int, device: str, folder: Path
    ) -> None:
        self.settings, self.budget, self.seed, self.device, self.folder = settings, budget, seed, device, folder
        self.problem, self.bank, self.mosaics, self.network = (
            folder / f"{name}.h5" for name in ("problem", "bank", "mosaics", "network")
        )
        problem.save(self.problem)
        problems.detect(self.problem, settings.detection, boundaries := folder / "boundaries.h5")
        problems.merge(boundaries, settings.merging, self.bank)
        side = min(len(problem.textures[0]), budget.largest_mosaic)
        problems.design_mosaics(
            self.problem, budget.grey_masks, side, budget.mosaics, settings.jitter, [seed], self.mosaics
        )

    def train(self, method: str, steps: int) -> None:
        """`method` is a network's name, behind "ewt_" for curvelets."""
        (kind, name), curvelets = split_method(method), {}
        self.energy = self.settings.grey_energy if kind == "curvelets" else None
        if self.energy:
            curvelets = {"energy": self.energy, "bank": self.bank, "cache": self.folder / "features.json"}
            training.cache_features(
                self.problem,
                mosaics=self.mosaics,
                cache_mb=1000 * self.budget.cache_gb,
                device=self.device,
                **curvelets,
            )
        schedule = self.budget.model_copy(update={"steps": steps})
        how = ARCHITECTURES[name].location, schedule, self.settings.optimiser, self.seed, self.device
        training.train(self.problem, self.mosaics, *how, "", self.network, **curvelets)

    def label(self, test: Problem) -> np.ndarray:
        """With the network that was trained last."""
        test.save(path := self.folder / "test.h5")
        found = self.folder / "predictions.h5"
        training.predict(path, self.bank, [self.network], ["last"], [self.energy], self.device, found)
        return load_h5(found, "labels")[0]["last"]
