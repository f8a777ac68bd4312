"""The one way in and out for image files."""

import io
from pathlib import Path

import numpy as np
from PIL import Image

from texpipe.core.errors import InputError
from texpipe.io.picture import Picture, upright
from texpipe.io.pillow import read_with_pillow
from texpipe.io.store import PathLike, atomic

IMAGE_SUFFIXES = frozenset(
    {".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".tif", ".tiff", ".bmp", ".gif", ".webp", ".ras"}
    | {".pbm", ".pgm", ".ppm", ".pnm"}
)
MAX_CLASSES = 255  # What an 8-bit label map holds, beside the value for unlabelled.

_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def read_image(path: PathLike) -> np.ndarray:
    """Read an image as (H, W) or (H, W, C), in the file's own dtype.

    The image is turned upright, a palette is applied, CMYK becomes RGB, and 12 bits are spread over 16. If it has
    transparent or nodata pixels, it is a masked array, and the estimators leave those out.
    """
    picture = read_picture(path)
    pixels, opaque = picture.pixels, picture.opaque
    if opaque is None or picture.legend:  # A label map's 255 already says that a pixel is left out.
        return pixels
    return np.ma.masked_array(pixels, np.broadcast_to(~opaque.T, pixels.T.shape).T.copy())


def _decode(path: Path, is_map: bool) -> Picture:
    with path.open("rb") as file:
        signature = file.read(4)
    if not signature:
        raise InputError("the file is empty. Replace or remove it.")
    if signature not in _TIFF_SIGNATURES:
        return read_with_pillow(path, is_map)
    from texpipe.io.tiff import read_tiff

    return read_tiff(path, is_map)


def read_picture(path: PathLike, is_map: bool = False) -> Picture:
    """The upright pixels, with all that the file says about them. `is_map` is for label maps and masks."""
    try:
        picture = _decode(Path(path), is_map)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except FileNotFoundError:
        raise InputError(f"{path}: no such file. Check the path.") from None
    except PermissionError:
        raise InputError(f"{path}: no permission to read it. Change its permissions.") from None
    except MemoryError:
        raise InputError(f"{path}: there is not enough memory to read it. Free some, or cut it into parts.") from None
    except Exception as error:  # What a decoder raises depends on which byte is wrong.
        raise InputError(f"{path}: truncated or not a readable image ({error}). Replace or remove it.") from error
    pixels, alpha = picture.pixels.astype(picture.pixels.dtype.newbyteorder("="), copy=False), picture.alpha
    if pixels.dtype.kind == "f" and np.isnan(pixels.min()):
        is_number = ~np.isnan(np.atleast_3d(pixels)).any(axis=2)
        alpha = is_number if alpha is None else np.where(is_number, alpha, 0)
    return picture._replace(
        pixels=upright(pixels, picture.orientation),
        alpha=None if alpha is None else upright(alpha, picture.orientation),
        stored=None if picture.stored is None else upright(picture.stored, picture.orientation),
    )


def encode_image(pixels: np.ndarray, file_format: str, **options: object) -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, file_format, compress_level=3, quality=85, **options)
    return buffer.getvalue()


def write_png(path: PathLike, pixels: np.ndarray, **options: object) -> None:
    with atomic(path) as temporary:
        temporary.write_bytes(encode_image(pixels, "PNG", **options))
