"""Named shapes as a label map."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from texpipe.core.errors import InputError
from texpipe.core.tiling import Window
from texpipe.io.label_maps import OUTSIDE, LabelMap, Mark
from texpipe.io.maps import Frame, MapFile, Outside

Geometry = dict[str, Any]  # As in GeoJSON.


class Patch(NamedTuple):
    """A shape that is given pixel by pixel."""

    top: int
    left: int
    shape: tuple[int, ...]
    decode: Callable[[], np.ndarray]


class Shape(NamedTuple):
    """In pixels, with (0, 0) the top left pixel's corner. Where `at` lacks T or Z, it lies in all such planes."""

    mark: Mark
    outline: Geometry | Patch
    at: dict[str, int] = {}  # noqa: RUF012

    def bounds(self) -> tuple[float, float, float, float]:
        """Left, top, right and bottom."""
        if isinstance(patch := self.outline, Patch):
            return patch.left, patch.top, patch.left + patch.shape[1], patch.top + patch.shape[0]
        from rasterio.features import bounds

        return bounds(self.outline)


def named(name: object, colour: Sequence[int] = (), number: int | None = None) -> Mark:
    return Mark(number, f"#{bytes(list(colour)[:3]).hex()}" if len(colour) else "", name=str(name).strip())


def polygon(*rings: Any) -> Geometry:
    """Pixels inside an odd number of the rings belong to it."""
    points = [np.reshape(ring, (-1, 2)).astype(float).tolist() for ring in rings]
    return {"type": "Polygon", "coordinates": [ring + ring[:1] * max(1, 4 - len(ring)) for ring in points]}


def ellipse(centre: Any, radii: Any, corners: int = 256) -> Geometry:
    angles = np.linspace(0, 2 * np.pi, corners, endpoint=False)
    return polygon(np.add(centre, np.multiply(radii, np.column_stack([np.cos(angles), np.sin(angles)]))))


def open_shape(kind: str, points: Any) -> Geometry:
    """A LineString or a MultiPoint."""
    return {"type": kind, "coordinates": np.reshape(points, (-1, 2)).astype(float).tolist()}


def largest_first(shapes: Sequence[Shape]) -> list[Shape]:
    """So that what is drawn within another shape lies on top of it."""
    return sorted(shapes, key=lambda shape: -np.prod(np.diff(np.reshape(shape.bounds(), (2, 2)), axis=0)))


class ShapeMap(MapFile):
    """Later shapes lie on top. A pixel belongs to a shape if its centre does."""

    def __init__(
        self, path: str, frame: Frame, shapes: Sequence[Shape], outside: Outside = "open", size: Sequence[Any] = ()
    ) -> None:
        """`size` is the image's height and width, if the file states them."""
        super().__init__(path, frame)
        if all(size) and size and tuple(size) != frame.shape[:2]:
            raise InputError(
                f"it is for an image of {size[1]} x {size[0]}, but {frame.name} is {frame.shape[1]} x {frame.shape[0]}."
            )
        self.shapes, self.outside = shapes, outside
        self.marks = list(dict.fromkeys([OUTSIDE, *(shape.mark for shape in shapes)]))
        self.boxes = np.reshape([shape.bounds() for shape in shapes], (-1, 4))
        if shapes and not len(self._touching(slice(0, frame.shape[0]), slice(0, frame.shape[1]))):
            raise InputError(f"all its shapes lie outside {frame.name}. Check that it belongs to that image.")

    def _touching(self, rows: slice, columns: slice) -> np.ndarray:
        left, top, right, bottom = self.boxes.T
        return np.flatnonzero(
            (right >= columns.start) & (left < columns.stop) & (bottom >= rows.start) & (top < rows.stop)
        )

    def _read(self, plane: int, window: Window) -> LabelMap:
        from rasterio.features import rasterize
        from rasterio.transform import Affine

        rows, columns = window
        axes, sizes = zip(*self.frame.stack, strict=True) if self.frame.stack else ((), ())
        at = dict(zip(axes, np.unravel_index(plane, sizes) if sizes else (), strict=True))
        places = np.zeros((rows.stop - rows.start, columns.stop - columns.start), np.int16)
        for index in self._touching(rows, columns).tolist():
            mark, outline, own = self.shapes[index]
            if any(own.get(axis, position) != position for axis, position in at.items()):
                continue
            # Each is drawn on just its own box, so that the time does not grow with shapes times pixels.
            left, top = np.maximum(np.floor(self.boxes[index, :2]), (columns.start, rows.start)).astype(int)
            right, bottom = np.minimum(np.floor(self.boxes[index, 2:]) + 1, (columns.stop, rows.stop)).astype(int)
            if isinstance(outline, Patch):
                inside = outline.decode()[
                    top - outline.top : bottom - outline.top, left - outline.left : right - outline.left
                ]
            else:
                shift = Affine.translation(left - 1, top - 1)  # GDAL takes no shift for a missing transform.
                inside = rasterize([outline], (bottom - top + 1, right - left + 1), transform=shift, dtype="uint8")[
                    1:, 1:
                ]
            box = places[top - rows.start :, left - columns.start :][: len(inside), : inside.shape[1]]
            box[inside > 0] = self.marks.index(mark)
        return LabelMap(self.marks, places)
