"""Every descriptor's speed on small and large images, against a plain version of its heaviest step, and by command."""

import tempfile
from collections.abc import Callable
from itertools import product
from pathlib import Path

import numpy as np
import torch
from common import best_times, heading, row, run_python
from PIL import Image
from scipy import signal
from skimage import data
from skimage.feature import local_binary_pattern
from skimage.filters import gabor_kernel
from torch.nn import functional

from texpipe.descriptors import DESCRIPTORS
from texpipe.descriptors.base import make_descriptor

PHOTOGRAPH = data.retina()
SMALL = [PHOTOGRAPH[top : top + 128, left : left + 128] for top, left in product(range(300, 1100, 200), repeat=2)]
LARGE = [PHOTOGRAPH[200:1224, 200:1224]]


def torch_autoencoders(image: np.ndarray, fits: list[tuple[slice, slice, int]]) -> None:
    """The papers' equations in float32, for each (input channels, target channels, units)."""
    padded = functional.pad(torch.tensor(image).permute(2, 0, 1).float(), (1, 1, 1, 1), "replicate")
    patches = functional.unfold(padded[:, None], 3)
    for source, target, units in fits:
        inputs = patches[source].flatten(0, 1)
        inputs = (inputs - inputs.mean(dim=1, keepdim=True)) / (inputs.std(dim=1, keepdim=True) + 1e-3)
        hidden = torch.sigmoid(torch.randn(units, len(inputs) + 1) @ functional.pad(inputs, (0, 0, 1, 0), value=-1))
        hidden = functional.pad(hidden, (0, 0, 1, 0), value=-1)
        patches[target].flatten(0, 1) @ hidden.T @ torch.inverse(hidden @ hidden.T + torch.eye(units + 1))


def differences(image: np.ndarray, radius: int, pairs: list[tuple[int, int]]) -> object:
    planes = np.ascontiguousarray(image.transpose(2, 0, 1), np.float32)
    for step, (own, other) in product(product(range(-radius, radius + 1), repeat=2), pairs):
        if 0 < (squared := step[0] ** 2 + step[1] ** 2) <= radius**2:
            yield planes[own] - np.roll(planes[other], step, (0, 1)), squared


def numpy_ssn(image: np.ndarray) -> None:
    maps = np.zeros((3, *image.shape[:2]), np.float32)
    for rise, squared in differences(image, 6, list(product(range(3), repeat=2))):
        weight = (np.abs(rise) + 1) * (squared + 1) - 1
        maps[0] += rise >= 0
        maps[1] += weight * (rise >= 0)
        maps[2] += weight * (rise <= 0)


def numpy_cntd(image: np.ndarray) -> None:
    for channel in range(3):
        weights = np.array([squared / 18 + rise / 510 for rise, squared in differences(image, 3, [(channel, channel)])])
        for threshold in np.arange(0.005, 0.54, 0.015, np.float32):
            np.bincount((weights <= threshold).sum(axis=0, dtype=np.uint8).ravel())


def scipy_lpq(image: np.ndarray) -> None:
    wave, flat = np.exp(-2j * np.pi * np.arange(-1, 2) / 3), np.ones(3)
    for plane, (down, across) in product(image.T, ((flat, wave), (wave, flat), (wave, wave), (wave, wave.conj()))):
        signal.convolve2d(signal.convolve2d(plane, down[:, None], "valid"), across[None], "valid")


def scipy_gabor(image: np.ndarray) -> None:
    for scale, turn in product(range(6), range(4)):
        signal.fftconvolve(image.T, gabor_kernel(1 / 3 / 2**scale, turn * np.pi / 4)[None], "same", axes=(1, 2))


_SST_FITS = [(slice(c, c + 1), slice((c + k) % 3, (c + k) % 3 + 1), 13) for k in (0, 1) for c in range(3)]
BASELINES: dict[str, tuple[str, Callable[[np.ndarray], object]]] = {
    "sst": ("Literal PyTorch", lambda image: torch_autoencoders(image, _SST_FITS)),
    "vctex": ("Literal PyTorch", lambda image: torch_autoencoders(image, [(slice(3), slice(3), n) for n in (5, 17)])),
    "ssn": ("NumPy, the maps alone", numpy_ssn),
    "cntd": ("NumPy, the degrees alone", numpy_cntd),
    "lpq": ("SciPy, the filters alone", scipy_lpq),
    "clbp": (
        "scikit-image, the signs alone",
        lambda image: [local_binary_pattern(x, 8, 1, "uniform") for x in image.T],
    ),
    "opponent_gabor": ("scikit-image's kernels by FFT, the filters alone", scipy_gabor),
}


def in_python(name: str) -> None:
    descriptor, (title, baseline) = make_descriptor(name, {}, "cpu"), BASELINES.get(name, ("", None))
    cells = []
    for images in (SMALL, LARGE):
        (ours,) = best_times(lambda images=images: descriptor.transform(images), repeats=3)
        cells += [ours / len(images), ""]
        if baseline:
            (theirs,) = best_times(lambda images=images: [baseline(image) for image in images], repeats=2)
            cells[-1] = theirs / ours
    row(name, title, *cells)


def by_command(names: list[str]) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        (images := Path(scratch, "images")).mkdir()
        for index, image in enumerate(SMALL * 10 + LARGE):
            Image.fromarray(image).save(images / f"{index}.png")
        for name in names:
            row(
                name,
                *run_python(["-m", "texpipe", "features", images, "-o", Path(scratch, name), "--descriptor", name]),
            )


if __name__ == "__main__":
    offline = [name for name in DESCRIPTORS if name not in ("pretrained", "blend", "auto")]
    heading("descriptor", "baseline", "128 x 128, ms", "ratio", "1024 x 1024, ms", "ratio")
    for each in offline:
        in_python(each)
    heading("`texpipe features`, 160 small images and a large one", "seconds", "peak MB")
    by_command(offline)
