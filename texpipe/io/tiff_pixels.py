"""What a TIFF's tags say about its samples."""

from typing import Any

import numpy as np
from PIL import Image
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from texpipe.core.arrays import full_scale
from texpipe.core.errors import InputError
from texpipe.io.picture import Picture, from_palette, is_grey_palette, split_alpha

_HUGE = 1e30


def is_nodata(samples: np.ndarray, text: str) -> np.ndarray:
    """(H, W), by GDAL's tag."""
    value = float(text.replace(",", "."))
    # The text of a float's extreme is often rounded.
    is_gap = np.abs(samples) > _HUGE if abs(value) > _HUGE else samples == value
    # One band may well be black or saturated, but an impossible value spoils the whole pixel.
    return is_gap.max(axis=2) if value < 0 or value > _HUGE else is_gap.min(axis=2)


def _is_band(sample: np.ndarray, white: float) -> bool:
    """Writers tag any fourth band as alpha. True alpha is mostly clear or opaque, and a band mostly in between."""
    sample = sample[:: len(sample) // 512 + 1]
    return bool(((sample != 0) & (sample != white)).sum() > (sample == white).sum())


class Interpreter:
    """Turns samples (h, w, C) into a picture. What depends on the values is settled once, on `typical` ones."""

    def __init__(self, page: Any, typical: np.ndarray, is_map: bool) -> None:
        self.page, self.photometric = page, PHOTOMETRIC(page.photometric)
        if self.photometric > PHOTOMETRIC.YCBCR:
            raise InputError(f"its colour space, {self.photometric.name}, is not supported. Save it as RGB.")
        self.is_jpeg = COMPRESSION(page.compression).name in ("JPEG", "OJPEG")
        is_packed = typical.dtype.kind == "u" and isinstance(page.bitspersample, int)
        self.white = 2**page.bitspersample - 1 if is_packed else full_scale(typical)
        extra = page.extrasamples[-1] if page.extrasamples else EXTRASAMPLE.UNSPECIFIED
        is_drawn = (is_map and self.photometric != PHOTOMETRIC.SEPARATED) or self.photometric == PHOTOMETRIC.PALETTE
        self.has_alpha = (
            extra == EXTRASAMPLE.ASSOCALPHA
            or (is_drawn and page.samplesperpixel in (2, 4))
            or (extra == EXTRASAMPLE.UNASSALPHA and not _is_band(typical[..., -1], self.white))
        )
        self.palette = None
        if self.photometric == PHOTOMETRIC.PALETTE and typical.shape[2] - self.has_alpha == 1:
            self.palette = (page.colormap.T >> 8 if page.colormap.max() > 255 else page.colormap.T).astype(np.uint8)
            self.is_grey = is_grey_palette(typical[..., 0].astype(np.uint16), self.palette, is_map)
        self.is_faded = extra == EXTRASAMPLE.ASSOCALPHA and self.palette is None

    def _unfade(self, samples: np.ndarray) -> None:
        is_faded = (samples[..., -1] > 0) & (samples[..., -1] < self.white)
        faded = samples[is_faded].astype(np.float64)
        restored = faded[:, :-1] * self.white / faded[:, -1:]
        samples[is_faded, :-1] = restored if samples.dtype.kind == "f" else np.rint(restored).clip(0, self.white)

    def __call__(self, samples: np.ndarray) -> Picture:
        if self.is_faded:
            self._unfade(samples)
        picture = (
            split_alpha(samples) if self.has_alpha else Picture(samples if samples.shape[2] > 1 else samples[..., 0])
        )
        pixels = picture.pixels
        if self.palette is not None:
            return from_palette(
                pixels.astype(np.promote_types(pixels.dtype, np.uint8)), self.palette, picture.alpha, self.is_grey
            )
        # Among 1-bit files, only those of tifffile mean their stored bits; other writers mean what is shown.
        stored = pixels if pixels.ndim == 2 and (pixels.dtype != bool or self.page.is_shaped) else None
        if self.photometric == PHOTOMETRIC.MINISWHITE and pixels.dtype.kind in "bu":
            pixels = pixels ^ pixels.dtype.type(self.white)
        if (gain := full_scale(pixels) / self.white) != 1:  # As 12 bits in 16, which would pass for a dim image.
            pixels = np.rint(pixels * np.float32(gain)).astype(pixels.dtype)
        if self.photometric == PHOTOMETRIC.SEPARATED and pixels.dtype.kind == "u":
            light = ~pixels
            pixels = np.rint(light[..., :3] * (light[..., 3:4] / np.float32(full_scale(light)))).astype(pixels.dtype)
        if self.photometric == PHOTOMETRIC.YCBCR and not self.is_jpeg:
            pixels = np.asarray(Image.frombytes("YCbCr", pixels.shape[1::-1], pixels.tobytes()).convert("RGB"))
        return Picture(pixels, picture.alpha, None if stored is pixels else stored, is_lossy=self.is_jpeg, gain=gain)
