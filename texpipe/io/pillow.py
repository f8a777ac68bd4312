"""Decoding every format but TIFF."""

import io
from importlib import import_module
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageSequence

from texpipe.core.errors import InputError
from texpipe.core.tiling import Window
from texpipe.io.picture import Picture, check_size, from_palette, is_grey_palette, split_alpha
from texpipe.io.source import ImageSource

LEGEND_KEY = "texpipe classes"
_PLUGINS = ("Png", "Jpeg", "Bmp", "Gif", "WebP", "Ppm", "Sun")
_HEADER_BYTES = 4096


def _open(content: bytes) -> Image.Image:
    """As `Image.open`, without its limit on pixels, which is below ours and belongs to the whole process."""
    for plugin in _PLUGINS:
        import_module(f"PIL.{plugin}ImagePlugin")
        decoder, accepts = Image.OPEN[plugin.upper()]
        if accepts and accepts(content[:_HEADER_BYTES]):
            return decoder(io.BytesIO(content), "")
    raise ValueError("its format is unknown")


def _deep_colour(content: bytes, image: Image.Image) -> Picture | None:
    """Decode 16-bit colour, which Pillow would cut to 8 bits."""
    if image.format not in ("PNG", "PPM") or image.mode not in ("RGB", "RGBA", "LA"):
        return None
    codec, _, offset, arguments = image.tile[0]  # type: ignore[attr-defined]
    if image.format == "PNG" and ";16" in arguments:
        from imagecodecs import png_decode

        pixels = png_decode(content)
        return Picture(pixels) if pixels.shape[2] == 3 else split_alpha(pixels)
    if codec == "ppm" and arguments[-1] > 255:
        values = np.frombuffer(content, ">u2", image.height * image.width * 3, offset=offset)
        scaled = np.rint(values * (65535 / arguments[-1])).astype(np.uint16)
        return Picture(scaled.reshape(image.height, image.width, 3))
    return None


def _decode(image: Image.Image, is_map: bool) -> Picture:
    if image.mode in ("LA", "RGBA"):
        return split_alpha(np.array(image))
    if image.mode == "CMYK":
        image = image.convert("RGB")
    pixels = np.array(image)
    if image.mode == "P":
        alpha = np.array(image.convert("RGBA").getchannel("A")) if image.has_transparency_data else None
        palette = np.zeros((256, 3), np.uint8)
        colours = np.reshape(image.getpalette() or [], (-1, 3))
        palette[: len(colours)] = colours
        return from_palette(pixels, palette, alpha, is_grey_palette(pixels, palette, is_map))
    if image.mode == "I":  # Pillow widens 16-bit PGM to 32 bits.
        pixels = pixels.astype(np.uint16)
    if image.mode == "1":  # Its true bytes are 255, which not every NumPy operation takes for 1.
        pixels = pixels.view(np.uint8) > 0
    if (key := image.info.get("transparency")) is not None:
        return Picture(pixels, (np.atleast_3d(pixels) != key).any(axis=2))
    return Picture(pixels)


class PillowSource(ImageSource):
    """Decoded whole, when a pixel is first needed."""

    def __init__(self, path: Path, content: bytes, is_map: bool) -> None:
        self._content, self._is_map, image = content, is_map, _open(content)
        # The further frames of a camera's JPEG (MPO) are previews.
        if getattr(image, "is_animated", False) and image.format != "MPO":
            pages = sum(1 for _ in ImageSequence.Iterator(image))
            raise InputError(f"an animation, or stack of {pages} pages. Save it as a multi-page TIFF.")
        check_size(image.height, image.width, len(image.getbands()))
        # A PNG would be decoded just to look for EXIF behind its pixels.
        if image.format != "PNG" or any(mark in content for mark in (b"eXIf", b"type exif", b"tiff:Orientation")):
            self.orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
        super().__init__(path, image.height, image.width, {})

    def _decode(self, plane: int, window: Window) -> Picture:
        _open(self._content).verify()  # Decoding alone skips a PNG's checksums.
        image = _open(self._content)
        picture = _deep_colour(self._content, image) or _decode(image, self._is_map)
        is_lossy_webp = image.format == "WEBP" and b"VP8L" not in self._content[:_HEADER_BYTES]
        legend = str(image.info.get(LEGEND_KEY, ""))
        return picture._replace(is_lossy=image.format in ("JPEG", "MPO") or is_lossy_webp, legend=legend)
