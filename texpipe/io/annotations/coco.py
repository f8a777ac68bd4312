"""COCO's JSON, which holds the annotations of many images."""

import warnings
from collections import defaultdict
from functools import partial
from typing import Any

import numpy as np

from texpipe.core.errors import InputError
from texpipe.io.annotations.shapes import Geometry, Patch, Shape, ShapeMap, largest_first, named, polygon
from texpipe.io.maps import Frame


def _decode(runs: dict[str, Any], window: tuple[slice, slice]) -> np.ndarray:
    from pycocotools import mask

    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # Of its own use of NumPy.
        return mask.decode(runs)[window]


def _outline(annotation: dict[str, Any], frame: Frame) -> Geometry | Patch:
    from pycocotools import mask

    if not (outline := annotation.get("segmentation")):
        raise InputError("it has boxes without outlines, which do not say what each pixel is. Export segmentations.")
    if isinstance(outline, list):
        return {"type": "MultiPolygon", "coordinates": [polygon(ring)["coordinates"] for ring in outline]}
    if tuple(outline["size"]) != frame.shape[:2]:
        raise InputError(f"a mask in it is not of the size of {frame.name}.")
    runs = mask.frPyObjects(outline, *outline["size"]) if isinstance(outline["counts"], list) else outline
    if (covered := mask.area(runs)) > np.prod(outline["size"]):
        raise ValueError(f"a mask covers {covered} pixels")
    left, top, width, height = map(int, mask.toBbox(runs))
    return Patch(top, left, (height, width), partial(_decode, runs, np.s_[top : top + height, left : left + width]))


def coco_map(path: str, content: dict[str, Any], image: int, frame: Frame) -> ShapeMap:
    """`image` is its place in the file's list."""
    if "by_image" not in content:  # The content is kept for the file's other images.
        by_image = defaultdict(list)
        for annotation in content["annotations"]:
            by_image[annotation["image_id"]].append(annotation)
        content["by_image"] = by_image
    entry, marks = content["images"][image], {each["id"]: named(each["name"]) for each in content["categories"]}
    shapes = [Shape(marks[each["category_id"]], _outline(each, frame)) for each in content["by_image"][entry["id"]]]
    return ShapeMap(path, frame, largest_first(shapes), "background", (entry.get("height"), entry.get("width")))
