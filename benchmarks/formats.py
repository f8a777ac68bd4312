"""Scientists' files in and measurements out: each format's time, streaming, and object sizes against the truth.

Usage: python benchmarks/formats.py [formats] [objects] [streaming=SIDE,SIDE[=BACKBONE]] [strokes=SIDE]
"""

import json
import resource
import sys
import tempfile
from collections.abc import Iterable
from functools import partial
from itertools import chain, cycle, islice, product
from pathlib import Path

import numpy as np
import pandas as pd
import rasterio
import tifffile
import zarr
from common import DATA, best_times, heading, row, run_python
from PIL import Image
from skimage.measure import label, regionprops_table

import texpipe
from texpipe.io.label_files import write_labels
from texpipe.io.label_store import LabelStore
from texpipe.io.source import WHOLE

STONE = DATA / "real/sandstone"


def _write_zarr(path: Path, pixels: np.ndarray) -> None:
    axes = [{"name": name, "type": "space"} for name in "yx"]
    group = zarr.create_group(path, attributes={"ome": {"multiscales": [{"axes": axes, "datasets": [{"path": "0"}]}]}})
    group.create_array("0", data=pixels, chunks=(512, 512))


def _write_geotiff(path: Path, pixels: np.ndarray) -> None:
    place = {"crs": "EPSG:32633", "transform": rasterio.Affine(10, 0, 5e5, 0, -10, 4e6)}
    with rasterio.open(
        path, "w", "GTiff", *pixels.shape, 1, dtype="uint8", tiled=True, compress="deflate", **place
    ) as file:
        file.write(pixels, 1)


WRITERS = {
    "a.png": lambda path, pixels: Image.fromarray(pixels).save(path, compress_level=1),
    "imagej.tif": lambda path, pixels: tifffile.imwrite(
        path, pixels.reshape(-1, 256, 512), imagej=True, metadata={"axes": "ZYX"}
    ),
    "a.ome.tif": lambda path, pixels: tifffile.imwrite(
        path, pixels.reshape(-1, 256, 512), compression="zlib", metadata={"axes": "ZYX"}
    ),
    "geo.tif": _write_geotiff,
    "a.ome.zarr": _write_zarr,
}


def _read_all(path: Path) -> None:
    source = texpipe.open_image(path)
    for plane in range(source.planes):
        source.read(plane)


def formats(folder: Path) -> None:
    image, labels = (texpipe.read_image(STONE / f"test/{kind}/1.png") for kind in ("images", "labels"))
    legend = texpipe.read_examples(STONE).legend
    heading("File", "Megapixels", "Read, ms", "Write labels, ms")
    for name, write in WRITERS.items():
        for count in (1, 17):
            write(path := folder / f"{count}{name}", np.tile(image, (count, count)))
            source = texpipe.open_image(path)
            store = LabelStore(folder / f"{path.name}.raw", source.planes, (source.height, source.width))
            for plane, part in enumerate(np.tile(labels, (count, count)).reshape(-1, *store.shape)):
                store.write(plane, WHOLE, part)
            save = partial(write_labels, folder, "labels", store, source, None, legend)
            row(name, count**2 * image.size / 1e6, *best_times(partial(_read_all, path), save, repeats=2))
    heading("GeoJSON polygons", "Megapixels", "Read as examples, ms")
    for count in (1, 17):
        (root := folder / f"shapes{count}").mkdir()
        _write_geotiff(root / "a.tif", np.tile(image, (count, count)))
        corners = np.random.default_rng(0).uniform(0, 512 * count - 40, (35 * count**2, 1, 2))
        rings = (corners + np.array([(0, 0), (40, 0), (40, 40), (0, 0)])).tolist()
        features = [
            {"geometry": {"type": "Polygon", "coordinates": [ring]}, "properties": {"class": index % 2}}
            for index, ring in enumerate(rings)
        ]
        (root / "a.geojson").write_text(json.dumps(features))
        row(len(rings), count**2 * image.size / 1e6, *best_times(partial(texpipe.read_examples, root, 0), repeats=1))


