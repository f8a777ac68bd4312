"""Supervised segmentation problems, and how to generate them from photographs."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from texpipe.datasets.masks import disc_mask
from texpipe.errors import InputError
from texpipe.store import PathLike, load_h5, save_h5


class Problem(NamedTuple):
    """One training texture per class, a test image, and its truth (H, W) as indices into the textures."""

    textures: list[np.ndarray]
    image: np.ndarray
    truth: np.ndarray

    def save(self, path: PathLike) -> None:
        textures = {f"textures/{index:03}": texture for index, texture in enumerate(self.textures)}
        save_h5(path, "problem", textures | {"image": self.image, "truth": self.truth})

    @classmethod
    def load(cls, path: PathLike) -> Self:
        arrays, _ = load_h5(path, "problem")
        image, truth = arrays.pop("image"), arrays.pop("truth")
        return cls([arrays[name] for name in sorted(arrays)], image, truth)


def generate_problem(photographs: Sequence[np.ndarray], number: int, size: int = 512) -> Problem:
    """Draw five photographs (or all, if there are fewer), seeded by the problem's number.

    Each one's top left corner, of side size / 2, is the training texture. The test image's regions are cut from
    the columns to the right of that corner, each at its own offset, so that no pixel is in both.
    """
    random = np.random.default_rng(number)
    chosen = [photographs[index] for index in random.permutation(len(photographs))[:5]]
    corner = size // 2
    regions = disc_mask(size)
    classes = np.arange(5) if len(chosen) == 5 else np.array([0, 1, 1, 0, 2]) % len(chosen)
    image = np.zeros((size, size, *chosen[0].shape[2:]), chosen[0].dtype)
    for region, index in enumerate(classes):
        rest = chosen[index][:, corner:]
        rows, columns = np.nonzero(regions == region)
        room = np.subtract(rest.shape[:2], (np.ptp(rows), np.ptp(columns)))
        if room.min() < 1:
            raise InputError(f"A photograph of shape {chosen[index].shape} is too small for a {size}-pixel mosaic.")
        top, left = random.integers(room)
        image[rows, columns] = rest[rows - rows.min() + top, columns - columns.min() + left]
    return Problem([photograph[:corner, :corner] for photograph in chosen], image, classes[regions].astype(np.uint8))
