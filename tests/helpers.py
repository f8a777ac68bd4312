import csv
import io
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image
from skimage import data

from texpipe.cli import main

ROOT = Path(__file__).parents[1]
REFERENCE = Path(__file__).parent / "reference"
TEXTURES = {"brick": data.brick(), "grass": data.grass(), "gravel": data.gravel()}


class Outcome(NamedTuple):
    code: int
    output: str
    errors: str


def texpipe_command(*arguments):
    with redirect_stdout(io.StringIO()) as output, redirect_stderr(io.StringIO()) as errors:
        try:
            main([str(argument) for argument in arguments])
        except SystemExit as exit:
            code = exit.code or 0
    return Outcome(code, output.getvalue(), errors.getvalue())


def succeed(*arguments):
    outcome = texpipe_command(*arguments)
    assert outcome.code == 0, outcome.errors
    return outcome.output


def refused(*arguments):
    outcome = texpipe_command(*arguments)
    assert outcome.code == 2, outcome
    assert "Traceback" not in outcome.errors
    return outcome.errors


def save(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, **options)
    return path


def paletted(path, indices, colours):
    path.parent.mkdir(parents=True, exist_ok=True)
    image = Image.fromarray(indices.astype(np.uint8))
    image.putpalette(np.array(colours, np.uint8).tobytes())
    image.save(path)
    return path


def crops(texture, side, count, start=0):
    """Squares that do not overlap, row by row."""
    corners = (divmod(index, 512 // side) for index in range(start, start + count))
    return [texture[row * side : (row + 1) * side, column * side : (column + 1) * side] for row, column in corners]


def labelled_crops(side, count, start=0):
    images = [crop for texture in TEXTURES.values() for crop in crops(texture, side, count, start)]
    return images, np.repeat(list(TEXTURES), count)


def class_folders(root, side=48, count=6):
    for name, texture in TEXTURES.items():
        for index, crop in enumerate(crops(texture, side, count)):
            save(root / name / f"{index}.png", crop)
    return root


def read_rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def modification_times(folder):
    return {str(path.relative_to(folder)): path.stat().st_mtime_ns for path in folder.rglob("*") if path.is_file()}


def write_geotiff(path, pixels, crs, transform, **options):
    import rasterio

    size = {"height": len(pixels), "width": pixels.shape[1], "count": 1, "dtype": pixels.dtype}
    with rasterio.open(
        path, "w", "GTiff", crs=crs, transform=rasterio.Affine(*transform[:6]), **size, **options
    ) as file:
        file.write(pixels, 1)
    return path


def write_ome_zarr(path, pixels, axes, scale, version):
    import zarr

    kinds = {"t": {"type": "time"}, "c": {"type": "channel"}}
    scales = {
        "axes": [{"name": axis} | kinds.get(axis, {"type": "space", "unit": "micrometer"}) for axis in axes],
        "datasets": [{"path": "0", "coordinateTransformations": [{"type": "scale", "scale": scale}]}],
    }
    attributes = (
        {"multiscales": [scales | {"version": version}]}
        if version == "0.4"
        else {"ome": {"version": version, "multiscales": [scales]}}
    )
    group = zarr.create_group(path, zarr_format=2 if version == "0.4" else 3, attributes=attributes)
    group.create_array("0", data=np.ascontiguousarray(pixels))
