"""Running a network over an image of any size."""

from collections.abc import Iterator
from itertools import product

import numpy as np
import torch

from texpipe.segmentation.mosaics import blurred
from texpipe.segmentation.networks.compact import CompactUNet

Window = tuple[slice, slice]

TILE = 1344
_BORDER = 32
# Along each axis, these differ modulo 4, and are spread over 16 and 32.
_SHIFTS = ((0, 0), (17, 7), (10, 26), (27, 13))


def tiles(shape: tuple[int, ...], margin: int, side: int = TILE) -> Iterator[tuple[Window, Window, Window]]:
    """Yield each tile's place in the image, the window with its margin, and its place in that window.

    With `side` and `margin` multiples of the network's stride, and `margin` its reach, tiling changes no output.
    """

    def spans(length: int) -> Iterator[tuple[slice, slice, slice]]:
        for start in range(0, length, side):
            stop, outer = min(start + side, length), max(start - margin, 0)
            yield (
                slice(start, stop),
                slice(outer, min(stop + margin, length)),
                slice(start - outer, stop - outer),
            )

    for rows, columns in product(spans(shape[0]), spans(shape[1])):
        yield (rows[0], columns[0]), (rows[1], columns[1]), (rows[2], columns[2])


def tile_margin(network: CompactUNet) -> int:
    """Covers the network's reach and the smoothing."""
    return network.reach + _BORDER


def steady_probabilities(network: CompactUNet, inputs: torch.Tensor, smoothing: float) -> torch.Tensor:
    """Probabilities (N, H, W) for inputs (C, H, W) that hardly depend on where the image was cropped.

    Strided layers answer differently to a shifted image, so several shifts are averaged; and mirrored borders look more
    like the lost surroundings than padding does. `smoothing` is the sigma of a final blur, in pixels.
    """
    height, width = inputs.shape[1:]
    rows, columns = (np.pad(np.arange(size), (2 * _BORDER, _BORDER), "reflect") for size in (height, width))
    mirrored = inputs[:, rows][:, :, columns]
    total = inputs.new_zeros(())
    for down, across in _SHIFTS:
        logits = network.logits(mirrored[:, down:, across:])
        total = total + logits[:, 2 * _BORDER - down :, 2 * _BORDER - across :][:, :height, :width].softmax(dim=0)
    return blurred(total / len(_SHIFTS), smoothing)
