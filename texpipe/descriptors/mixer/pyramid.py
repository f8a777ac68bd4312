"""Mixer for people's own images."""

from collections.abc import Sequence

import numpy as np

from texpipe.descriptors.base import Descriptor, InvariantColumns
from texpipe.descriptors.invariants import Invariants
from texpipe.descriptors.levels import pyramid
from texpipe.descriptors.mixer.decoders import compress, solve_decoders, summarise
from texpipe.descriptors.mixer.moments import map_moments
from texpipe.descriptors.mixer.settings import BRANCHES, PyramidSettings
from texpipe.descriptors.mixer.sums import Moments, PatchStatistics
from texpipe.descriptors.mixer.weights import normal_encoder

_DEFAULTS = PyramidSettings()
_PATCH = 3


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
            gammas = np.multiply(settings.gammas, statistics.pixels)
            return compress([summarise(solve_decoders(moments[0][name], gammas)) for name in branches]).ravel()

        pyramids = [pyramid(image, mask, _PATCH // 2) for image, mask in zip(images, masks, strict=True)]
        features = []
        for depth, width in enumerate(settings.widths):
            pixels, kept = zip(*map(next, pyramids), strict=True)
            encoder = normal_encoder(images[0].shape[2], width, _PATCH, depth)
            features.append(map_moments(finish, pixels, kept, [encoder], _PATCH, self.device))
        return np.hstack(features)


class Fused(PyramidMixer):
    """`Invariants`, which survive a change of viewpoint, then `PyramidMixer`, which sees finer differences."""

    def invariant_features(self, channels: int, side: int) -> InvariantColumns:
        return Invariants().invariant_features(channels, side)

    def zoomed(self, images: list[np.ndarray], masks: list[np.ndarray | None]) -> np.ndarray:
        return Invariants().zoomed(images, masks)

    def _describe(self, images: list[np.ndarray], masks: list[np.ndarray | None]) -> np.ndarray:
        return np.hstack([Invariants()._describe(images, masks), super()._describe(images, masks)])
