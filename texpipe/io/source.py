"""An image of any size and number of planes, read a window at a time."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from texpipe.core.errors import InputError
from texpipe.core.tiling import Window
from texpipe.io.geo import Place
from texpipe.io.picture import Picture, check_size, upright
from texpipe.io.units import PixelSize

WHOLE = (slice(None), slice(None))
MAX_VOXELS = 10**11
_PROBE = 1024


@contextmanager
def naming(path: object, kind: str = "image") -> Iterator[None]:
    """Turn whatever goes wrong in reading a file into a message that names it."""
    try:
        yield
    except InputError as error:
        raise InputError(str(error) if str(error).startswith(f"{path}: ") else f"{path}: {error}") from None
    except FileNotFoundError:
        raise InputError(f"{path}: no such file. Check the path.") from None
    except PermissionError:
        raise InputError(f"{path}: no permission to read it. Change its permissions.") from None
    except MemoryError:
        raise InputError(
            f"{path}: there is not enough memory to read it. Free some, or save it as a tiled TIFF."
        ) from None
    except Exception as error:  # What a decoder raises depends on which byte is wrong.
        raise InputError(f"{path}: truncated or not a readable {kind} ({error}). Replace or remove it.") from error


def window_of(array: Any, axes: str, stack: dict[str, int], plane: int, window: Window) -> np.ndarray:
    """(h, w, C) from an array with these axes. Those that are not Y, X or in `stack` hold the channels."""
    at = dict(zip(stack, map(int, np.unravel_index(plane, tuple(stack.values()))), strict=True)) if stack else {}
    index: dict[str, Any] = at | dict(zip("YX", window, strict=True))
    rest = [axis for axis in axes if axis not in at]
    pixels = np.moveaxis(
        np.array(array[tuple(index.get(axis, slice(None)) for axis in axes)]), [*map(rest.index, "YX")], [0, 1]
    )
    return pixels.reshape(*pixels.shape[:2], -1)


def stack_of(axes: str, shape: tuple[int, ...]) -> dict[str, int]:
    """The sizes of T and Z, in that order, where they are over 1."""
    sizes = dict(zip(axes, shape, strict=True))
    if len(sizes) < len(axes) or not {*"YX"} <= {*sizes} or any(sizes[axis] > 1 for axis in sizes.keys() - {*"TZYXCS"}):
        raise InputError(f"its axes, {axes}, are not supported. Save it with no others than T, Z, C, Y and X.")
    if math.prod(shape) > MAX_VOXELS:
        raise InputError(f"it is over the limit of {MAX_VOXELS:,} values. Cut it into parts.")
    return {axis: sizes[axis] for axis in "TZ" if sizes.get(axis, 1) > 1}


class ImageSource:
    """An open image. Its `axes` are some of T, Z, Y, X and C, in that order, and it is indexed as such an array.

    `pixel_size` is its calibration, and `place` a GeoTIFF's CRS and transform; either may be None.
    """

    kind = "plain"  # Or imagej, ome, zarr2 or zarr3: how its labels are written.
    is_windowed = False  # Whether a window costs less than its whole plane.
    orientation = 1
    pixel_size: PixelSize | None = None
    place: Place | None = None

    def __init__(self, path: Path, height: int, width: int, stack: dict[str, int]) -> None:
        self.timing: dict[str, Any] = {}  # The time between frames, in the file's own terms.
        self.path, self.stack, self.planes = path, stack, math.prod(stack.values())
        self.height, self.width = (width, height) if self.orientation in range(5, 9) else (height, width)

    def _decode(self, plane: int, window: Window) -> Picture:
        raise NotImplementedError

    @cached_property
    def _upright(self) -> Picture:
        return self._decode(0, WHOLE).map(lambda array: upright(array, self.orientation))

    def picture(self, plane: int = 0, window: Window = WHOLE) -> Picture:
        """A window, with all that the file says about its pixels. Planes are numbered through T and Z."""
        (top, bottom, _), (left, right, _) = window[0].indices(self.height), window[1].indices(self.width)
        if not 0 <= plane < self.planes or top >= bottom or left >= right:
            raise IndexError(f"Plane {plane}, {window} is not within an image of shape {self.shape}.")
        window = slice(top, bottom), slice(left, right)
        with naming(self.path):
            check_size(bottom - top, right - left)
            if self.is_windowed or self.planes > 1:
                picture = self._decode(plane, window)
            else:
                picture = self._upright.map(lambda array: array[window])
            pixels, alpha = picture.pixels.astype(picture.pixels.dtype.newbyteorder("="), copy=False), picture.alpha
            if pixels.dtype.kind not in "buif":
                raise InputError(f"its values are {pixels.dtype}, not real numbers. Convert it.")
            if pixels.dtype.kind == "f" and np.isnan(pixels.min()):
                is_number = ~np.isnan(np.atleast_3d(pixels)).any(axis=2)
                alpha = is_number if alpha is None else np.where(is_number, alpha, 0)
            return picture._replace(pixels=pixels, alpha=alpha)

    def read(self, plane: int = 0, rows: slice = WHOLE[0], columns: slice = WHOLE[1]) -> np.ndarray:
        """(h, w) or (h, w, C); a masked array if some pixels are transparent or nodata."""
        picture = self.picture(plane, (rows, columns))
        pixels, opaque = picture.pixels, picture.opaque
        if picture.legend:  # A label map's indices, in which 255 says that a pixel is left out.
            pixels = pixels if picture.stored is None else picture.stored
        elif opaque is not None:
            pixels = np.ma.masked_array(pixels, np.broadcast_to(~opaque.T, pixels.T.shape).T.copy())
        return pixels[:: rows.step, :: columns.step]

    @property
    def centre(self) -> Window:
        """A window that stands for the whole image."""
        rows, columns = (slice(max(side - _PROBE, 0) // 2, (side + _PROBE) // 2) for side in (self.height, self.width))
        return rows, columns

    @cached_property
    def _pixel(self) -> np.ndarray:
        return np.array(self.read(0, *self.centre)[:1, :1])

    @property
    def dtype(self) -> np.dtype:
        return self._pixel.dtype

    @property
    def channels(self) -> int:
        return self._pixel.size

    @property
    def axes(self) -> str:
        return "".join(self.stack) + "YXC"[: self._pixel.ndim]

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.stack.values(), self.height, self.width, *self._pixel.shape[2:])

    def __getitem__(self, index: Any) -> np.ndarray:
        """By integers and slices."""
        index = list(index) if isinstance(index, tuple) else [index]
        gap = next((place for place, part in enumerate(index) if part is Ellipsis), len(index))
        index[gap : gap + 1] = [slice(None)] * (len(self.axes) - len(index) + (gap < len(index)))
        depth = len(self.stack)
        planes = np.arange(self.planes).reshape(tuple(self.stack.values()))[tuple(index[:depth])]
        wanted = [np.arange(side)[part] for side, part in zip((self.height, self.width), index[depth:], strict=False)]
        window = [slice(each.min(), each.max() + 1) for each in wanted]
        within = (
            *(slice(None, None, part.step) if isinstance(part, slice) else 0 for part in index[depth : depth + 2]),
            *index[depth + 2 :],
        )
        parts = [self.read(plane, *window)[within] for plane in np.ravel(planes)]
        return (np.ma.stack if any(map(np.ma.isMaskedArray, parts)) else np.stack)(parts).reshape(
            np.shape(planes) + np.shape(parts[0])
        )

    def __array__(self, dtype: Any = None, copy: object = None) -> np.ndarray:
        return np.asarray(self[...], dtype)

    def __repr__(self) -> str:
        return f"<{self.path}: {self.axes} {self.shape} {self.dtype}, pixel size {self.pixel_size}>"
