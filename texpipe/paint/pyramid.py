"""Tiles of images and strokes for the page. At level n, a tile's pixel stands for 2 ** n x 2 ** n of the image."""

from collections import OrderedDict
from threading import Lock
from typing import Any

import numpy as np
from skimage.measure import block_reduce

from texpipe.core.errors import InputError
from texpipe.paint.maps import SIDE, tile_window
from texpipe.paint.project import Project

_CACHE_BYTES = 250e6
_DIRECT_LEVEL = 2  # Coarser tiles are made of finer ones, so that no read is large.
_SAMPLES_A_SIDE = 3
_THUMBNAIL = 96


def _halved(pixels: np.ndarray) -> np.ndarray:
    """Means of 2 x 2 pixels of (h, w, C)."""
    even = np.pad(pixels, [(0, len(pixels) % 2), (0, pixels.shape[1] % 2), (0, 0)], "edge")
    rows = np.add(even[::2], even[1::2], dtype=np.float32)
    means = (rows[:, ::2] + rows[:, 1::2]) / 4
    return means if pixels.dtype.kind == "f" else np.rint(means).astype(pixels.dtype)


class Pyramid:
    def __init__(self, project: Project) -> None:
        self.project, self._lock = project, Lock()
        self._kept: OrderedDict[tuple[Any, ...], np.ndarray] = OrderedDict()

    def _read(self, image: int, plane: int, rows: slice, columns: slice) -> np.ndarray:
        """(h, w, C) as uint8, uint16, or else float32 with NaN for nodata."""
        pixels = np.ma.atleast_3d(self.project.source(image).read(plane, rows, columns))
        if pixels.dtype in (np.uint8, np.uint16) and not np.ma.is_masked(pixels):
            return np.ma.getdata(pixels)
        return np.ma.filled(pixels.astype(np.float32), np.nan)

    def check(self, image: int, plane: int, level: int, row: int, column: int) -> None:
        planes, height, width = self.project.shape(image)
        side = SIDE << min(level, 32)
        if plane >= planes or row * side >= height or column * side >= width or side >= 2 * max(height, width, SIDE):
            raise InputError("That tile lies outside the image.")

    def pixels(
        self, image: int, plane: int, level: int, row: int, column: int, channels: tuple[int, ...]
    ) -> np.ndarray:
        """(h, w, channels), at most `SIDE` a side."""
        with self._lock:
            if (key := (image, plane, level, row, column, channels)) in self._kept:
                self._kept.move_to_end(key)
                return self._kept[key]
        if level <= _DIRECT_LEVEL:
            pixels = self._read(image, plane, *tile_window(row, column, SIDE << level))[..., list(channels)]
            for _ in range(level):
                pixels = _halved(pixels)
        else:
            rows, columns = (
                [each for each in (2 * own, 2 * own + 1) if each * (SIDE << level - 1) < size]
                for own, size in zip((row, column), self.project.shape(image)[1:], strict=True)
            )
            bands = [
                [self.pixels(image, plane, level - 1, down, across, channels) for across in columns] for down in rows
            ]
            pixels = _halved(np.vstack([np.hstack(band) for band in bands]))
        with self._lock:
            self._kept[key] = pixels
            while sum(each.nbytes for each in self._kept.values()) > _CACHE_BYTES:
                self._kept.popitem(last=False)
        return pixels

    def strokes(self, image: int, plane: int, level: int, row: int, column: int) -> np.ndarray:
        """(SIDE, SIDE) class values. Any stroke marks a coarse pixel, so that thin ones stay in sight."""
        values, step = np.zeros((SIDE, SIDE), np.uint8), 1 << level
        for spot in self.project.painted():
            if (*spot[:2], spot.row >> level, spot.column >> level) == (image, plane, row, column):
                part = self.project.labels(image, plane, tile_window(spot.row, spot.column))
                part = block_reduce(part, min(step, SIDE), np.max) if level else part
                top, left = (each % step * SIDE // step for each in spot[2:])
                target = values[top : top + len(part), left : left + part.shape[1]]
                np.maximum(target, part, out=target)
        return values

    def ranges(self, image: int) -> list[list[float]]:
        """For each channel: the least value, those shown as black and as white at first, and the greatest."""
        planes, height, width = self.project.shape(image)
        rows, columns = (np.linspace(0, (side - 1) // SIDE, _SAMPLES_A_SIDE).astype(int) for side in (height, width))
        windows = [tile_window(row, column) for row in np.unique(rows) for column in np.unique(columns)]
        parts = [self._read(image, planes // 2, *window)[::2, ::2] for window in windows]
        ranges = []
        for channel in np.concatenate([part.reshape(-1, part.shape[2]) for part in parts]).T:
            known = channel[np.isfinite(channel)]
            ranges.append(np.percentile(known if len(known) else [0], [0, 0.5, 99.5, 100]))
        table = np.array(ranges)
        if len(table) == 3:  # Colours keep their balance.
            table[:] = [*table[:, :2].min(axis=0), *table[:, 2:].max(axis=0)]
        if parts[0].dtype == np.uint8:
            table[:, 0], table[:, 3] = 0, 255
        is_flat = table[:, 2] <= table[:, 1]
        table[is_flat, 1:3] = table[is_flat][:, [0, 3]]
        table[table[:, 3] <= table[:, 0], 2:] += 1
        return table.tolist()

    def thumbnail(self, image: int) -> np.ndarray:
        """(h, w, C) from the middle of the image."""
        planes, height, width = self.project.shape(image)
        side = min(height, width, SIDE << _DIRECT_LEVEL)
        window = (slice((each - side) // 2, (each + side) // 2) for each in (height, width))
        pixels = self._read(image, planes // 2, *window)
        while len(pixels) >= 2 * _THUMBNAIL:
            pixels = _halved(pixels)
        return np.nan_to_num(pixels, posinf=0, neginf=0)
