"""Showing images to a pretrained network at one magnification, and averaging what it finds."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch.nn import functional

from texpipe.backbones.convnext import ConvNext
from texpipe.backbones.dinov2 import Dinov2
from texpipe.core.device import resolve_device
from texpipe.core.tiling import tiles
from texpipe.descriptors.colours import as_rgb
from texpipe.descriptors.levels import filled, without_specks

_IMAGENET_MEAN, _IMAGENET_DEVIATION = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)
_LONGEST = 1.6  # A window's side, as a multiple of the view's.
_MOST_WINDOWS = 16
_BATCH_PIXELS = 1 << 17


class View(NamedTuple):
    side: int  # About the side of the windows that the network gets.
    zoom: float
    turns: int  # Right angles.


class _Window(NamedTuple):
    image: int
    inputs: torch.Tensor  # (3, H, W)
    kept: torch.Tensor  # (h, w) How many of the image's kept pixels each of the network's cells stands for.


def imagenet_inputs(rgb: np.ndarray) -> torch.Tensor:
    """Pixels (H, W, 3) from 0 to 255 as the networks were trained to see them, (3, H, W)."""
    return torch.from_numpy((rgb.astype(np.float32) / 255 - _IMAGENET_MEAN) / _IMAGENET_DEVIATION).permute(2, 0, 1)


def _maps(network: ConvNext | Dinov2, inputs: torch.Tensor) -> torch.Tensor:
    """Features (N, D, cells). Layers from about two thirds of the way in tell textures apart best."""
    if isinstance(network, ConvNext):
        maps = network.maps(inputs)
        return torch.cat([maps[len(maps) // 2], maps[-1]], dim=1).flatten(2)
    middle, late, last = network.states(inputs, [-(-network.depth * sixths // 6) for sixths in (4, 5, 6)])
    last = network.normalised(last)
    return torch.cat([middle[:, 1:], late[:, 1:], last[:, :1].expand_as(last[:, 1:]), last[:, 1:]], dim=2).mT


def pooled(
    network: ConvNext | Dinov2,
    view: View,
    images: Sequence[np.ndarray],
    masks: Sequence[np.ndarray | None],
    colours: Sequence[Sequence[float]] | None,
    device: str,
) -> np.ndarray:
    """Mean features (n, D) over the kept pixels of images (H, W, C). A large image is sampled evenly."""
    sums: list[torch.Tensor | float] = [0.0] * len(images)
    areas = np.zeros((len(images), 1))
    waiting: dict[tuple[int, ...], list[_Window]] = defaultdict(list)

    def run(windows: list[_Window]) -> None:
        maps = _maps(network, torch.stack([window.inputs for window in windows]).to(resolve_device(device))).cpu()
        for window, features in zip(windows, maps, strict=True):
            sums[window.image] += features @ window.kept.flatten()
            areas[window.image] += float(window.kept.sum())

    for index, (image, mask) in enumerate(zip(images, masks, strict=True)):
        mask = np.ones(image.shape[:2], bool) if mask is None else mask
        cut = tiles(image.shape, int(_LONGEST * view.side / view.zoom) + 1, remainder="even")
        places = [tile.place for tile in cut if mask[tile.place].any()]
        for place in (places[at] for at in np.linspace(0, len(places) - 1, min(len(places), _MOST_WINDOWS), dtype=int)):
            pixels, kept = without_specks(image[place], mask[place])
            inputs = imagenet_inputs(as_rgb(pixels if kept.all() else filled(pixels, kept), colours))
            grid = [max(1, round(view.zoom * side / network.patch)) for side in kept.shape]
            size = [network.patch * cells for cells in grid]
            inputs = functional.interpolate(inputs[None], size, mode="bicubic", antialias=True)[0]
            shares = functional.interpolate(torch.tensor(kept)[None, None].float(), grid, mode="area")[0, 0]
            inputs, shares = inputs.rot90(view.turns, (1, 2)), shares.rot90(view.turns)
            (batch := waiting[inputs.shape]).append(_Window(index, inputs, shares * kept.size / shares.numel()))
            if len(batch) * size[0] * size[1] >= _BATCH_PIXELS:
                run(waiting.pop(inputs.shape))
    for batch in waiting.values():
        run(batch)
    return np.array([np.asarray(each) for each in sums]) / areas
