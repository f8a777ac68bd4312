"""The sums of one image, from the Numba kernel."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from texpipe.core.device import thread_map
from texpipe.core.tiling import band_rows
from texpipe.descriptors.bands import first_pixel, padded_band
from texpipe.descriptors.mixer.kernel import TILE, band_sums, patch_sums
from texpipe.descriptors.mixer.simd import COLUMNS
from texpipe.descriptors.mixer.sums import PatchStatistics, Sums, patch_statistics
from texpipe.descriptors.mixer.weights import Encoder

# Fixed, so that the order of additions, and with it the result, does not depend on the thread count.
# Small enough that two threads can share a 128 x 128 image.
_BAND_PIXELS = 44 * TILE
_BANDS_IN_FLIGHT = 32


def _kernel_weights(encoder: Encoder) -> tuple[np.ndarray, np.ndarray]:
    """Weights and centres padded to whole vectors, with units whose sigmoid is 0."""
    heads, width, inputs = encoder.weights.shape
    weights = np.zeros((heads, inputs, width + -width % COLUMNS), np.float32)
    weights[:, 0] = -1000
    weights[:, :, :width] = encoder.weights.mT / -np.log(2)
    centres = np.ones((heads, weights.shape[2]), np.float32)
    centres[:, :width] = encoder.mean_embedding()
    return weights, centres


def image_sums(
    image: np.ndarray, mask: np.ndarray | None, encoders: Sequence[Encoder], patch_size: int, threads: int
) -> tuple[PatchStatistics, list[Sums]]:
    """Statistics of an image (H, W, C), and its sums under each encoder."""
    channels = image.shape[2]
    origin = first_pixel(image, mask)
    bands = band_rows(image.shape, _BAND_PIXELS)

    def load(rows: slice) -> tuple[np.ndarray, np.ndarray]:
        band = np.subtract(padded_band(image, rows, patch_size).transpose(2, 0, 1), origin[:, None, None], order="C")
        return band, np.ones((rows.stop - rows.start, image.shape[1]), bool) if mask is None else mask[rows].copy()

    totals = np.sum(thread_map(lambda rows: patch_sums(*load(rows), patch_size), bands, threads), axis=0)
    count = image[..., 0].size if mask is None else int(mask.sum())
    statistics = patch_statistics(count, totals[0].reshape(channels, -1), totals[1].reshape(channels, -1), origin)
    shape = (channels, patch_size, patch_size)
    mean, scale = (statistics.mean - origin[:, None]).reshape(shape), statistics.scale.reshape(shape)

    def one_band(rows: slice, weights: np.ndarray, centres: np.ndarray) -> tuple[np.ndarray, ...]:
        return band_sums(*load(rows), mean, scale, weights, centres)

    def encode(encoder: Encoder) -> Sums:
        _, width, inputs = encoder.weights.shape
        weights, centres = _kernel_weights(encoder)
        work = partial(one_band, weights=weights, centres=centres)
        grams, direct, crossed = np.zeros((3, 1))
        for start in range(0, len(bands), _BANDS_IN_FLIGHT):
            for part in thread_map(work, bands[start : start + _BANDS_IN_FLIGHT], threads):
                grams, direct, crossed = grams + part[0], direct + part[1], crossed + part[2]
        grams = grams[:, :width, :width]
        return Sums(
            np.where(np.tri(width, dtype=bool), grams, grams.mT),
            direct[:, :inputs, :width],
            crossed[: channels * inputs, :width].reshape(channels, inputs, width),
        )

    return statistics, [encode(encoder) for encoder in encoders]
