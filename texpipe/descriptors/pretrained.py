"""A frozen DINOv2, at the image's own magnification."""

from collections.abc import Sequence

import numpy as np
import torch
from sklearn.base import clone
from torch.nn import functional

from texpipe.backbones import DINOV2
from texpipe.backbones.dinov2 import WINDOW
from texpipe.backbones.weights import pinned
from texpipe.core.device import resolve_device
from texpipe.core.tiling import tiles
from texpipe.descriptors.base import Descriptor, Examples
from texpipe.descriptors.colours import as_rgb, colour_matrix
from texpipe.descriptors.levels import filled
from texpipe.descriptors.networks import OnNetworks
from texpipe.descriptors.views import imagenet_inputs


class Pretrained(OnNetworks):
    """The mean tokens of a DINOv2, named as on the Hugging Face hub or by its folder, for values from 0 to 255.

    They are from a third of the way in, and from the last block.
    A classifier sets `colours` (see `as_rgb`) from its examples, and `compact` since it stores the weights.
    """

    def __init__(
        self,
        backbone: str = DINOV2,
        device: str = "auto",
        colours: Sequence[Sequence[float]] | None = None,
        compact: bool = False,
    ) -> None:
        self.backbone = backbone
        self.device = device
        self.colours = colours
        self.compact = compact

    def backbones(self) -> dict[str, str]:
        return {"dinov2": self.backbone}

    def suited(self, examples: Examples) -> Descriptor:
        colours = colour_matrix(examples.pixels) if self.colours is None else self.colours
        return clone(self).set_params(backbone=pinned(self.backbone), colours=colours, compact=True)

    def _mean_tokens(self, image: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
        image, mask = (image, np.ones(image.shape[:2], bool)) if mask is None else (filled(image, mask), mask)
        network, sums = self.networks()["dinov2"], []
        for window in (tile.place for tile in tiles(mask.shape, WINDOW, remainder="even") if mask[tile.place].any()):
            inputs = imagenet_inputs(as_rgb(image[window], self.colours)).to(resolve_device(self.device))
            maps = torch.cat(network.maps(inputs[None], [(network.depth + 1) // 3, network.depth]), dim=1)[0]
            shares = functional.interpolate(
                maps.new_tensor(mask[window].copy())[None, None], maps.shape[1:], mode="area"
            )
            sums.append((maps * shares[0] / shares.sum()).sum(dim=(1, 2)).cpu().numpy() * mask[window].sum())
        return np.sum(sums, axis=0) / mask.sum()

    def _describe(self, images: list[np.ndarray], masks: list[np.ndarray | None]) -> np.ndarray:
        return np.stack([self._mean_tokens(*pair) for pair in zip(images, masks, strict=True)])
