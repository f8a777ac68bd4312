"""The one way in for image files."""

import io
import struct
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageSequence

from texpipe.core.errors import InputError
from texpipe.io.store import PathLike, atomic

IMAGE_SUFFIXES = frozenset(
    {".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".tif", ".tiff", ".bmp", ".gif", ".webp", ".ras"}
    | {".pbm", ".pgm", ".ppm", ".pnm"}
)
MAX_PIXELS = 400_000_000
MAX_CLASSES = 255  # What an 8-bit label map holds, beside the value for unlabelled.
MAX_SAMPLES = 4 * MAX_PIXELS

_PILLOW_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "WEBP", "PPM", "SUN")
_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
# Pillow refuses files of over twice its limit, which by default is below ours.
Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS and max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS // 2)


class Picture(NamedTuple):
    """A decoded file: pixels (H, W) or (H, W, C), and (H, W) maps where the file has them."""

    pixels: np.ndarray
    opaque: np.ndarray | None = None
    palette_indices: np.ndarray | None = None


def read_image(path: PathLike) -> np.ndarray:
    """Read an image as (H, W) or (H, W, C), in the file's own dtype and values.

    The image is turned upright, a palette is applied, CMYK becomes RGB and alpha is dropped.
    """
    return read_picture(path).pixels


def read_picture(path: PathLike) -> Picture:
    """As `read_image`, but keeping what transparency and palette say about each pixel."""
    try:
        with Path(path).open("rb") as file:
            signature = file.read(4)
        if not signature:
            raise InputError("the file is empty. Replace or remove it.")
        picture, orientation = (_read_tiff if signature in _TIFF_SIGNATURES else _read_pillow)(Path(path))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except FileNotFoundError:
        raise InputError(f"{path}: no such file. Check the path.") from None
    except Image.DecompressionBombError:
        raise InputError(f"{path}: over the limit of {MAX_PIXELS:,} pixels. Cut it into parts.") from None
    except (OSError, ValueError, SyntaxError, RuntimeError, LookupError, EOFError, struct.error) as error:
        raise InputError(f"{path}: truncated or not a readable image ({error}). Replace or remove it.") from error
    pixels, opaque, indices = picture
    return Picture(
        _upright(pixels.astype(pixels.dtype.newbyteorder("="), copy=False), orientation),
        None if opaque is None or opaque.all() else _upright(opaque, orientation),
        None if indices is None else _upright(indices, orientation),
    )


def encode_image(pixels: np.ndarray, file_format: str, **options: object) -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, file_format, compress_level=3, quality=85, **options)
    return buffer.getvalue()


def write_png(path: PathLike, pixels: np.ndarray, **options: object) -> None:
    with atomic(path) as temporary:
        temporary.write_bytes(encode_image(pixels, "PNG", **options))


def write_label_png(path: PathLike, labels: np.ndarray) -> None:
    """Class indices (H, W) below 255 as grey values; -1 becomes a transparent 255."""
    write_png(path, labels.astype(np.uint8), **({"transparency": 255} if labels.min() < 0 else {}))


def _upright(array: np.ndarray, orientation: int) -> np.ndarray:
    """Undo an EXIF orientation, 1 to 8."""
    if orientation in (5, 6, 7, 8):
        array = array.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        array = array[:, ::-1]
    if orientation in (3, 4, 7, 8):
        array = array[::-1]
    return np.ascontiguousarray(array)


def _check_size(height: int, width: int, channels: int, pages: int) -> None:
    if pages > 1:
        raise InputError(f"a stack of {pages} pages. Save each page as an image of its own.")
    if height * width > MAX_PIXELS or height * width * channels > MAX_SAMPLES:
        raise InputError(
            f"{width} x {height} x {channels} is over the limit of {MAX_PIXELS:,} pixels "
            f"or {MAX_SAMPLES:,} values. Cut it into parts."
        )


def _apply_palette(indices: np.ndarray, palette: np.ndarray, opaque: np.ndarray | None) -> Picture:
    is_grey = (palette == palette[:, :1]).all()
    return Picture((palette[:, 0] if is_grey else palette)[indices], opaque, indices)


def _split_alpha(pixels: np.ndarray) -> Picture:
    return Picture(pixels[..., 0] if pixels.shape[2] == 2 else pixels[..., :-1], pixels[..., -1] > 0)


