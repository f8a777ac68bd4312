"""Labels as GeoJSON: in pixels for QuPath, or on the map for a GIS."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from texpipe.core.tiling import tiles
from texpipe.io.classes import LEFT_OUT, Legend, colours_of
from texpipe.io.label_store import LabelStore
from texpipe.io.source import ImageSource
from texpipe.io.store import atomic

_SIDE = 8192  # Outlines of larger images are cut along tiles.


def _features(store: LabelStore, source: ImageSource, legend: Legend) -> Iterator[dict[str, Any]]:
    from rasterio.features import shapes
    from rasterio.transform import Affine

    properties = [
        {"objectType": "annotation", "class": each.name, "classification": {"name": each.name, "color": colour}}
        for each, colour in zip(legend, colours_of(legend).tolist(), strict=True)
    ]
    placed = source.place.transform if source.place else Affine.identity()
    for plane, position in enumerate(np.ndindex(*source.stack.values())):
        at = {"c": -1, "z": 0, "t": 0} | dict(zip(map(str.lower, source.stack), position, strict=True))
        for (rows, columns), _, _ in tiles(store.shape, _SIDE):
            # With a rim, since GDAL takes a transform that changes nothing for a missing one.
            labels = np.pad(store.stored(plane, (rows, columns)), (1, 0), constant_values=LEFT_OUT)
            transform = placed @ Affine.translation(columns.start - 1, rows.start - 1)
            for geometry, index in shapes(labels, labels != LEFT_OUT, transform=transform):
                geometry |= {"plane": at} if source.stack else {}
                yield {"type": "Feature", "geometry": geometry, "properties": properties[int(index)]}


def write_outlines(path: Path, store: LabelStore, source: ImageSource, legend: Legend) -> None:
    header: dict[str, Any] = {"type": "FeatureCollection"}
    if source.place and source.place.crs:
        code = source.place.crs.to_epsg()
        name = (
            "urn:ogc:def:crs:OGC:1.3:CRS84"
            if code == 4326
            else f"urn:ogc:def:crs:EPSG::{code}"
            if code
            else source.place.crs.to_wkt()
        )
        header["crs"] = {"type": "name", "properties": {"name": name}}
    with atomic(path) as temporary, temporary.open("w", encoding="utf-8") as file:
        file.write(f'{json.dumps(header)[:-1]}, "features": [')
        for number, feature in enumerate(_features(store, source, legend)):
            file.write(f"{',' if number else ''}\n{json.dumps(feature, separators=(',', ':'))}")
        file.write("\n]}\n")
