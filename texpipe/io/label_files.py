"""Writing labels in the form of their image: PNG, TIFF with its axes, scale and place, or OME-Zarr."""

import shutil
from pathlib import Path
from typing import Any

import numpy as np

from texpipe.core.tiling import tiles
from texpipe.io.classes import LEFT_OUT, Legend, colours_of, legend_text, write_label_png
from texpipe.io.containers import LEGEND_ATTRIBUTE, ZarrSource
from texpipe.io.label_store import LabelStore
from texpipe.io.picture import MAX_PIXELS
from texpipe.io.source import ImageSource
from texpipe.io.store import atomic
from texpipe.io.units import PixelSize, metres_in

_TILE, _CHUNK = 512, 2048
_GDAL_NODATA = 42113
_CLASSIC_TIFF_BYTES = 1 << 31


def _tiff_scale(source: ImageSource, size: PixelSize | None) -> dict[str, Any]:
    """tifffile's options for ImageJ's or OME's way of stating axes and calibration."""
    metadata: dict[str, Any] = {"axes": "".join(source.stack) + "YX"}
    if source.kind == "ome":
        sides = zip("XYZ", size[:3], strict=True) if size else ()
        return {"metadata": metadata | source.timing | {f"PhysicalSize{axis}": side for axis, side in sides if side}}
    metadata |= source.timing
    if not size:
        return {"metadata": metadata}
    metadata |= {"unit": "um"} | ({"spacing": size.z} if size.z else {})
    return {"metadata": metadata, "resolution": (1 / size.x, 1 / size.y)}


def _write_tiff(path: Path, store: LabelStore, source: ImageSource, size: PixelSize | None, legend: Legend) -> None:
    import tifffile

    from texpipe.io.tiff import LEGEND_TAG

    colours = np.zeros((3, 256), np.uint16)
    colours[:, : len(legend)] = 257 * colours_of(legend).T.astype(np.uint16)
    tags: list[Any] = [(LEGEND_TAG, "s", 0, legend_text(legend), True)]
    is_ome, is_imagej = source.kind == "ome", source.kind != "ome" and bool(source.stack) and not source.place
    options: dict[str, Any] = {"photometric": "minisblack"} if is_ome else {"colormap": colours}
    if source.place:
        tags += [*source.place.tags, (_GDAL_NODATA, "s", 0, str(LEFT_OUT), True)]
    options |= _tiff_scale(source, size) if is_ome or is_imagej else {"metadata": None}
    planes = range(store.planes)
    if is_imagej:  # ImageJ reads no tiles.
        data = (store.stored(plane) for plane in planes)
    else:
        data = (store.stored(plane, tile.place) for plane in planes for tile in tiles(store.shape, _TILE))
        options["tile"] = (_TILE, _TILE)
    is_big = not is_imagej and store.planes * np.prod(store.shape) > _CLASSIC_TIFF_BYTES
    with (
        atomic(path) as temporary,
        tifffile.TiffWriter(temporary, bigtiff=is_big, ome=is_ome, imagej=is_imagej) as file,
    ):
        shape = (*source.stack.values(), *store.shape)
        file.write(
            data,
            shape=shape,
            dtype="uint8",
            compression="zlib",
            extratags=tags,
            software="texpipe",
            maxworkers=1,
            **options,
        )


def _write_zarr(path: Path, store: LabelStore, source: ZarrSource, legend: Legend) -> None:
    """One level, with the image's axes and transformations but for its channels."""
    import zarr

    assert source.scales
    kept = [index for index, axis in enumerate(source.own_axes) if axis != "C"]
    axes = [source.own_axes[index] for index in kept]

    def without_channels(holder: dict[str, Any]) -> dict[str, Any]:
        steps = holder.get("coordinateTransformations", [])
        cut = [
            step | {step["type"]: [step[step["type"]][index] for index in kept]}
            for step in steps
            if step["type"] in step
        ]
        return {"coordinateTransformations": cut} if cut else {}

    scales = {
        "axes": [source.scales["axes"][index] for index in kept],
        "datasets": [{"path": "0"} | without_channels(source.scales["datasets"][0])],
    }
    scales |= without_channels(source.scales)
    labels: dict[str, Any] = {
        "colors": [
            {"label-value": index, "rgba": [*colour, 255]} for index, colour in enumerate(colours_of(legend).tolist())
        ],
        "properties": [{"label-value": index, "name": each.name} for index, each in enumerate(legend)],
    }
    is_new = source.kind == "zarr3"
    attributes: dict[str, Any] = (
        {"ome": {"version": "0.5", "multiscales": [scales], "image-label": labels}}
        if is_new
        else {"multiscales": [scales | {"version": "0.4"}], "image-label": labels | {"version": "0.4"}}
    )
    shutil.rmtree(path, ignore_errors=True)
    group = zarr.create_group(
        zarr.storage.LocalStore(path),
        zarr_format=3 if is_new else 2,
        attributes=attributes | {LEGEND_ATTRIBUTE: legend_text(legend)},
    )
    sizes = source.stack | dict(zip("YX", store.shape, strict=True))
    layout: dict[str, Any] = (
        {"dimension_names": [axis["name"] for axis in scales["axes"]]}
        if is_new
        else {"chunk_key_encoding": {"name": "v2", "separator": "/"}}
    )
    chunks = tuple(min(_CHUNK, sizes[axis]) if axis in "YX" else 1 for axis in axes)
    array = group.create_array(
        "0",
        shape=tuple(sizes.get(axis, 1) for axis in axes),
        dtype="uint8",
        chunks=chunks,
        fill_value=0,
        config={"write_empty_chunks": True},  # Or those of an earlier result would show through.
        **layout,
    )
    for plane, position in enumerate(np.ndindex(*source.stack.values())):
        for place, _, _ in tiles(store.shape, _CHUNK):
            at = dict(zip([*source.stack, "Y", "X"], [*position, *place], strict=True))
            block = store.stored(plane, place)
            array[tuple(at.get(axis, 0) for axis in axes)] = block if axes.index("Y") < axes.index("X") else block.T


def write_labels(
    folder: Path, stem: str, store: LabelStore, source: ImageSource, size: PixelSize | None, legend: Legend
) -> str:
    """Returns the file's name within `folder`."""
    if isinstance(source, ZarrSource) and source.scales:
        _write_zarr(folder / (name := f"labels/{stem}.ome.zarr"), store, source, legend)
    elif source.stack or source.place or np.prod(store.shape) > MAX_PIXELS:
        size = size.to("um") if size and metres_in(size.unit) else None
        _write_tiff(folder / (name := f"labels/{stem}.tif"), store, source, size, legend)
    else:
        write_label_png(folder / (name := f"labels/{stem}.png"), store.stored(0), legend)
    return name
