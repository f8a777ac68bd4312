"""A bank of empirical curvelet filters, and its transform."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import ArrayLike

from texpipe.core.arrays import Batch, as_batch, as_grey_image
from texpipe.core.device import resolve_device
from texpipe.core.errors import InputError
from texpipe.curvelet.boundaries import partition_image
from texpipe.curvelet.merging import merge_boundaries
from texpipe.curvelet.settings import Detection, Merging
from texpipe.curvelet.windows import ring_windows, sector_windows, transition_widths


class _Sampled(NamedTuple):
    """Windows for one image size, and the columns of the half plane that each wedge touches."""

    rings: torch.Tensor
    sectors: torch.Tensor
    columns: list[list[slice]]


def _increasing(values: ArrayLike, name: str) -> np.ndarray:
    array = np.array(values, dtype=np.float64)
    if array.ndim != 1 or not np.isfinite(array).all() or (np.diff(array) <= 0).any():
        raise InputError(f"The {name} boundaries must be a strictly increasing list of radians.")
    return array


def _span(is_used: np.ndarray) -> slice:
    used = np.flatnonzero(is_used)
    return slice(used[0], used[-1] + 1) if len(used) else slice(0, 1)


class CurveletBank:
    """A low-pass filter and one wedge per ring and sector (equation 8): a tight frame at every size.

    Parameters
    ----------
    radial : increasing radii in (0, pi)
    angular : increasing angles that span less than pi
    """

    def __init__(self, radial: ArrayLike, angular: ArrayLike, device: str = "auto") -> None:
        self.radial = _increasing(radial, "radial")
        self.angular = _increasing(angular, "angular")
        if ((self.radial <= 0) | (self.radial >= np.pi)).any():
            raise InputError("The radial boundaries must lie strictly between 0 and pi.")
        if (self.angular >= self.angular[:1] + np.pi).any():
            raise InputError("The angular boundaries must span less than pi.")
        self.device = device
        self._sampled: dict[tuple[Any, ...], _Sampled] = {}

    @classmethod
    def from_textures(
        cls,
        images: Batch,
        min_radial: float = Merging().radial,
        min_angular: float = Merging().angular,
        device: str = "auto",
        **detection: Any,
    ) -> Self:
        """Detect boundaries on each grey image, as `detect_boundaries` does, and merge them."""
        partitions = [partition_image(image, Detection.checked(detection)) for image in as_batch(images)]
        return cls(*merge_boundaries(partitions, Merging(radial=min_radial, angular=min_angular)), device)

    def __len__(self) -> int:
        """K, the number of filters."""
        return 1 + len(self.radial) * max(1, len(self.angular))

    def _windows(self, shape: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
        gamma, half_width = transition_widths(self.radial, self.angular, shape)
        return ring_windows(self.radial, gamma, shape), sector_windows(self.angular, half_width, shape)

    def filters(self, shape: tuple[int, int]) -> np.ndarray:
        """The filters (K, H, W) in the layout of `fft2`: the low-pass, then the wedges ring by ring."""
        rings, sectors = self._windows(shape)
        half = np.concatenate([rings[:1], (rings[1:, None] * sectors).reshape(-1, *rings.shape[1:])])
        mirrored = np.roll(half[:, ::-1], 1, axis=1)[:, :, 1 : (shape[1] + 1) // 2][:, :, ::-1]
        return np.concatenate([half, mirrored], axis=2)

    def _sample(self, image: torch.Tensor) -> _Sampled:
        key = (image.shape[-2:], image.dtype, image.device)
        if key not in self._sampled:
            rings, sectors = self._windows((image.shape[-2], image.shape[-1]))
            in_sectors = sectors > 0
            columns = [[_span(used) for used in (in_sectors & (ring > 0)).any(axis=1)] for ring in rings[1:]]
            if len(self._sampled) == 2:  # Room for a training size and a test size.
                self._sampled.pop(next(iter(self._sampled)))
            # Stored as (W, H), so that a range of columns is contiguous.
            on_device = [torch.from_numpy(windows).to(image).mT.contiguous() for windows in (rings, sectors)]
            self._sampled[key] = _Sampled(on_device[0], on_device[1], columns)
        return self._sampled[key]

    def channels(self, image: torch.Tensor) -> Iterator[torch.Tensor]:
        """Yield the coefficients of an image (H, W) in order, as blocks (k, H, W) on its device."""
        rings, sectors, columns = self._sample(image)
        spectrum = torch.fft.rfft2(image).mT.contiguous()
        yield torch.fft.irfft2((spectrum * rings[:1]).mT, image.shape)
        half_done = spectrum.new_zeros(spectrum.shape[::-1])
        for ring, spans in zip(rings[1:], columns, strict=True):
            band = spectrum * ring
            if not image.is_cpu:
                yield torch.fft.irfft2((band * sectors).mT, image.shape)
                continue
            # One wedge at a time stays in the cache, and its empty columns need no transform.
            for sector, span in zip(sectors, spans, strict=True):
                half_done[:, span] = torch.fft.ifft(band[span] * sector[span]).mT
                yield torch.fft.irfft(half_done, image.shape[1])[None]
                half_done[:, span] = 0

    def transform(self, image: np.ndarray) -> np.ndarray:
        """Coefficients (K, H, W) of a grey image (H, W), by circular convolution (equation 9).

        They are float32 for a float32 image, and float64 otherwise.
        """
        pixels = as_grey_image(image)
        pixels = np.array(pixels, np.float32 if pixels.dtype == np.float32 else np.float64)
        coefficients = np.empty((len(self), *pixels.shape), pixels.dtype)
        start = 0
        for block in self.channels(torch.from_numpy(pixels).to(resolve_device(self.device))):
            torch.from_numpy(coefficients[start : start + len(block)]).copy_(block)
            start += len(block)
        return coefficients
