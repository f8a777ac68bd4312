"""An ilastik pixel classification project. Its strokes are read, and never its pickled classifier."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from texpipe.core.errors import InputError
from texpipe.io.annotations.shapes import Patch, Shape, ShapeMap, named
from texpipe.io.containers import open_hdf5, plain_dataset, tagged_axes
from texpipe.io.maps import Frame

_INSIDE_HDF5 = re.compile(r"(.+\.(?:h5|hdf5|ilp))(/.+)")


def _lanes(file: Any) -> list[Any]:
    if "PixelClassification" not in file:
        raise InputError("it is not a pixel classification project.")
    return [lane["Raw Data"] for _, lane in sorted(file["Input Data"].get("infos", {}).items())]


def _blocks(file: Any, lane: int) -> list[Any]:
    return list(file["PixelClassification"].get(f"LabelSets/labels{lane:03}", {}).values())


def _axes(raw: Any) -> str:
    return tagged_axes(raw["axistags"][()]) if "axistags" in raw else raw["axisorder"][()].decode().upper()


def labelled_images(project: Path) -> Iterator[tuple[int, str, str]]:
    """For each image with strokes: its number, its path as stated (empty if it is inside), and `open_image`'s part."""
    with open_hdf5(project) as file:
        for lane, raw in enumerate(_lanes(file)):
            if not _blocks(file, lane):
                continue
            if raw["location"][()] == b"ProjectInternal":
                yield lane, "", f"Input Data/local_data/{raw['datasetId'][()].decode()}|{_axes(raw)}"
            else:
                inside = _INSIDE_HDF5.fullmatch(path := raw["filePath"][()].decode().replace("\\", "/"))
                yield lane, inside[1] if inside else path, f"{inside[2] if inside else ''}|{_axes(raw)}"


def ilastik_map(path: str, lane: int, frame: Frame) -> ShapeMap:
    with open_hdf5(Path(path)) as file:
        group, raw = file["PixelClassification"], _lanes(file)[lane]
        classes = zip(group["LabelNames"].asstr()[()], group["LabelColors"][()].tolist(), strict=False)
        marks = [named(name, colour, number) for number, (name, colour) in enumerate(classes, 1)]
        sizes = dict(zip(_axes(raw), raw["shape"][()].tolist(), strict=False)) if "shape" in raw else {}
        shapes = []
        for block in _blocks(file, lane):
            axes = tagged_axes(block.attrs["axistags"]) if "axistags" in block.attrs else _axes(raw)
            axes = "TXYZC" if block.ndim == 5 and len(axes) < 4 else (axes + "C")[: block.ndim]
            starts = dict(zip(axes, map(int, re.findall(r"(\d+):", str(block.attrs["blockSlice"]))), strict=True))
            padded = plain_dataset(block)[()].reshape(block.shape + (1,) * (5 - block.ndim))
            order = axes + "".join(axis for axis in "TZYXC" if axis not in axes)
            values = padded.transpose([*map(order.index, "TZYXC")])[..., 0]
            for time, depth in np.argwhere(values.any(axis=(2, 3))).tolist():
                at, strokes = {"T": starts.get("T", 0) + time, "Z": starts.get("Z", 0) + depth}, values[time, depth]
                shapes += [
                    Shape(
                        marks[number - 1], Patch(starts["Y"], starts["X"], strokes.shape, (strokes == number).copy), at
                    )
                    for number in np.unique(strokes[strokes > 0]).tolist()
                ]
    return ShapeMap(path, frame, shapes, "unlabelled", (sizes.get("Y"), sizes.get("X")))