def _read_pillow(path: Path) -> tuple[Picture, int]:
    with (
        warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning),
        Image.open(path, formats=_PILLOW_FORMATS) as image,
    ):
        # The further frames of a camera's JPEG (MPO) are previews.
        is_stack = getattr(image, "is_animated", False) and image.format != "MPO"
        pages = sum(1 for _ in ImageSequence.Iterator(image)) if is_stack else 1
        _check_size(image.height, image.width, len(image.getbands()), pages)
        picture = _deep_colour(path, image) or _decode(image)
        return picture, image.getexif().get(ExifTags.Base.Orientation, 1)


def _deep_colour(path: Path, image: Image.Image) -> Picture | None:
    """Decode 16-bit colour, which Pillow would cut to 8 bits."""
    if image.format not in ("PNG", "PPM") or image.mode not in ("RGB", "RGBA", "LA"):
        return None
    codec, _, offset, arguments = image.tile[0]  # type: ignore[attr-defined]
    if image.format == "PNG" and ";16" in arguments:
        from imagecodecs import png_decode

        pixels = png_decode(path.read_bytes())
        return Picture(pixels) if pixels.shape[2] == 3 else _split_alpha(pixels)
    if codec == "ppm" and arguments[-1] > 255:
        values = np.fromfile(path, ">u2", image.height * image.width * 3, offset=offset)
        scaled = np.rint(values * (65535 / arguments[-1])).astype(np.uint16)
        return Picture(scaled.reshape(image.height, image.width, 3))
    return None


def _decode(image: Image.Image) -> Picture:
    if image.mode in ("LA", "RGBA"):
        return _split_alpha(np.array(image))
    if image.mode == "CMYK":
        image = image.convert("RGB")
    pixels = np.array(image)
    if image.mode == "P":
        opaque = np.array(image.convert("RGBA").getchannel("A")) > 0 if image.has_transparency_data else None
        palette = np.zeros((256, 3), np.uint8)
        colours = np.reshape(image.getpalette() or [], (-1, 3))
        palette[: len(colours)] = colours
        return _apply_palette(pixels, palette, opaque)
    if image.mode == "I":  # Pillow widens 16-bit PGM to 32 bits.
        pixels = pixels.astype(np.uint16)
    if (key := image.info.get("transparency")) is not None:
        return Picture(pixels, (np.atleast_3d(pixels) != key).any(axis=2))
    return Picture(pixels)


def _read_tiff(path: Path) -> tuple[Picture, int]:
    import tifffile

    with tifffile.TiffFile(path) as file:
        series = file.series[0]
        page = series.keyframe
        sizes = series.sizes
        height, width = page.imagelength, page.imagewidth
        channels = sizes.get("channel", 1) * page.samplesperpixel
        same_size = sum(other.shape == series.shape for other in file.series)
        _check_size(height, width, channels, same_size * series.size // (height * width * channels))
        if max(np.add(page.dataoffsets, page.databytecounts)) > file.filehandle.size:
            raise EOFError("the pixel data is cut off")
        pixels = np.moveaxis(series.asarray(), [series.axes.index("Y"), series.axes.index("X")], [0, 1])
        pixels = pixels.reshape((height, width, channels) if channels > 1 else (height, width))
        orientation = int(page.tags.valueof("Orientation", 1))
        colormap = page.colormap
    if page.photometric == tifffile.PHOTOMETRIC.PALETTE and channels == 1:
        palette = colormap.T >> 8 if colormap.max() > 255 else colormap.T
        return _apply_palette(pixels.astype(np.uint16), palette.astype(np.uint8), None), orientation
    has_alpha = tuple(page.extrasamples) in ((1,), (2,))
    pixels, opaque, _ = _split_alpha(pixels) if has_alpha else Picture(pixels)
    if page.photometric == tifffile.PHOTOMETRIC.MINISWHITE and pixels.dtype.kind in "bu":
        pixels = pixels ^ pixels.dtype.type(2**page.bitspersample - 1)
    if page.photometric == tifffile.PHOTOMETRIC.SEPARATED and pixels.dtype.kind == "u":
        light = ~pixels
        white = np.iinfo(pixels.dtype).max
        pixels = np.rint(light[..., :3] * (light[..., 3:4] / np.float32(white))).astype(pixels.dtype)
    if page.photometric == tifffile.PHOTOMETRIC.YCBCR and "JPEG" not in page.compression.name:
        pixels = np.asarray(Image.frombytes("YCbCr", (width, height), pixels.tobytes()).convert("RGB"))
    if page.photometric > tifffile.PHOTOMETRIC.YCBCR:
        raise InputError(f"its colour space, {page.photometric.name}, is not supported. Save it as RGB.")
    return Picture(pixels, opaque), orientation
