"""TIFF as an image source: plain pages, ImageJ, OME and GeoTIFF."""

import weakref
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from texpipe.core.errors import InputError
from texpipe.core.tiling import Window
from texpipe.io.calibration import data_bar_rows, pixel_size_of, timing_of
from texpipe.io.geo import Place
from texpipe.io.picture import Picture, check_size
from texpipe.io.source import ImageSource, stack_of, window_of
from texpipe.io.tiff_pixels import Interpreter, is_nodata

LEGEND_TAG = 65000  # In the range for private use.
_THUMBNAIL_SIDE, _MAX_BANDS = 256, 64
_SMALL_BYTES = 1 << 26  # A file that decodes to less is read whole.


def _has_bands_last(series: Any) -> bool:
    """tifffile writes an array (H, W, bands) as H narrow pages, unless it is told otherwise."""
    return series.axes == "QYX" and series.shape[2] <= min(_MAX_BANDS, min(series.shape[:2]) / 2)


def _size(series: Any) -> tuple[int, int]:
    return series.shape[:2] if _has_bands_last(series) else (series.keyframe.imagelength, series.keyframe.imagewidth)


def _check_whole(file: Any) -> None:
    """tifffile gives the first pages of a stack that is cut off as if they were all."""
    stated = (file.imagej_metadata or {}).get("images", 1)
    if sum(series.size // series.keyframe.size for series in file.series) < stated:
        raise EOFError(f"it should have {stated} pages")
    if not file.is_imagej:
        file.filehandle.seek(file.pages.next_page_offset)
        if any(link := file.filehandle.read(file.tiff.offsetsize)) or not link:
            raise EOFError("its last pages are missing")


def _main_series(file: Any) -> list[Any]:
    """The largest image, as one series or as one for each slice, once all others are known as previews or masks."""
    images = [series for series in file.series if not series.keyframe.is_mask]
    main = max(images, key=lambda series: np.prod(_size(series)))

    def is_preview(series: Any) -> bool:
        side, largest = max(_size(series)), max(_size(main))
        return series.keyframe.is_reduced or 2 * side <= largest + 1 or side <= _THUMBNAIL_SIDE < largest

    parts = [series for series in images if series is main or not is_preview(series)]
    are_slices = all((each.shape, each.dtype) == (main.keyframe.shape, main.dtype) for each in parts)
    if len(parts) > 1 and (file.is_ome or not are_slices):
        raise InputError(f"it holds {len(parts)} separate images. Save each as a file of its own.")
    return parts


class _Samples:
    """One series' stored values."""

    def __init__(self, series: Any) -> None:
        # Pages of no stated meaning are slices; before stated slices, they are times.
        unnamed = iter([axis for axis in "TZ" if axis not in series.axes][-sum(map(series.axes.count, "IQ")) :])
        self.series, self.axes = series, "".join(next(unnamed, axis) if axis in "IQ" else axis for axis in series.axes)
        self.axes = "YXC" if _has_bands_last(series) else self.axes
        self.stack = stack_of(self.axes, series.shape)
        self.is_small = series.nbytes <= _SMALL_BYTES
        for page in series.pages if self.is_small or not series.dataoffset else ():
            if page is None or max(np.add(page.dataoffsets, page.databytecounts)) > page.parent.filehandle.size:
                raise EOFError("the pixel data is cut off")

    @cached_property
    def _array(self) -> Any:
        if self.is_small:
            return self.series.asarray()
        import zarr

        page = self.series.keyframe
        check_size(*((page.tilelength, page.tilewidth) if page.is_tiled else (page.rowsperstrip, page.imagewidth)))
        return zarr.open(self.series.aszarr(level=0), mode="r")

    def read(self, plane: int, window: Window) -> np.ndarray:
        series = self.series
        if self.is_small or not series.dataoffset:
            return window_of(self._array, self.axes, self.stack, plane, window)
        # Mapped anew each time, since touched pages would otherwise pile up in memory.
        dtype = series.dtype.newbyteorder(series.parent.byteorder)
        mapped = np.memmap(series.parent.filehandle.path, dtype, "r", series.dataoffset, series.shape)
        return window_of(mapped, self.axes, self.stack, plane, window)


class TiffSource(ImageSource):
    def __init__(self, path: Path, is_map: bool) -> None:
        file = tifffile.TiffFile(path)
        weakref.finalize(self, file.close)
        file.filehandle.set_lock(True)
        _check_whole(file)
        self._parts, self._is_map = [_Samples(series) for series in _main_series(file)], is_map
        main = self._parts[0]
        self._page, (height, width) = main.series.keyframe, _size(main.series)
        self._masks = [
            _Samples(each) for each in file.series if each.keyframe.is_mask and each.shape == (height, width)
        ]
        sidecar = path.with_name(f"{path.name}.msk")
        self._sidecar = TiffSource(sidecar, False) if sidecar.is_file() else None
        self._bar_rows = data_bar_rows(file, height)
        stack = main.stack or ({"Z": len(self._parts)} if len(self._parts) > 1 else {})
        self.orientation = 1 if stack else int(self._page.tags.valueof("Orientation", 1))
        self.is_windowed = not main.is_small and self.orientation == 1
        super().__init__(path, height, width, stack)
        self.kind = "ome" if file.is_ome else "imagej" if file.is_imagej else "plain"
        self.timing = timing_of(file)
        self.place = Place.of(path, self._page)
        self.pixel_size = self.place.pixel_size(height, width) if self.place else pixel_size_of(file, main.series)

    def _samples(self, plane: int, window: Window) -> np.ndarray:
        return self._parts[plane].read(0, window) if len(self._parts) > 1 else self._parts[0].read(plane, window)

    @cached_property
    def _interpret(self) -> Interpreter:
        window = self.centre if self.is_windowed else (slice(None), slice(None))
        return Interpreter(self._page, self._samples(self.planes // 2, window), self._is_map)

    def _decode(self, plane: int, window: Window) -> Picture:
        samples, tags = self._samples(plane, window), self._page.tags
        masks = [mask.read(0, window)[..., 0] > 0 for mask in self._masks]
        if self._sidecar:
            masks.append(np.atleast_3d(self._sidecar.read(0, *window)).min(axis=2) > 0)
        if (nodata := tags.valueof("GDAL_NODATA")) is not None:
            masks.append(~is_nodata(samples, nodata))
        if self._bar_rows:
            rows = np.arange(self._page.imagelength)[window[0], None]
            masks.append(np.broadcast_to(rows < self._page.imagelength - self._bar_rows, samples.shape[:2]))
        picture = self._interpret(samples)
        if masks:
            has_data = np.logical_and.reduce(masks)
            picture = picture._replace(alpha=has_data if picture.alpha is None else picture.alpha * has_data)
        legend = tags.valueof(LEGEND_TAG) if self._page.software == "texpipe" else None
        return picture._replace(legend=legend or "")
