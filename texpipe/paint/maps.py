"""A project's label maps, and the runs of pixels that edit them. Value 0 is unlabelled."""

import io
import os
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

import numpy as np
import zarr
from PIL import Image

from texpipe.core.tiling import Window
from texpipe.io.store import atomic, damaged

SIDE = 512  # Of the tiles in which pixels are stored, sent and labelled.
VALUES = 256
ANY = -1
_DECODED_MAPS = 8
_LARGEST_PNG = 2048**2  # It is written whole after each stroke.

# Runs are (n, 5) integers: row, first column, length, new value, and the only old value to replace, or ANY.
NO_RUNS = np.zeros((0, 5), np.int64)


def tile_window(row: int, column: int, side: int = SIDE) -> Window:
    return np.s_[row * side : (row + 1) * side, column * side : (column + 1) * side]


def ending_for(shape: tuple[int, int, int]) -> str:
    """`_values` tells the jobs that a map holds the classes' values, not their indices."""
    return "_values.png" if shape[0] == 1 and shape[1] * shape[2] <= _LARGEST_PNG else "_values.zarr"


@lru_cache(_DECODED_MAPS)
def _decoded(path: Path, _version: object) -> np.ndarray:
    try:
        with Image.open(path) as picture:
            if picture.mode not in ("P", "L"):
                raise ValueError("it must hold a palette or 8-bit grey values")
            return np.asarray(picture)
    except (OSError, ValueError) as error:
        if isinstance(error, OSError) and error.errno:  # The disk is at fault, not the file.
            raise
        raise damaged(path, error) from error


class PngMap:
    """An ordinary image's labels, in the classes' colours, so that any editor shows them."""

    def __init__(self, path: Path, shape: tuple[int, int, int] | None = None) -> None:
        self.path, self._version = path, None if shape else object()  # None until it is first written.
        self.shape: tuple[int, ...] = shape or (1, *self._pixels.shape)

    @property
    def _pixels(self) -> np.ndarray:
        return _decoded(self.path, self._version) if self._version else np.zeros(self.shape[1:], np.uint8)

    def stored_tiles(self) -> Iterator[tuple[int, ...]]:
        return np.ndindex(1, *(-(-side // SIDE) for side in self.shape[1:]))

    def read(self, _: int, window: Window) -> np.ndarray:
        return self._pixels[window].copy()

    def write(self, _: int, parts: Iterator[tuple[Window, np.ndarray]], palette: bytes) -> None:
        pixels = self._pixels.copy()
        for window, values in parts:
            pixels[window] = values
        picture, buffer = Image.fromarray(pixels), io.BytesIO()
        picture.putpalette(palette)
        picture.save(buffer, "PNG", compress_level=1)
        with atomic(self.path) as temporary, temporary.open("wb") as file:
            file.write(buffer.getvalue())
            file.flush()
            os.fsync(file.fileno())
        self._version = object()


class ZarrMap:
    """The labels (planes, H, W) of a stack or a huge image. Only tiles with strokes take up space."""

    def __init__(self, path: Path, shape: tuple[int, int, int] | None = None) -> None:
        self.path = path
        if shape:
            zarr.create_array(path, shape=shape, chunks=(1, SIDE, SIDE), dtype="uint8", fill_value=0)
        try:
            self._array = zarr.open_array(path, mode="r+")
        except (OSError, ValueError) as error:
            raise damaged(path, error) from error
        if self._array.chunks != (1, SIDE, SIDE) or self._array.metadata.zarr_format != 3:
            raise damaged(path, "texpipe paint did not write it")
        self.shape: tuple[int, ...] = self._array.shape

    def stored_tiles(self) -> Iterator[tuple[int, ...]]:
        places = (path.parts[-3:] for path in sorted(self.path.glob("c/*/*/*")))
        return (tuple(map(int, place)) for place in places if all(map(str.isdigit, place)))

    def read(self, plane: int, window: Window) -> np.ndarray:
        return np.array(self._array[plane, *window])

    def write(self, plane: int, parts: Iterator[tuple[Window, np.ndarray]], _: bytes) -> None:
        for window, values in parts:
            self._array[plane, *window] = values


LabelStore = PngMap | ZarrMap


def open_map(path: Path, shape: tuple[int, int, int] | None = None) -> LabelStore:
    """With a `shape`, a new and empty one."""
    return (ZarrMap if path.suffix == ".zarr" else PngMap)(path, shape)


def runs_by_tile(runs: np.ndarray) -> Iterator[tuple[int, int, np.ndarray]]:
    """Each tile's row and column, and its part of the runs, counted from its corner."""
    for row in np.unique(runs[:, 0] // SIDE).tolist():
        band = runs[runs[:, 0] // SIDE == row]
        starts, stops = band[:, 1], band[:, 1] + band[:, 2]
        for column in range(starts.min() // SIDE, (stops.max() - 1) // SIDE + 1):
            first, last = ((each - column * SIDE).clip(0, SIDE) for each in (starts, stops))
            if (is_inside := last > first).any():
                yield row, column, np.column_stack([band[:, 0] % SIDE, first, last - first, band[:, 3:]])[is_inside]


def painted(old: np.ndarray, runs: np.ndarray) -> np.ndarray:
    new = old.copy()
    for row, start, length, value, expected in runs.tolist():
        part = new[row, start : start + length]
        part[... if expected == ANY else part == expected] = value
    return new


def runs_between(now: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The runs that turn one tile into another, and spare any pixel that has changed again meanwhile."""
    codes = np.where(now != wanted, wanted.astype(np.int32) * VALUES + now, -1)
    codes = np.pad(codes, ((0, 0), (0, 1)), constant_values=-1)  # No run goes on into the next row.
    starts = np.flatnonzero(np.diff(codes.ravel(), prepend=-1))
    lengths, found = np.diff(starts, append=codes.size), codes.take(starts)
    return np.column_stack([*divmod(starts, codes.shape[1]), lengths, *divmod(found, VALUES)])[found >= 0]
