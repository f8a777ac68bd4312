"""Mixer against a literal float32 PyTorch version, and leave-one-out against scikit-learn's refits."""

import sys
from pathlib import Path

import numpy as np
import torch
from common import best_times, heading, row, run_python, tile_set
from skimage import data, transform
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from texpipe import Mixer, leave_one_out_lda

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from literal import literal_mixer

PHOTOGRAPH = transform.resize(data.immunohistochemistry(), (800, 800), preserve_range=True).astype(np.uint8)


def speed(side: int, count: int) -> None:
    images = [PHOTOGRAPH[start : start + side, start : start + side] for start in range(0, 8 * count, 8)]
    ours, literal = best_times(
        lambda: Mixer(device="cpu").transform(images),
        lambda: [literal_mixer(image, dtype=torch.float32) for image in images],
        repeats=3,
    )
    row(f"{count} of {side} x {side}", ours / count, literal / count, literal / ours)


def leave_one_out(name: str, gammas: tuple[float, float]) -> None:
    images, labels = tile_set(name)
    features = Mixer((39, 109), *gammas).transform(images)
    predicted = leave_one_out_lda(features, labels, unbiased=False)
    # Mistakes are the close calls, so they are the folds most worth comparing.
    sample, refitted = np.flatnonzero(predicted != labels)[:8].tolist() + list(range(0, len(labels), 300)), []

    def refit() -> None:
        refitted[:] = [
            LinearDiscriminantAnalysis()
            .fit(np.delete(features, fold, 0), np.delete(labels, fold))
            .predict(features[[fold]])[0]
            for fold in sample
        ]

    ours, theirs = best_times(lambda: leave_one_out_lda(features, labels), refit, repeats=2)
    theirs *= len(labels) / len(sample)
    row(
        name,
        ours,
        theirs / 1000,
        round(theirs / ours),
        f"{(predicted[sample] == refitted).sum()} of {len(sample)}",
    )


def main() -> None:
    heading("RGB images", "texpipe, ms each", "literal, ms each", "ratio")
    for side, count in ((128, 1), (128, 8), (200, 4), (700, 1)):
        speed(side, count)
    heading("gamma", "worst relative error of a statistic")
    for gamma in (1e-5, 1e-3, 1e-1, 1, 1e5):
        pairs = [
            (Mixer((109,), gamma, gamma).transform([x]), literal_mixer(x, (109,), gamma, gamma))
            for x in (PHOTOGRAPH[:128, :128], data.brick()[:128, :128], data.chelsea()[:200, :200])
        ]
        errors = [
            np.linalg.norm(a - b) / np.linalg.norm(b)
            for ours, exact in pairs
            for a, b in zip(ours.reshape(4, -1), exact.reshape(4, -1), strict=True)
        ]
        row(f"{gamma:g}", f"{max(errors):.0e}")
    heading("600 features", "texpipe, ms", "refits, s (extrapolated)", "ratio", "sampled folds that agree")
    leave_one_out("outex13", (1e4, 1e5))
    leave_one_out("usptex", (1, 1))
    heading("6000 x 6000 RGB, s", "peak MB")
    image = "numpy.random.default_rng(0).integers(256, size=(6000, 6000, 3), dtype='u1')"
    row(*run_python(["-c", f"import numpy, texpipe; texpipe.Mixer().transform([{image}])"]))


if __name__ == "__main__":
    main()
