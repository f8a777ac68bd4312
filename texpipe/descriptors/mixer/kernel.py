"""The CPU pass over an image: patches to sums, one cache-sized tile of pixels at a time."""

import numpy as np

from texpipe.descriptors.mixer.simd import COLUMNS, ROWS, compiled_kernel, multiply_block, sigmoid_of_exponents
from texpipe.descriptors.mixer.weights import NORM_EPSILON

TILE = 32 * ROWS


@compiled_kernel
def patch_sums(band: np.ndarray, mask: np.ndarray, size: int) -> np.ndarray:
    """Sums and sums of squares (2, C, size, size) of each patch position, for a padded band (C, h, w)."""
    sums = np.zeros((2, len(band), size, size))
    for channel, down, across in np.ndindex(len(band), size, size):
        total = squares = 0.0
        for row in range(len(mask)):
            values, kept = band[channel, row + down, across:], mask[row]
            for column in range(len(kept)):
                value = values[column] if kept[column] else 0.0
                total += value
                squares += value * value
        sums[0, channel, down, across], sums[1, channel, down, across] = total, squares
    return sums


@compiled_kernel
def _aligned(rows: int, columns: int) -> np.ndarray:
    """Float32 zeros that start on a cache line."""
    flat = np.zeros(rows * columns + 16, np.float32)
    start = (64 - np.int64(flat.ctypes.data) % 64) % 64 // 4
    return flat[start : start + rows * columns].reshape(rows, columns)


@compiled_kernel
def _multiply(left: np.ndarray, right: np.ndarray, out: np.ndarray, rows: int, depth: int, lower: bool) -> None:
    for column in range(0, right.shape[1], COLUMNS):
        for row in range(column // ROWS * ROWS if lower else 0, rows, ROWS):
            multiply_block(left, right, out, row, column, depth)


@compiled_kernel
def _normalise(embeddings: np.ndarray, count: int, centre: np.ndarray, mixed: np.ndarray) -> None:
    """Equation 10 less `centre`, in place; the result is also added to `mixed`."""
    scales = np.empty(count, np.float32)
    for pixel in range(count):
        squares = np.float32(0)
        for unit in range(embeddings.shape[1]):
            squares += embeddings[pixel, unit] * embeddings[pixel, unit]
        scales[pixel] = squares
    for pixel in range(count):
        scales[pixel] = np.float32(1) / max(np.sqrt(scales[pixel]), np.float32(NORM_EPSILON))
    for pixel in range(count):
        scale = scales[pixel]
        for unit in range(embeddings.shape[1]):
            value = embeddings[pixel, unit] * scale - centre[unit]
            embeddings[pixel, unit] = value
            mixed[pixel, unit] += value


@compiled_kernel
def _gather(
    band: np.ndarray, mask: np.ndarray, start: int, mean: np.ndarray, scale: np.ndarray, patches: np.ndarray
) -> tuple[int, int]:
    """Fill `patches` with the next standardised patches. Returns how many, and the pixel to go on from."""
    channels, size, _ = mean.shape
    width, count = mask.shape[1], 0
    while count < TILE and start < mask.size:
        row, column = divmod(start, width)
        run = 0
        while run < min(TILE - count, width - column) and mask[row, column + run]:
            run += 1
        for channel, down, across in np.ndindex(channels if run else 0, size, size):
            source = band[channel, row + down, column + across :]
            target = patches[channel * (size * size + 1) + 1 + down * size + across, count:]
            centre, factor = mean[channel, down, across], 1 / scale[channel, down, across]
            for offset in range(run):
                target[offset] = (source[offset] - centre) * factor
        count += run
        start += max(run, 1)
    return count, start


@compiled_kernel
def band_sums(
    band: np.ndarray,
    mask: np.ndarray,
    mean: np.ndarray,
    scale: np.ndarray,
    weights: np.ndarray,
    centres: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Sum over the pixels of a padded band (C, h, w) where `mask` is true.

    With X the standardised patches under a row of -1, Z each head's centred embeddings and S their sum, this gives
    the lower triangles of Z Z' and then S S' (C + 1, w, w), X Z' (C, inputs, w), and all heads' X S' (C * inputs, w).
    `weights` (C, inputs, w) are scaled for `sigmoid_of_exponents`. The results have spare rows at their ends.
    """
    heads, inputs, width = weights.shape
    grams = np.zeros((heads + 1, width + ROWS, width))
    direct = np.zeros((heads, inputs + ROWS, width))
    crossed = np.zeros((heads * inputs + ROWS, width))
    # Blocks read up to ROWS past the rows in use.
    patches = _aligned(heads * inputs + ROWS, TILE)
    patches[::inputs] = -1
    embeddings, mixed = _aligned(TILE + 1, width), _aligned(TILE + 1, width)
    count, start = _gather(band, mask, 0, mean, scale, patches)
    while count:
        mixed[:] = 0
        for head in range(heads):
            own = patches[head * inputs :]
            _multiply(own.T, weights[head], embeddings, count, inputs, False)
            sigmoid_of_exponents(embeddings[:count].reshape(-1))
            _normalise(embeddings, count, centres[head], mixed)
            _multiply(embeddings.T, embeddings, grams[head], width, count, True)
            _multiply(own, embeddings, direct[head], inputs, count, False)
        if heads > 1:
            _multiply(mixed.T, mixed, grams[heads], width, count, True)
            _multiply(patches, mixed, crossed, heads * inputs, count, False)
        count, start = _gather(band, mask, start, mean, scale, patches)
    if heads == 1:
        grams[1], crossed = grams[0], direct[0]
    return grams, direct, crossed
