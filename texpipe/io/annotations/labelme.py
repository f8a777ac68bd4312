"""LabelMe's JSON."""

import base64
from pathlib import Path
from typing import Any

import numpy as np

from texpipe.core.errors import InputError
from texpipe.io.annotations.shapes import Geometry, Patch, Shape, ShapeMap, ellipse, named, open_shape, polygon
from texpipe.io.maps import Frame
from texpipe.io.pillow import PillowSource


def _outline(shape: dict[str, Any]) -> Geometry | Patch:
    kind, points = shape.get("shape_type") or "polygon", np.array(shape["points"], float)
    if kind == "mask":
        mask = np.asarray(PillowSource(Path("its mask"), base64.b64decode(shape["mask"]), False).read())
        return Patch(int(points[0, 1]), int(points[0, 0]), mask.shape, lambda: mask)
    if kind == "rectangle" and len(points) == 2:
        return polygon([points[0], (points[1, 0], points[0, 1]), points[1], (points[0, 0], points[1, 1])])
    if kind == "circle":
        return ellipse(points[0], np.linalg.norm(points[1] - points[0]))
    if kind in ("polygon", "rectangle", "oriented_rectangle"):
        return polygon(points)
    if kind in ("line", "linestrip", "point", "points"):
        return open_shape("LineString" if "line" in kind else "MultiPoint", points)
    raise InputError(f"its shape type {kind!r} is not supported. Draw that shape as a polygon.")


def labelme_map(path: str, content: dict[str, Any], frame: Frame) -> ShapeMap:
    shapes = [Shape(named(shape["label"]), _outline(shape)) for shape in content["shapes"]]
    return ShapeMap(path, frame, shapes, size=(content.get("imageHeight"), content.get("imageWidth")))
