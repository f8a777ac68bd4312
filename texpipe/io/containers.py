"""Arrays as image sources: OME-Zarr, plain Zarr, HDF5 and NumPy files."""

import io
import json
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from texpipe.core.errors import InputError
from texpipe.core.tiling import Window
from texpipe.io.guards import WaryFile
from texpipe.io.picture import Picture, check_size
from texpipe.io.source import ImageSource, stack_of, window_of
from texpipe.io.units import PixelSize, metres_in

LEGEND_ATTRIBUTE = "texpipe_classes"


class ArraySource(ImageSource):
    """Without `axes`, a last axis of up to four is taken for channels, and the first ones for time and depth."""

    is_windowed = True

    def __init__(self, path: Path, array: Any, axes: str = "", legend: str = "") -> None:
        shape = tuple(array.shape)
        guessed = "TZYXC" if len(shape) == 5 or (len(shape) > 2 and shape[-1] <= 4) else "TZYX"
        self._array, self.own_axes, self._legend = array, axes.upper() or guessed[-len(shape) :], legend
        height, width = (shape[self.own_axes.find(axis)] for axis in "YX")
        super().__init__(path, height, width, stack_of(self.own_axes, shape))

    def _decode(self, plane: int, window: Window) -> Picture:
        samples = window_of(self._array, self.own_axes, self.stack, plane, window)
        return Picture(samples if samples.shape[2] > 1 else samples[..., 0], legend=self._legend)


def _zarr_pixel_size(scales: dict[str, Any]) -> PixelSize | None:
    steps = [*scales["datasets"][0].get("coordinateTransformations", []), *scales.get("coordinateTransformations", [])]
    factors = np.prod([np.ones(len(scales["axes"])), *(step["scale"] for step in steps if "scale" in step)], axis=0)
    metres = {
        axis["name"].lower(): factor * (metres_in(axis.get("unit")) or 0)
        for axis, factor in zip(scales["axes"], factors, strict=True)
    }
    return PixelSize.from_metres(*map(metres.get, "xyz"))


class ZarrSource(ArraySource):
    """The finest level of OME-Zarr 0.4 or 0.5, or a plain array. `scales` is its "multiscales" entry."""

    def __init__(self, path: Path) -> None:
        import zarr

        node: Any = zarr.open(zarr.storage.LocalStore(path, read_only=True), mode="r")
        attributes, self.scales = node.attrs.asdict(), None
        if isinstance(node, zarr.Group):
            if "multiscales" not in (ome := attributes.get("ome", attributes)):
                raise InputError("it is a plate or a collection, not one image. Name the folder of an image inside it.")
            self.scales = ome["multiscales"][0]
            node = node[str(self.scales["datasets"][0]["path"])]
        if "pickle" in json.dumps(node.metadata.to_dict(), default=repr).lower():
            raise InputError("its chunks are pickled, which could run code. Save it with another codec.")
        check_size(int(np.prod(node.chunks)), 1)
        kinds = {"channel": "c", "time": "t"}
        axes = (
            "".join(kinds.get(axis.get("type"), axis["name"][0]) for axis in self.scales["axes"]) if self.scales else ""
        )
        super().__init__(path, node, axes, attributes.get(LEGEND_ATTRIBUTE, ""))
        self.kind, self.pixel_size = f"zarr{node.metadata.zarr_format}", self.scales and _zarr_pixel_size(self.scales)


def tagged_axes(text: str | bytes) -> str:
    """From the axistags of ilastik and VIGRA."""
    return "".join(axis["key"] for axis in json.loads(text)["axes"]).upper()


def open_hdf5(path: Path) -> h5py.File:
    """Through a file object, HDF5 follows no link into another file."""
    return h5py.File(WaryFile(io.FileIO(path)), "r")


def plain_dataset(item: Any) -> Any:
    if item.external or item.is_virtual:
        raise InputError("it refers to data in other files. Save it with its data inside.")
    return item


def hdf5_source(path: Path, name: str, axes: str) -> ArraySource:
    file = open_hdf5(path)
    names = [name] if name else []
    if not name:
        file.visititems(lambda key, item: names.append(key) if getattr(item, "ndim", 0) >= 2 else None)
    if len(names) != 1:
        raise InputError(f"it holds {len(names)} arrays. Save the image as a file of its own.")
    array = plain_dataset(file[names[0]])
    return ArraySource(path, array, axes or (tagged_axes(array.attrs["axistags"]) if "axistags" in array.attrs else ""))
