"""ImageJ's ROI files and sets."""

import re
from typing import Any

import numpy as np

from texpipe.core.errors import InputError
from texpipe.io.annotations.shapes import Geometry, Shape, ShapeMap, ellipse, largest_first, named, open_shape, polygon
from texpipe.io.maps import Frame

_AUTOMATIC_NAME = re.compile(r"(\d{4,}(-\d+)+)?")
_COUNTER = re.compile(r"(?<=\D)[ _-]*\d+$")


def _outline(roi: Any) -> Geometry:
    kind = roi.roitype.name
    if roi.composite:
        return polygon(*roi.coordinates(multi=True))
    if kind == "OVAL":
        return ellipse(
            [(roi.left + roi.right) / 2, (roi.top + roi.bottom) / 2],
            [(roi.right - roi.left) / 2, (roi.bottom - roi.top) / 2],
        )
    if kind in ("LINE", "FREELINE", "POLYLINE", "ANGLE", "POINT"):  # These count from a pixel's centre.
        return open_shape("MultiPoint" if kind == "POINT" else "LineString", roi.coordinates() + 0.5)
    return polygon(roi.coordinates())


def _position(roi: Any, frame: Frame) -> dict[str, int]:
    """Positions count from 1, and 0 is none."""
    at = {axis: position - 1 for axis, position in (("T", roi.t_position), ("Z", roi.z_position)) if position}
    if roi.position and not at and frame.stack:
        axes, sizes = zip(*frame.stack, strict=True)
        if roi.position > frame.planes:
            raise InputError(f"{roi.name} lies on slice {roi.position}, but {frame.name} has {frame.planes}.")
        return dict(zip(axes, map(int, np.unravel_index(roi.position - 1, sizes)), strict=True))
    return at


def roi_map(path: str, frame: Frame) -> ShapeMap:
    """A region's class is its name without a counter, or else its group, or else its colour."""
    import roifile

    rois = found if isinstance(found := roifile.roiread(path), list) else [found]
    colours = [roi.stroke_color[1:] if any(roi.stroke_color or b"") else b"" for roi in rois]
    given = ["" if _AUTOMATIC_NAME.fullmatch(roi.name) else roi.name for roi in rois]
    names = [_COUNTER.sub("", name) for name in given]
    for others in (
        [f"group {roi.group}" for roi in rois],
        [f"#{colour.hex()}" if colour else "roi" for colour in colours],
    ):
        if len(set(names)) == 1 and len(set(others)) > 1:
            names = others
    if len(set(names)) == 1 and names[0].lower() in ("class", "label", "phase"):
        names = given
    shapes = [
        Shape(named(name or "roi", colour), _outline(roi), _position(roi, frame))
        for roi, name, colour in zip(rois, names, colours, strict=True)
    ]
    return ShapeMap(path, frame, largest_first(shapes))
