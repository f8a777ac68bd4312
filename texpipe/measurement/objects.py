"""A row of measurements per object, defined as in scikit-image's `regionprops`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from texpipe.core.errors import InputError
from texpipe.io.geo import Place
from texpipe.io.units import PixelSize
from texpipe.measurement.components import Sums, object_sums

_IN_PIXELS = PixelSize(1, 1, 1, "px")


def object_table(sums: Sums, is_volume: bool, size: PixelSize | None, place: Place | None = None) -> pd.DataFrame:
    """A volume is measured in pixels unless its spacing is known. Lengths in a GeoTIFF are those at the object."""
    size = size if size and (size.z or not is_volume) else _IN_PIXELS
    centres = sums.first / sums.pixels[:, None]
    spreads = (sums.second / sums.pixels[:, None, None] - centres[:, :, None] * centres[:, None]).round(6)
    scales = np.tile([size.z or 1.0, size.y, size.x], (len(centres), 1))
    if place and place.crs and place.crs.is_geographic and not is_volume:
        local = np.linalg.norm(place.steps(centres[:, 1], centres[:, 2]), axis=2)
        scales[:, :0:-1] = local
    spreads *= scales[:, :, None] * scales[:, None]
    table: dict[str, Any] = {
        "index": sums.classes,
        "object": np.arange(1, len(centres) + 1),
        "pixels": sums.pixels.astype(np.int64),
    }
    if is_volume:
        volumes, axes = sums.pixels * scales.prod(axis=1), np.sqrt(20 * np.linalg.eigvalsh(spreads).clip(0))
        table |= {"area": np.nan, "volume": volumes, "equivalent_diameter": np.cbrt(6 / np.pi * volumes)}
    else:
        areas, axes = (
            sums.pixels * scales[:, 1:].prod(axis=1),
            4 * np.sqrt(np.linalg.eigvalsh(spreads[:, 1:, 1:]).clip(0)),
        )
        table |= {"area": areas, "equivalent_diameter": np.sqrt(4 / np.pi * areas)}
    table["touches_edge"] = sums.contacts > 0
    table |= {
        f"centre_{axis}": centres[:, at] * (size.z or 1, size.y, size.x)[at]
        for at, axis in enumerate("zyx")
        if at or is_volume
    }
    if place:
        table["map_x"], table["map_y"] = place.transform @ (centres[:, 2] + 0.5, centres[:, 1] + 0.5)
    table |= {"major_axis": axes[:, -1], "minor_axis": axes[:, 0]}
    if not is_volume:
        down, across, both = spreads[:, 1, 1], spreads[:, 2, 2], spreads[:, 1, 2]
        table["orientation"] = np.where(
            down == across, np.where(both > 0, 1, -1) * np.pi / 4, np.arctan2(2 * both, down - across) / 2
        )
        # The estimate holds for square pixels alone.
        table["perimeter"] = np.where(
            np.isclose(scales[:, 1], scales[:, 2], 0.01), sums.perimeter * scales[:, 1:].mean(axis=1), np.nan
        )
    return pd.DataFrame(table | {"unit": size.unit})


def measure_objects(
    labels: Any, pixel_size: float | Sequence[float] | PixelSize | None = None, names: Sequence[str] | None = None
) -> pd.DataFrame:
    """The connected objects of each class in a map (H, W) or volume (Z, H, W), as in objects.csv.

    -1 and masked pixels are left out; of a boolean array, only what is true counts. `pixel_size` is a side, one
    per axis, or an image's `pixel_size`. `names` are the classes' by index.
    """
    values = np.asarray(np.ma.filled(labels, 0))
    if values.ndim not in (2, 3) or not values.size or values.dtype.kind not in "bui" or values.min() < -1:
        raise InputError("labels must be integers (H, W) or (Z, H, W): classes from 0, and -1 for none.")
    if not (pixel_size is None or isinstance(pixel_size, PixelSize)):
        sides = np.ravel(pixel_size).astype(float)
        if len(sides) not in (1, values.ndim) or not (np.isfinite(sides) & (sides > 0)).all():
            raise InputError(f"pixel_size must be one positive length, or {values.ndim} in the order of the axes.")
        pixel_size = PixelSize(*np.broadcast_to(sides, values.ndim)[::-1].tolist())._replace(unit="")
    planes, is_masked = (
        each.reshape(-1, *values.shape[-2:]) for each in (values, np.broadcast_to(np.ma.getmask(labels), values.shape))
    )
    sums = object_sums(
        lambda z, rows: np.where(is_masked[z, rows], -1, planes[z, rows].astype(np.int64)),
        len(planes),
        planes.shape[1:],
    )
    if values.dtype == bool:
        sums = Sums(*(field[sums.classes > 0] for field in sums))
    if names and len(names) <= sums.classes.max(initial=-1):
        raise InputError(f"The labels go up to {sums.classes.max()}, but there are only {len(names)} names.")
    table = object_table(sums, values.ndim == 3, pixel_size)
    table.insert(0, "name", [names[index] if names else str(index) for index in sums.classes.tolist()])
    return table
