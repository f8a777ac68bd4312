"""The one way in and out for image files."""

import base64
import io
import json
from pathlib import Path

import numpy as np
from PIL import Image

from texpipe.core.errors import InputError
from texpipe.io.containers import ArraySource, ZarrSource, hdf5_source
from texpipe.io.picture import Picture
from texpipe.io.pillow import PillowSource
from texpipe.io.source import ImageSource, naming
from texpipe.io.store import PathLike, atomic

IMAGE_SUFFIXES = frozenset(
    {".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".tif", ".tiff", ".bmp", ".gif", ".webp", ".ras"}
    | {".pbm", ".pgm", ".ppm", ".pnm", ".btf", ".zarr"}
)
MAX_CLASSES = 255  # What an 8-bit label map holds, beside the value for unlabelled.

_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def _open(path: Path, part: str, is_map: bool) -> ImageSource:
    name, _, axes = part.partition("|")
    if path.is_dir():
        return ZarrSource(path)
    with path.open("rb") as file:
        signature = file.read(4)
    if not signature:
        raise InputError("the file is empty. Replace or remove it.")
    if signature in _TIFF_SIGNATURES:
        from texpipe.io.tiff import TiffSource

        return TiffSource(path, is_map)
    if signature == b"\x89HDF":
        return hdf5_source(path, name, axes)
    if signature == b"\x93NUM":
        return ArraySource(path, np.load(path, "r", allow_pickle=False), axes)
    content = path.read_bytes()
    return PillowSource(path, base64.b64decode(json.loads(content)[name]) if name else content, is_map)


def open_image(path: PathLike, part: str = "", is_map: bool = False) -> ImageSource:
    """Open an image of any size without reading its pixels.

    `part` is "name|axes" for an array in HDF5 or NumPy files, or an image's key in JSON. `is_map` is for label maps.
    """
    with naming(path):
        return _open(Path(path), part, is_map)


def _one_plane(source: ImageSource) -> ImageSource:
    if source.planes > 1:
        raise InputError(f"{source.path}: a stack of {source.planes} pages. Read it with open_image.")
    return source


def read_image(path: PathLike) -> np.ndarray:
    """Read an image as (H, W) or (H, W, C), in the file's own dtype.

    The image is turned upright, a palette is applied, CMYK becomes RGB, and 12 bits are spread over 16. If it has
    transparent or nodata pixels, it is a masked array, and the estimators leave those out.
    """
    return _one_plane(open_image(path)).read()


def read_picture(path: PathLike, is_map: bool = False) -> Picture:
    return _one_plane(open_image(path, is_map=is_map)).picture()


def encode_image(pixels: np.ndarray, file_format: str, **options: object) -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, file_format, compress_level=3, quality=85, **options)
    return buffer.getvalue()


def write_png(path: PathLike, pixels: np.ndarray, **options: object) -> None:
    with atomic(path) as temporary:
        temporary.write_bytes(encode_image(pixels, "PNG", **options))
