"""Bringing pixels to the scale of a segmenter's examples. Nothing adapts to the image at hand."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import torch

from texpipe.core.intensity import Profile
from texpipe.segmentation.examples import MASKED, Example

_SAMPLED_PIXELS = 100_000
_LINEAR_RANGE = 4  # Standard deviations. Beyond them values grow as a logarithm, so that hot pixels do no harm.
_COLOUR_RIDGE = 2e-3
_COMPONENTS = 3


class Levels(NamedTuple):
    """Each channel's mean and standard deviation (C,) over the examples, and the channels' correlations (C, C)."""

    profile: Profile
    centre: np.ndarray
    spread: np.ndarray
    correlations: np.ndarray

    @classmethod
    def of(cls, examples: Sequence[Example], profile: Profile) -> Self:
        """Labels play no part, so that features outlive a new stroke."""
        samples = []
        for example in examples:
            count = min(example.labels.size, _SAMPLED_PIXELS // len(examples) + 100)
            places = divmod(np.random.default_rng(0).choice(example.labels.size, count, False), example.image.shape[1])
            samples.append(profile.conform(example.image[places][None])[0, example.labels[places] != MASKED])
        values = np.concatenate(samples).astype(np.float64)
        centre, deviations = values.mean(axis=0), values.std(axis=0)
        spread = np.where(deviations > 1e-7 * np.abs(centre), deviations, 1)
        scaled = (values - centre) / spread
        return cls(profile, *(each.astype(np.float32) for each in (centre, spread, scaled.T @ scaled / len(scaled))))

    def standardise(self, pixels: np.ndarray, mask: np.ndarray | None, device: str) -> torch.Tensor:
        """Pixels (H, W, C) as (C, H, W), in standard deviations. What the mask leaves out is at the mean."""
        values = (self.profile.conform(pixels) - self.centre) / self.spread
        if mask is not None:
            values[~mask] = 0
        scaled = torch.from_numpy(values).to(device).permute(2, 0, 1)
        linear = scaled.clamp(-_LINEAR_RANGE, _LINEAR_RANGE)
        return linear + _LINEAR_RANGE * ((scaled - linear) / _LINEAR_RANGE).asinh()

    def recolour(self, pixels: torch.Tensor, gains: np.ndarray) -> torch.Tensor:
        """Standardised pixels (..., C, H, W) as if each channel's values had been multiplied by `gains` (..., C)."""
        # Far from zero, as in dim data on a pedestal, a small gain would move a channel out of sight.
        pedestal = np.clip(self.centre / self.spread, 0, 20)
        offsets, factors = (pixels.new_tensor(each)[..., None, None] for each in ((gains - 1) * pedestal, gains))
        return torch.addcmul(offsets, pixels, factors)

    def _axes(self) -> tuple[np.ndarray, np.ndarray]:
        """The principal axes as columns, the widest first, and the gains that all but equalise their spreads."""
        variances, axes = np.linalg.eigh(self.correlations.astype(np.float64))
        variances, axes = variances[::-1].clip(1e-12), axes[:, ::-1]
        axes = axes * np.where(axes[np.abs(axes).argmax(axis=0), range(len(axes))] < 0, -1, 1)
        return axes, (variances / variances[0] + _COLOUR_RIDGE) ** -0.5

    def whitening(self) -> np.ndarray:
        """Channels mostly rise and fall together, which hides small differences of hue. ZCA (C, C) brings them out."""
        axes, gains = self._axes()
        return axes * gains @ axes.T

    def components(self) -> np.ndarray:
        """The mix (C, 3 or fewer) that gives the main principal components, each with a spread of about 1."""
        axes, gains = self._axes()
        return (axes * gains)[:, :_COMPONENTS] / np.sqrt(np.linalg.norm(self.correlations @ axes[:, 0]).clip(1))
