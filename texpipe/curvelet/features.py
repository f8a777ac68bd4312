"""Whitened local energies of curvelet coefficients (the paper's section 2.4)."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch.nn import functional

from texpipe.core.arrays import as_grey_image
from texpipe.core.device import resolve_device
from texpipe.core.errors import InputError
from texpipe.curvelet.bank import CurveletBank
from texpipe.curvelet.settings import Energy

# Logarithms start at this share of the mean energy of all channels.
_LOG_FLOOR = 0.1


def _window_sum(values: torch.Tensor, window: int) -> torch.Tensor:
    """Sums over the part of each window x window square that lies inside the image; (k, H, W)."""
    half = window // 2
    for axis, padding in ((2, (half + 1, half)), (1, (0, 0, half + 1, half))):
        size = values.shape[axis]
        running = functional.pad(values, padding).cumsum(axis, dtype=torch.float64)
        values = (running.narrow(axis, window, size) - running.narrow(axis, 0, size)).float()
    return values


def _blocks(energy: torch.Tensor) -> tuple[torch.Tensor, ...]:
    """Parts of (K, n) that fit a CPU's cache, or that are worth a GPU's launch."""
    return energy.split(1 << 13 if energy.is_cpu else 1 << 18, dim=1)


def _fit_zca(energies: Iterable[torch.Tensor], ridge: float) -> tuple[torch.Tensor, torch.Tensor]:
    """The mean (K, 1) and the matrix P D^(-1/2) P' (K, K) that whiten samples given as blocks (K, n)."""
    counts, means, scatters = [], [], []
    for energy in energies:
        for block in _blocks(energy):
            mean = block.mean(dim=1, keepdim=True)
            centred = block - mean
            counts.append(block.shape[1])
            means.append(mean.double())
            scatters.append((centred @ centred.T).double())
    block_means = torch.cat(means, dim=1)
    weights = block_means.new_tensor(counts)
    mean = (block_means @ weights / weights.sum())[:, None]
    scatter = torch.stack(scatters).sum(dim=0) + (block_means - mean) * weights @ (block_means - mean).T
    variances, axes = torch.linalg.eigh(scatter / max(sum(counts) - 1, 1))
    # The paper has no regulariser, but a nearly empty channel would be amplified without bound.
    variances = variances.clamp(min=0) + ridge * variances.median().clamp(min=0) + 1e-12 * variances[-1] + 1e-30
    return mean.float(), (axes * variances.rsqrt() @ axes.T).float()


class CurveletFeatures:
    """Local energy (equation 10), then ZCA, fitted on each image or once on the `dictionary` of grey textures."""

    def __init__(
        self, bank: CurveletBank, settings: Energy | None = None, dictionary: Sequence[np.ndarray] = ()
    ) -> None:
        self.bank = bank
        self.settings = settings or Energy()
        # A bank without rings has nothing but its low-pass to offer.
        self._skipped = 0 if self.settings.low_pass or len(bank) == 1 else 1
        self._zca = None
        if self.settings.whitening == "dictionary":
            if not len(dictionary):
                raise InputError("Whitening 'dictionary' needs the dictionary's textures.")
            self._zca = _fit_zca((self._energy(self._tensor(image)) for image in dictionary), self.settings.ridge)

    def __len__(self) -> int:
        return len(self.bank) - self._skipped

    def _tensor(self, image: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(np.array(as_grey_image(image), np.float32)).to(resolve_device(self.bank.device))

    def _energy(self, image: torch.Tensor) -> torch.Tensor:
        energy = image.new_empty((len(self.bank), *image.shape))
        start = 0
        for block in self.bank.channels(image):
            target = torch.pow(block, 1 if self.settings.signed else 2, out=energy[start : start + len(block)])
            if self.settings.window > 1:
                target.copy_(_window_sum(target, self.settings.window))
            start += len(block)
        if self.settings.log:
            energy.add_(_LOG_FLOOR * energy[min(1, len(energy) - 1) :].mean() + 1e-20).log_()
        return energy[self._skipped :].flatten(1)

    def __call__(self, image: torch.Tensor) -> torch.Tensor:
        """Features (K, H, W) of a float32 image (H, W), on its device."""
        energy = self._energy(image)
        mean, matrix = self._zca or _fit_zca([energy], self.settings.ridge)
        for block in _blocks(energy):
            block.copy_(matrix @ (block - mean))
        return energy.view(-1, *image.shape)

    def transform(self, image: np.ndarray) -> np.ndarray:
        """Features (K, H, W), float32, of a grey image (H, W)."""
        return self(self._tensor(image)).cpu().numpy()
