"""Mixer as a scikit-learn transformer."""

from collections.abc import Sequence

import numpy as np

from texpipe.descriptors.base import Descriptor
from texpipe.descriptors.levels import extended
from texpipe.descriptors.mixer.decoders import compress, solve_decoders, summarise
from texpipe.descriptors.mixer.moments import map_moments
from texpipe.descriptors.mixer.settings import MixerSettings
from texpipe.descriptors.mixer.sums import Moments, PatchStatistics
from texpipe.descriptors.mixer.weights import paper_encoder

_PAPER = MixerSettings()


class Mixer(Descriptor):
    """The paper's descriptor, with pixel values used as given (the paper's are 0 to 255).

    Per width there are 4 * (width + 1) features: the means, standard deviations, skewnesses and kurtoses of the
    decoders' columns, bias first (equation 18). Widths are joined in the order given (equation 19).
    As in the paper, the features depend on the image's size, since the gammas are not scaled by it.

    Examples
    --------
    >>> Mixer().transform([np.arange(300).reshape(10, 10, 3)]).shape
    (1, 600)
    """

    def __init__(
        self,
        widths: Sequence[int] = _PAPER.widths,
        gamma_direct: float = _PAPER.gamma_direct,
        gamma_mixed: float = _PAPER.gamma_mixed,
        patch_size: int = _PAPER.patch_size,
        branches: Sequence[str] = _PAPER.branches,
        device: str = "auto",
    ) -> None:
        self.widths = widths
        self.gamma_direct = gamma_direct
        self.gamma_mixed = gamma_mixed
        self.patch_size = patch_size
        self.branches = branches
        self.device = device

    def _describe(self, images: list[np.ndarray], masks: list[np.ndarray | None]) -> np.ndarray:
        settings = MixerSettings.checked({name: getattr(self, name) for name in MixerSettings.model_fields})
        gammas = {"direct": settings.gamma_direct, "mixed": settings.gamma_mixed}
        branches = sorted(set(settings.branches))

        def finish(per_width: list[dict[str, Moments]], _: PatchStatistics) -> np.ndarray:
            return np.concatenate(
                [
                    compress([summarise(solve_decoders(moments[name], gammas[name])) for name in branches])
                    for moments in per_width
                ]
            )

        encoders = [paper_encoder(images[0].shape[2], width, settings.patch_size) for width in settings.widths]
        images = [extended(*pair, settings.patch_size // 2) for pair in zip(images, masks, strict=True)]
        return np.stack(map_moments(finish, images, masks, encoders, settings.patch_size, self.device))
