"""A frozen DINOv2 from the model hub."""

from collections.abc import Iterator
from functools import cache
from itertools import product

import numpy as np
import torch
from torch.nn import functional

from texpipe.backbones import DINOV2
from texpipe.backbones.dinov2 import WINDOW, Dinov2
from texpipe.backbones.weights import Weights
from texpipe.core.device import resolve_device
from texpipe.core.errors import InputError
from texpipe.descriptors.base import Descriptor
from texpipe.descriptors.levels import filled

_IMAGENET_MEAN, _IMAGENET_DEVIATION = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)


@cache
def _load(name: str) -> Dinov2:
    return Dinov2(Weights.load(name))


def tokens(backbone: str, inputs: torch.Tensor) -> torch.Tensor:
    """Tokens (D, h, w) from a third of the way in and from the last block, for standardised inputs (1 or 3, H, W)."""
    if len(inputs) not in (1, 3):
        raise InputError(f"A pretrained backbone takes grey or RGB images, not {len(inputs)} channels.")
    network = _load(backbone)
    return torch.cat(network.maps(inputs[None], [(network.depth + 1) // 3, network.depth]), dim=1)[0]


def windows(shape: tuple[int, ...]) -> Iterator[tuple[slice, ...]]:
    """Nearly equal parts of an image (H, W), none over `WINDOW` a side."""
    edges = [np.linspace(0, side, -(-side // WINDOW) + 1).astype(int).tolist() for side in shape]
    return product(*(map(slice, each, each[1:]) for each in edges))


def imagenet_inputs(image: np.ndarray, device: str) -> torch.Tensor:
    """An image (H, W, C) of values from 0 to 255, as the backbone was trained to see it."""
    pixels = image.astype(np.float32) / 255
    standard = (pixels - _IMAGENET_MEAN) / _IMAGENET_DEVIATION if image.shape[2] in (1, 3) else pixels
    return torch.from_numpy(standard).to(resolve_device(device)).permute(2, 0, 1)


class Pretrained(Descriptor):
    """The mean `tokens` of a DINOv2, named as on the Hugging Face hub or by its folder, for values from 0 to 255."""

    def __init__(self, backbone: str = DINOV2, device: str = "auto") -> None:
        self.backbone = backbone
        self.device = device

    def _mean_tokens(self, image: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
        image, mask = (image, np.ones(image.shape[:2], bool)) if mask is None else (filled(image, mask), mask)
        sums = []
        for window in (window for window in windows(mask.shape) if mask[window].any()):
            maps = tokens(self.backbone, imagenet_inputs(image[window], self.device))
            shares = functional.adaptive_avg_pool2d(maps.new_tensor(mask[window].copy())[None], maps.shape[1:])  # type: ignore[arg-type]
            sums.append((maps * shares / shares.sum()).sum(dim=(1, 2)).cpu().numpy() * mask[window].sum())
        return np.sum(sums, axis=0) / mask.sum()

    def _describe(self, images: list[np.ndarray], masks: list[np.ndarray | None]) -> np.ndarray:
        return np.stack([self._mean_tokens(*pair) for pair in zip(images, masks, strict=True)])
