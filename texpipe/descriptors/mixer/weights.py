"""The random projectors."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

NORM_EPSILON = 1e-10


class Encoder(NamedTuple):
    """Projects the patches of an image, one head per channel (equations 7 to 10).

    `weights` is (heads, width, 1 + inputs), the first column being that of the -1 bias.
    """

    weights: np.ndarray

    def mean_embedding(self) -> np.ndarray:
        """The embedding (heads, width) of the mean patch. Sums taken about it lose few digits in float32."""
        embedding = 1 / (1 + np.exp(self.weights[:, :, 0]))
        return (embedding / np.linalg.norm(embedding, axis=1, keepdims=True)).astype(np.float32)


def congruential_sequence(length: int) -> np.ndarray:
    """The generator of equation B.3, rounded to float32 after each operation as Algorithm 1 does.

    Exact integers give other weights, and do not reproduce the paper.
    """
    value, factor, offset, modulus = np.array([length + 1, length + 2, length + 3, length**2], np.float32)
    values = np.empty(length)
    for index in range(length):
        values[index] = value
        value = (factor * value + offset) % modulus
    return values


def standard_sequence(length: int) -> np.ndarray:
    values = congruential_sequence(length)
    return (values - values.mean()) / (values.std(ddof=1) or 1)


@lru_cache(maxsize=64)
def paper_encoder(channels: int, width: int, patch_size: int) -> Encoder:
    shape = (channels, width, patch_size**2 + 1)
    return Encoder(standard_sequence(math.prod(shape)).reshape(shape))


@lru_cache(maxsize=64)
def normal_encoder(channels: int, width: int, patch_size: int, seed: int) -> Encoder:
    """Weights that stay distinct for any channel count. NumPy keeps `RandomState`'s stream fixed across releases."""
    return Encoder(np.random.RandomState(seed).standard_normal((channels, width, patch_size**2 + 1)))