def objects(_: Path) -> None:
    root = DATA / "real/superalloy"
    names = texpipe.read_examples(root).names
    truths = [texpipe.read_image(path) for path in sorted(root.glob("test/labels/*"))]
    tables = {
        "truth": pd.concat(texpipe.measure_objects(np.ma.masked_equal(each, 255), names=names) for each in truths)
    }
    tables |= {effort: texpipe.segment(root, objects=True, effort=effort).objects for effort in ("fast", "standard")}
    heading("Superalloy", "Class", "Whole objects", "D10", "D50", "D90")
    for name in names[1:]:
        for source, table in tables.items():
            whole = table[(table["name"] == name) & ~table["touches_edge"]]["equivalent_diameter"]
            row(source, name, len(whole), *whole.quantile([0.1, 0.5, 0.9]))
    heading("Measuring objects", "texpipe, ms", "scikit-image, ms")
    columns = ["area", "centroid", "perimeter", "axis_major_length", "axis_minor_length", "orientation"]
    for labels in (truths[0], np.tile(truths[0], (8, 8))):
        ours, theirs = (
            partial(texpipe.measure_objects, labels),
            lambda labels=labels: regionprops_table(label(labels, -1), None, columns),
        )
        row(f"{labels.size / 1e6:.1f} megapixels", *best_times(ours, theirs, repeats=2))


def _write_tiled(path: Path, side: int, tiles: Iterable[np.ndarray], **options: str) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    needed = islice(tiles, (-(-side // 512)) ** 2)
    tifffile.imwrite(path, needed, shape=(side, side), dtype="uint8", tile=(512, 512), bigtiff=True, **options)
    return path


def _command(*arguments: object) -> tuple[float, float]:
    """Its processor seconds and peak MB."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    _, peak = run_python(["-m", "texpipe", *arguments])
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before, peak


def streaming(folder: Path, sides: str = "10000,20000", backbone: str = "auto") -> None:
    """A tiled TIFF of one sandstone slice over and over. Without seams, all its inner copies get the same labels."""
    model = texpipe.segment(STONE, out=folder / "trained", effort="fast", backbone=backbone).model_path
    tile = texpipe.read_image(STONE / "test/images/1.png")
    heading("Side", "Processor seconds", "Peak MB", "Seconds a megapixel", "Most that two copies differ, %")
    for side in map(int, sides.split(",")):
        path, out = _write_tiled(folder / f"{side}.tif", side, cycle([tile])), folder / f"out{side}"
        seconds, peak = _command("predict", model, path, "-o", out)
        (found,) = out.glob("labels/*")
        labels = tifffile.imread(found) if found.suffix == ".tif" else np.array(Image.open(found))
        first, *others = (labels[y : y + 512, x : x + 512] for y, x in product(range(512, side - 1024, 512), repeat=2))
        differences = max((first != each).mean() for each in others)
        row(side, seconds, peak, f"{seconds / side**2 * 1e6:.2f}", f"{100 * differences:.3f}")


def strokes(folder: Path, side: str = "40000") -> None:
    """Sandstone's scribbles, far apart on one huge image of its training slices."""
    images, scribbles = (
        [np.array(Image.open(path)) for path in sorted((STONE / "train" / part).iterdir())]
        for part in ("images", "scribbles")
    )
    gap = (int(side) // 512) ** 2 // len(images) ** 2 * len(images)
    maps = (each for own in scribbles for each in [own, *[np.full_like(own, 255)] * gap])
    _write_tiled(folder / "huge/images/a.tif", int(side), cycle(images))
    _write_tiled(
        folder / "huge/labels/a.tif", int(side), chain(maps, cycle([np.full_like(images[0], 255)])), compression="zlib"
    )
    test = [STONE / "test/images", "--truth", STONE / "test/labels", "--unlabelled", 255]
    seconds, peak = _command("segment", folder / "huge", *test, "--effort", "fast", "-o", folder / "out")
    heading("Side", "Processor seconds", "Peak MB", "Mean IoU on the test slices")
    row(side, seconds, peak, 100 * pd.read_csv(folder / "out/class_scores.csv").iou.mean())


if __name__ == "__main__":
    for case in sys.argv[1:] or ["formats", "objects", "streaming", "strokes"]:
        name, *arguments = case.split("=")
        with tempfile.TemporaryDirectory() as scratch:
            {"formats": formats, "objects": objects, "streaming": streaming, "strokes": strokes}[name](
                Path(scratch), *arguments
            )
