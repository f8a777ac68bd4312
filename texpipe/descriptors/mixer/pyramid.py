"""Mixer for people's own images."""

from collections.abc import Sequence

import numpy as np

from texpipe.descriptors.base import Descriptor
from texpipe.descriptors.mixer.decoders import compress, solve_decoders, summarise
from texpipe.descriptors.mixer.moments import map_moments
from texpipe.descriptors.mixer.settings import BRANCHES, PyramidSettings
from texpipe.descriptors.mixer.sums import Moments, PatchStatistics
from texpipe.descriptors.mixer.weights import normal_encoder

_DEFAULTS = PyramidSettings()
_PATCH = 3


def _halve(image: np.ndarray, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Average the kept pixels of each 2 x 2 block. A block is kept if any of them is."""
    if min(mask.shape) < 2:
        return image, mask
    height, width = len(mask) // 2 * 2, mask.shape[1] // 2 * 2
    total = np.zeros((height // 2, width // 2, image.shape[2]), np.result_type(image, np.float32))
    count = np.zeros((height // 2, width // 2, 1), np.uint8)
    for row, column in np.ndindex(2, 2):
        kept = mask[row:height:2, column:width:2, None]
        total += image[row:height:2, column:width:2] * kept
        count += kept
    return (total / np.maximum(count, 1), count[..., 0] > 0) if count.any() else (image, mask)


def _whole_patches(image: np.ndarray, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Keep only patches without padding or masked pixels, since their share would depend on the size."""
    rows = mask[:-2] & mask[1:-1] & mask[2:]
    inner = np.zeros_like(mask)
    inner[1:-1, 1:-1] = rows[:, :-2] & rows[:, 1:-1] & rows[:, 2:]
    return (image, inner) if inner.any() else (np.where(mask[..., None], image, image[mask].mean(axis=0)), mask)


class PyramidMixer(Descriptor):
    """Mixer at full, half, quarter, ... size, with features that do not depend on the image's size or mask's area.

    `widths` has one entry per level. Each of `gammas` is per pixel, and gives 4 * (width + 1) features per level.
    """

    def __init__(
        self,
        widths: Sequence[int] = _DEFAULTS.widths,
        gammas: Sequence[float] = _DEFAULTS.gammas,
        device: str = "auto",
    ) -> None:
        self.widths = widths
        self.gammas = gammas
        self.device = device

    def _describe(self, images: list[np.ndarray], masks: list[np.ndarray | None]) -> np.ndarray:
        settings = PyramidSettings.checked({"widths": self.widths, "gammas": self.gammas})
        branches = BRANCHES[: images[0].shape[2]]  # With one channel the two are the same.

        def finish(moments: list[dict[str, Moments]], statistics: PatchStatistics) -> np.ndarray:
            return np.concatenate(
                [
                    compress(
                        [summarise(solve_decoders(moments[0][name], gamma * statistics.pixels)) for name in branches]
                    )
                    for gamma in settings.gammas
                ]
            )

        level = [
            (image, np.ones(image.shape[:2], bool) if mask is None else mask)
            for image, mask in zip(images, masks, strict=True)
        ]
        features = []
        for depth, width in enumerate(settings.widths):
            level = [_halve(*pair) for pair in level] if depth else level
            pixels, kept = zip(*(_whole_patches(*pair) for pair in level), strict=True)
            encoder = normal_encoder(images[0].shape[2], width, _PATCH, depth)
            features.append(map_moments(finish, pixels, kept, [encoder], _PATCH, self.device))
        return np.hstack(features)
