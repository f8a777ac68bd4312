"""What the paper's networks are fed: pixels, curvelet features or both, and batches of them."""

from collections.abc import Sequence
from operator import truediv
from typing import Any

import numpy as np
import torch

from texpipe.core.arrays import to_unit
from texpipe.curvelet.features import CurveletFeatures
from texpipe.segmentation.mosaics import Piece, render_mosaic, turn
from texpipe.segmentation.networks.base import Inputs
from texpipe.segmentation.training import Examples

# Features are held in half precision, whose largest value is 65504.
_FEATURE_LIMIT = 6e4


def as_tensor(image: np.ndarray, device: str) -> torch.Tensor:
    """An image as (C, H, W) in [0, 1]."""
    return torch.from_numpy(to_unit(np.atleast_3d(image))).to(device).permute(2, 0, 1).contiguous()


def to_hsv(rgb: torch.Tensor) -> torch.Tensor:
    """(3, H, W) in [0, 1] to hue, saturation and value in [0, 1]."""
    red, green, blue = rgb
    value = rgb.amax(dim=0)
    chroma = value - rgb.amin(dim=0)
    unit = chroma.clamp(min=1e-12)
    sextant = torch.where(value == green, 2 + (blue - red) / unit, 4 + (red - green) / unit)
    sextant = torch.where(value == red, (green - blue) / unit, sextant)
    return torch.stack([sextant / 6 % 1, chroma / value.clamp(min=1e-12), value])


def curvelet_part(pixels: torch.Tensor, features: CurveletFeatures) -> torch.Tensor:
    """Features of the grey level or of V, as float16 (H, W, K), so that caching them changes no result."""
    return features(pixels.amax(dim=0)).clamp_(-_FEATURE_LIMIT, _FEATURE_LIMIT).half().permute(1, 2, 0)


def input_channels(colour: bool, features: CurveletFeatures | None) -> Inputs:
    """Grey features replace the pixels (section 3.2); colour ones accompany HSV (section 3.3)."""
    return Inputs(3 if colour else int(features is None), 0 if features is None else len(features))


def _join(pixels: torch.Tensor, curvelets: torch.Tensor | None) -> torch.Tensor:
    if curvelets is not None and len(pixels) == 1:
        return curvelets.permute(2, 0, 1)
    centred = ((to_hsv(pixels) if len(pixels) == 3 else pixels) - 0.5).permute(1, 2, 0).half()
    return (centred if curvelets is None else torch.cat([centred, curvelets], dim=2)).permute(2, 0, 1)


def network_input(pixels: torch.Tensor, features: CurveletFeatures | None) -> torch.Tensor:
    """The input (C, H, W) for an image (1 or 3, H, W)."""
    return _join(pixels, None if features is None else curvelet_part(pixels, features)).float()


def render_recipe(textures: Sequence[torch.Tensor], mask: np.ndarray, recipe: np.ndarray) -> Examples:
    """Pixels (C, S, S) in [0, 1] and classes (S, S), from textures (C, H, W) and a row of `RECIPE_FIELDS` a region."""
    pieces = [
        Piece(textures[int(index)], int(index), turn(angle) / zoom, row, column, contrast, brightness, blur)
        for index, zoom, angle, row, column, contrast, brightness, blur in recipe.tolist()
    ]
    pixels, classes = render_mosaic(pieces, mask)
    return pixels.clamp_(0, 1), classes


class MosaicSet:
    """Mosaics rendered from masks (n, S, S) and recipes. `cache` holds `curvelet_part` of the first ones."""

    def __init__(
        self,
        textures: Sequence[torch.Tensor],
        masks: np.ndarray,
        recipes: np.ndarray,
        features: CurveletFeatures | None,
    ) -> None:
        self.textures, self.masks, self.recipes = textures, masks, recipes
        self.features = features
        self.cache: Any = ()
        self._rendered: dict[int, Examples] = {}
        self._on_card: dict[int, torch.Tensor] = {}

    def __len__(self) -> int:
        return len(self.masks)

    def render(self, index: int) -> Examples:
        """Pixels (C, S, S) and classes (S, S), both uint8: a thousand colour mosaics take 1 GB."""
        if index not in self._rendered:
            pixels, labels = render_recipe(self.textures, self.masks[index], self.recipes[index])
            self._rendered[index] = (pixels * 255).round().byte(), labels.byte()
        return self._rendered[index]

    def curvelets(self, index: int) -> torch.Tensor:
        assert self.features is not None
        return curvelet_part(self.render(index)[0] / 255, self.features)

    def _cropped_curvelets(self, index: int, rows: slice, columns: slice) -> torch.Tensor:
        """A GPU keeps those that it has computed, in up to half of its memory."""
        if index < len(self.cache):
            return torch.from_numpy(self.cache[index, rows, columns]).to(self.textures[0].device)
        if (whole := self._on_card.get(index)) is None:
            whole = self.curvelets(index)
            if whole.is_cuda and truediv(*torch.cuda.mem_get_info(whole.device)) > 0.5:
                self._on_card[index] = whole.contiguous()
        return whole[rows, columns]

    def example(self, index: int, rows: slice = slice(None), columns: slice = slice(None)) -> Examples:
        pixels, labels = self.render(index)
        curvelets = None if self.features is None else self._cropped_curvelets(index, rows, columns)
        return _join(pixels[:, rows, columns] / 255, curvelets), labels[rows, columns].long()

    def batch(self, random: np.random.Generator, size: int, crop: int) -> Examples:
        """Random crops: inputs (size, C, crop, crop) and classes (size, crop, crop)."""
        crop = min(crop, self.masks.shape[1])
        corners = random.integers(self.masks.shape[1] - crop + 1, size=(size, 2))
        examples = [
            self.example(int(index), slice(top, top + crop), slice(left, left + crop))
            for index, (top, left) in zip(random.integers(len(self), size=size), corners, strict=True)
        ]
        inputs = torch.stack([inputs.permute(1, 2, 0) for inputs, _ in examples]).float().permute(0, 3, 1, 2)
        return inputs, torch.stack([labels for _, labels in examples])
