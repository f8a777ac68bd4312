"""ImageJ's ROI files and sets."""

import re
from itertools import pairwise
from typing import Any

import numpy as np

from texpipe.core.errors import InputError
from texpipe.io.annotations.shapes import Geometry, Shape, ShapeMap, ellipse, largest_first, named, open_shape, polygon
from texpipe.io.maps import Frame
from texpipe.io.numbering import without_counters

_AUTOMATIC_NAME = re.compile(r"(\d{4,}(-\d+)+)?")
_COUNTER = re.compile(r"(?<=.)(-\d+)+$")  # As ImageJ adds to copies.
_SLICE_IN_NAME = re.compile(r"(\d{4,})-\d{4,}-\d{4,}")


def _thick_line(points: np.ndarray, width: float) -> Geometry:
    parts = [ellipse(point, width / 2, corners=16) for point in points[1:-1]]
    for start, end in pairwise(points):
        across = (end - start)[::-1] * (1, -1) * width / 2 / (np.linalg.norm(end - start) or 1)
        parts.append(polygon([start + across, end + across, end - across, start - across]))
    return {"type": "MultiPolygon", "coordinates": [part["coordinates"] for part in parts]}


def _outline(roi: Any) -> Geometry:
    kind = roi.roitype.name
    if roi.composite:
        return polygon(*roi.coordinates(multi=True))
    if kind == "OVAL":
        return ellipse(
            [(roi.left + roi.right) / 2, (roi.top + roi.bottom) / 2],
            [(roi.right - roi.left) / 2, (roi.bottom - roi.top) / 2],
        )
    if kind.endswith("LINE") and roi.stroke_width > 1:
        return _thick_line(roi.coordinates() + 0.5, roi.stroke_width)
    if kind in ("LINE", "FREELINE", "POLYLINE", "ANGLE", "POINT"):  # These count from a pixel's centre.
        return open_shape("MultiPoint" if kind == "POINT" else "LineString", roi.coordinates() + 0.5)
    return polygon(roi.coordinates())


def _position(roi: Any, frame: Frame) -> dict[str, int]:
    """Positions count from 1, and 0 is none."""
    at = {axis: number - 1 for axis, number in (("T", roi.t_position), ("Z", roi.z_position)) if number}
    position = roi.position or (int(match[1]) if (match := _SLICE_IN_NAME.fullmatch(roi.name)) else 0)
    if position and not at and frame.stack:
        axes, sizes = zip(*frame.stack, strict=True)
        if position > frame.planes:
            raise InputError(f"{roi.name} lies on slice {position}, but {frame.name} has {frame.planes}.")
        return dict(zip(axes, map(int, np.unravel_index(position - 1, sizes)), strict=True))
    return at


def _names(rois: list[Any]) -> list[str]:
    names = ["" if _AUTOMATIC_NAME.fullmatch(roi.name) else _COUNTER.sub("", roi.name) for roi in rois]
    remedy = "Name each region by its class, with any counter after a hyphen, as in pore-1."
    if any(names) and not all(names):
        raise InputError(f"its region {rois[names.index('')].name} has no class. {remedy}")
    stems = {re.sub(r"[ _]*\d+$", "", name).lower() for name in names}
    if len(set(names)) < len(names) or names != [roi.name for roi in rois] or len(names) == 1:
        return names
    if stems == {"roi"}:
        return [""] * len(names)
    try:
        if len(stems) == 1 and all(name[-1].isdigit() for name in names):
            raise InputError("the numbers in its names could count regions or be their classes.")
        return without_counters(names)
    except InputError as error:
        raise InputError(f"{error} {remedy}") from None


def roi_map(path: str, frame: Frame) -> ShapeMap:
    """A region's class is its name without a counter, or else its group, or else its colour."""
    import roifile

    rois = found if isinstance(found := roifile.roiread(path), list) else [found]
    colours = [roi.stroke_color[1:] if any(roi.stroke_color or b"") else b"" for roi in rois]
    names = _names(rois)
    for others in (
        [f"group {roi.group}" for roi in rois],
        [f"#{colour.hex()}" if colour else "roi" for colour in colours],
    ):
        if len(set(names)) == 1 and len(set(others)) > 1:
            names = others
    shapes = [
        Shape(named(name or "roi", colour), _outline(roi), _position(roi, frame))
        for roi, name, colour in zip(rois, names, colours, strict=True)
    ]
    return ShapeMap(path, frame, largest_first(shapes))
