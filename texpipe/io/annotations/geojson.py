"""GeoJSON from QuPath, in pixels, or from a GIS, in map coordinates."""

from collections.abc import Callable
from typing import Any

import numpy as np

from texpipe.core.errors import InputError
from texpipe.io.annotations.shapes import Geometry, Shape, ShapeMap, largest_first, named
from texpipe.io.label_maps import Mark
from texpipe.io.maps import Frame

_CLASS_KEYS = ("class", "classname", "class_name", "classification", "label", "category", "landcover", "type", "name")
_NO_CLASS_KEYS = ("id", "fid", "objecttype", "object_type", "islocked", "measurements", "color", "colour")


def features_of(content: Any) -> list[dict[str, Any]] | None:
    """None if this JSON is something else."""
    items = content.get("features", [content]) if isinstance(content, dict) else content
    if not isinstance(items, list) or not all(
        isinstance(item, dict) and ("geometry" in item or "coordinates" in item) for item in items
    ):
        return None
    return [item if "geometry" in item else {"geometry": item} for item in items]


def _qupath_name(classification: dict[str, Any]) -> str:
    own = ": ".join(classification.get("names") or [classification["name"]])
    return f"{_qupath_name(classification['parentClass'])}: {own}" if classification.get("parentClass") else own


def _qupath_mark(classification: dict[str, Any]) -> Mark:
    colour = classification.get("color", classification.get("colorRGB", ()))
    return named(_qupath_name(classification), (colour & 0xFFFFFF).to_bytes(3) if isinstance(colour, int) else colour)


def _marks(properties: list[dict[str, Any]]) -> list[Mark | None]:
    """Where some features have a class, the others are only notes."""
    if any(isinstance(each.get("classification"), dict) for each in properties):
        return [_qupath_mark(each["classification"]) if each.get("classification") else None for each in properties]
    keys = sorted({key for each in properties for key in each} - {*_NO_CLASS_KEYS})
    if not keys:
        return [named("annotation")] * len(properties)
    if (key := next((key for key in _CLASS_KEYS if key in keys), keys[0] if len(keys) == 1 else None)) is None:
        raise InputError(f"any of its properties ({', '.join(keys)}) could be the class. Name the right one class.")
    return [None if each.get(key) in (None, "") else named(each[key]) for each in properties]


def _moved(geometry: Geometry, move: Callable[[np.ndarray], np.ndarray]) -> Geometry:
    def walk(nested: Any) -> Any:
        if np.isscalar(nested[0]):
            return walk([nested])[0]
        return move(np.array(nested)[:, :2].T).T.tolist() if np.isscalar(nested[0][0]) else [*map(walk, nested)]

    return geometry | {"coordinates": walk(geometry["coordinates"])}


def _stated_crs(content: Any) -> Any:
    """Only an EPSG code is taken, since GDAL would fetch an address or open a path."""
    from rasterio.crs import CRS

    name = str(content.get("crs", {}).get("properties", {}).get("name", "")) if isinstance(content, dict) else ""
    code = "4326" if name.endswith("CRS84") else name.rpartition(":")[2]
    return CRS.from_epsg(int(code)) if code.isdigit() else None


def _in_pixels(shapes: list[Shape], frame: Frame, stated: Any) -> list[Shape]:
    """By the stated CRS, or else by whichever of the image's CRS, longitude and latitude, and pixels fits."""
    from rasterio.warp import transform

    assert frame.place
    crs, inverse = frame.place.crs, ~frame.place.transform
    boxes = np.array([shape.bounds() for shape in shapes])
    centres = (boxes[:, :2] + boxes[:, 2:]).T / 2
    are_degrees = (np.abs(centres.T) <= (180, 90)).all()

    def mover(source: Any) -> Callable[[np.ndarray], np.ndarray]:
        return lambda points: np.array(
            inverse @ tuple(points if source == crs else map(np.array, transform(source, crs, *points)))
        )

    for source in [stated] if stated and crs else [crs, *(["EPSG:4326"] if are_degrees and crs else [])]:
        found = mover(source)(centres).T
        if stated or ((found >= 0) & (found <= frame.shape[1::-1])).all(axis=1).any():
            return [shape._replace(outline=_moved(shape.outline, mover(source))) for shape in shapes]  # type: ignore[arg-type]
    if are_degrees and np.ptp(boxes.reshape(-1, 2), axis=0).max() < 2:
        raise InputError(f"all its shapes lie outside {frame.name}. Check that it belongs to that image.")
    return shapes


def geojson_map(path: str, content: Any, frame: Frame) -> ShapeMap:
    features = [feature for feature in features_of(content) or [] if feature["geometry"]]
    properties = [{key.lower(): value for key, value in (each.get("properties") or {}).items()} for each in features]
    shapes = [
        Shape(mark, geometry, {axis: plane.get(axis.lower(), 0) for axis in "TZ"})
        for feature, mark in zip(features, _marks(properties), strict=True)
        for geometry in feature["geometry"].get("geometries", [feature["geometry"]])
        for plane in [feature["geometry"].get("plane", {})]
        if mark and geometry["coordinates"]
    ]
    if frame.place and shapes:
        shapes = _in_pixels(shapes, frame, _stated_crs(content))
    return ShapeMap(path, frame, largest_first(shapes))
