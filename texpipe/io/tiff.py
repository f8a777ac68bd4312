"""Decoding TIFF, with what its tags say about the pixels."""

from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from PIL import Image
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from texpipe.core.arrays import full_scale
from texpipe.core.errors import InputError
from texpipe.io.picture import Picture, check_size, from_palette, split_alpha

_THUMBNAIL_SIDE = 256
_HUGE = 1e30


def _size(series: Any) -> tuple[int, int]:
    return series.keyframe.imagelength, series.keyframe.imagewidth


def _main_series(file: Any) -> Any:
    """The largest image, once it is clear that all others are its previews or masks."""
    images = [series for series in file.series if not series.keyframe.is_mask]
    main = max(images, key=lambda series: np.prod(_size(series)))
    height, width = _size(main)
    channels = main.sizes.get("channel", 1) * main.keyframe.samplesperpixel

    def is_preview(series: Any) -> bool:
        side, largest = max(_size(series)), max(height, width)
        return series.keyframe.is_reduced or 2 * side <= largest + 1 or side <= _THUMBNAIL_SIDE < largest

    others = sum(series is not main and not is_preview(series) for series in images)
    check_size(height, width, channels, main.size // (height * width * channels) + others)
    return main


def _samples(series: Any) -> np.ndarray:
    """(H, W, C), as stored."""
    for page in series.pages:
        if page is None or max(np.add(page.dataoffsets, page.databytecounts)) > page.parent.filehandle.size:
            raise EOFError("the pixel data is cut off")
    pixels = np.moveaxis(series.asarray(), [series.axes.index("Y"), series.axes.index("X")], [0, 1])
    return pixels.reshape(*_size(series), -1)


def _has_data(path: Path, file: Any, page: Any, samples: np.ndarray) -> np.ndarray | None:
    """(H, W), false where GDAL's nodata value or its mask, inside the file or beside it, says so."""
    masks = [other.asarray() for other in file.pages if other.keyframe.is_mask and other.shape == samples.shape[:2]]
    if (sidecar := path.with_name(f"{path.name}.msk")).is_file():
        masks.append(read_tiff(sidecar, True).pixels)
    if (text := page.tags.valueof("GDAL_NODATA")) is not None:
        value = float(text.replace(",", "."))
        # The text of a float's extreme is often rounded.
        is_gap = np.abs(samples) > _HUGE if abs(value) > _HUGE else samples == value
        # One band may well be black or saturated, but an impossible value spoils the whole pixel.
        masks.append(~(is_gap.any(axis=2) if value < 0 or value > _HUGE else is_gap.all(axis=2)))
    return np.logical_and.reduce([np.atleast_3d(mask).all(axis=2) for mask in masks]) if masks else None


def _is_band(sample: np.ndarray, white: float) -> bool:
    """Writers tag any fourth band as alpha. True alpha is mostly clear or opaque, and a band mostly in between."""
    sample = sample[:: len(sample) // 512 + 1]
    return bool(((sample != 0) & (sample != white)).sum() > (sample == white).sum())


def _without_alpha(samples: np.ndarray, page: Any, white: float, is_map: bool) -> Picture:
    kind = page.extrasamples[-1] if page.extrasamples else EXTRASAMPLE.UNSPECIFIED
    is_drawn = is_map or page.photometric == PHOTOMETRIC.PALETTE
    has_alpha = (
        kind == EXTRASAMPLE.ASSOCALPHA
        or (is_drawn and samples.shape[2] in (2, 4) and page.photometric != PHOTOMETRIC.SEPARATED)
        or (kind == EXTRASAMPLE.UNASSALPHA and not _is_band(samples[..., -1], white))
    )
    if not has_alpha:
        return Picture(samples if samples.shape[2] > 1 else samples[..., 0])
    if kind == EXTRASAMPLE.ASSOCALPHA and page.photometric != PHOTOMETRIC.PALETTE:
        is_faded = (samples[..., -1] > 0) & (samples[..., -1] < white)
        faded = samples[is_faded].astype(np.float64)
        restored = faded[:, :-1] * white / faded[:, -1:]
        samples[is_faded, :-1] = restored if samples.dtype.kind == "f" else np.rint(restored).clip(0, white)
    return split_alpha(samples)


def _as_shown(picture: Picture, page: Any, white: float, is_map: bool) -> Picture:
    pixels = picture.pixels
    if page.photometric == PHOTOMETRIC.PALETTE and pixels.ndim == 2:
        palette = page.colormap.T >> 8 if page.colormap.max() > 255 else page.colormap.T
        indices = pixels.astype(np.promote_types(pixels.dtype, np.uint8))
        return from_palette(indices, palette.astype(np.uint8), picture.alpha, is_map)
    if page.photometric > PHOTOMETRIC.YCBCR:
        raise InputError(f"its colour space, {PHOTOMETRIC(page.photometric).name}, is not supported. Save it as RGB.")
    # Among 1-bit files, only those of tifffile mean their stored bits; other writers mean what is shown.
    stored = pixels if pixels.ndim == 2 and (pixels.dtype != bool or page.is_shaped) else None
    if page.photometric == PHOTOMETRIC.MINISWHITE and pixels.dtype.kind in "bu":
        pixels = pixels ^ pixels.dtype.type(white)
    if (gain := full_scale(pixels) / white) != 1:  # As 12 bits in 16, which would pass for a dim image.
        pixels = np.rint(pixels * np.float32(gain)).astype(pixels.dtype)
    if page.photometric == PHOTOMETRIC.SEPARATED and pixels.dtype.kind == "u":
        light = ~pixels
        pixels = np.rint(light[..., :3] * (light[..., 3:4] / np.float32(full_scale(light)))).astype(pixels.dtype)
    if page.photometric == PHOTOMETRIC.YCBCR and "JPEG" not in tifffile.COMPRESSION(page.compression).name:
        pixels = np.asarray(Image.frombytes("YCbCr", pixels.shape[1::-1], pixels.tobytes()).convert("RGB"))
    return Picture(pixels, picture.alpha, None if stored is pixels else stored, gain=gain)


def read_tiff(path: Path, is_map: bool) -> Picture:
    with tifffile.TiffFile(path) as file:
        series = _main_series(file)
        page, samples = series.keyframe, _samples(series)
        has_data = _has_data(path, file, page, samples)
        is_packed = samples.dtype.kind == "u" and isinstance(page.bitspersample, int)
        white = 2**page.bitspersample - 1 if is_packed else full_scale(samples)
        picture = _as_shown(_without_alpha(samples, page, white, is_map), page, white, is_map)
        if has_data is not None:
            picture = picture._replace(alpha=has_data if picture.alpha is None else picture.alpha * has_data)
        is_lossy = tifffile.COMPRESSION(page.compression).name in ("JPEG", "OJPEG")
        return picture._replace(orientation=int(page.tags.valueof("Orientation", 1)), is_lossy=is_lossy)
