"""Applying a segmenter to one image of any size, and writing its maps and measurements."""

from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.ndimage import binary_dilation

from texpipe.core.progress import progress_bar
from texpipe.core.tiling import Tile, band_rows, tiles
from texpipe.io.classes import Legend
from texpipe.io.images import write_png
from texpipe.io.label_files import write_labels
from texpipe.io.label_store import BAND_PIXELS, LabelStore
from texpipe.io.manifest import Sample
from texpipe.io.maps import LARGE
from texpipe.io.outlines import write_outlines
from texpipe.io.regions import Scan, Treatment, nearest
from texpipe.io.source import WHOLE
from texpipe.io.store import create_h5, read_json, save_h5, write_json
from texpipe.io.truth import read_truth
from texpipe.io.units import PixelSize
from texpipe.jobs.models import legend_of, load
from texpipe.jobs.steps import PRODUCTS, finish, is_done
from texpipe.measurement.classes import class_areas
from texpipe.report.previews import LARGEST_OVERLAY, overlay
from texpipe.report.segmentation import Measured

OBJECTS = "objects.h5"
# With its context, a block is five of the segmenter's own tiles a side.
BLOCK, CONTEXT = 2816, 192
_CHUNK = 128


class Labelling(NamedTuple):
    """All that decides an image's results, beside the model."""

    treatment: Treatment
    overrides: dict[str, Any]  # Settings of the clean-up, which need no training.
    unlabelled: str | None
    unit: str
    probabilities: bool
    objects: bool
    outlines: bool
    device: str


def _blocks(scan: Scan) -> list[tuple[int, Tile]]:
    zoom = max(scan.zoom)
    is_whole = np.prod(scan.shape) * max(zoom, 1) ** 2 <= LARGE
    side = max(scan.shape) if is_whole else round(BLOCK / max(zoom, 1))
    return [
        (plane, tile) for plane in range(scan.frame.planes) for tile in tiles(scan.shape, side, round(CONTEXT / zoom))
    ]


def _label_block(
    segmenter: Any, scan: Scan, plane: int, tile: Tile, probabilities: Any
) -> tuple[np.ndarray, bool | None]:
    """The labels of the tile's place, and whether it is unfamiliar."""
    region = scan.read(plane, tile.window)
    shape, (image, mask) = region.image.shape[:2], region.zoomed(scan.zoom)
    if region.mask is not None and not region.mask[tile.inner].any():
        return np.full(shape, -1)[tile.inner], None
    if mask is not None and scan.zoom != (1, 1):  # The kept area's rim must still be labelled.
        mask = binary_dilation(mask, iterations=2) | ~mask.any()
    elif mask is None and (any(segmenter.margin_) or segmenter.mask_ is not None):  # They have been overridden.
        mask = np.ones(image.shape[:2], bool)
    is_direct = probabilities is None or probabilities.shape[:-1] == image.shape[:2] == shape
    shares = probabilities if is_direct else np.zeros((*image.shape[:2], probabilities.shape[-1]), np.float32)
    labels, unfamiliar = segmenter.label(image, mask, shares, is_part=True)
    labels = nearest(labels, shape)
    if region.mask is not None:
        labels[~region.mask] = -1
    if not is_direct:
        position = np.unravel_index(plane, probabilities.shape[:-3]) if scan.frame.stack else ()
        probabilities[*position, *tile.place] = (nearest(shares, shape) * (labels >= 0)[..., None])[tile.inner]
    return labels[tile.inner], unfamiliar


def _fill(store: LabelStore, segmenter: Any, scan: Scan, probabilities: Any) -> bool | None:
    """Label block after block, going on where a killed run was. Returns whether most of the image is unfamiliar."""
    blocks, journal = _blocks(scan), store.path.with_suffix(".json")
    # Probabilities go straight into their file, which a killed run loses.
    done, strange, judged = read_json(journal) if journal.exists() and probabilities is None else (0, 0, 0)
    with progress_bar() as bar:
        task = bar.add_task("parts", total=len(blocks), completed=done, visible=len(blocks) > 1)
        for number, (plane, tile) in enumerate(blocks[done:], done + 1):
            labels, unfamiliar = _label_block(segmenter, scan, plane, tile, probabilities)
            store.write(plane, tile.place, labels)
            pixels = 0 if unfamiliar is None else int(np.count_nonzero(labels >= 0))
            strange, judged = strange + (pixels if unfamiliar else 0), judged + pixels
            write_json(journal, [number, strange, judged])
            bar.advance(task)
    return 2 * strange > judged if judged else None


def _overlay(store: LabelStore, scan: Scan, plane: int, legend: Legend) -> np.ndarray:
    step = -(-max(scan.shape) // LARGEST_OVERLAY)
    rows: dict[int, list[tuple[np.ndarray, ...]]] = {}
    for place, _, _ in tiles(scan.shape, step * (BLOCK // step)):
        image, mask = scan.read(plane, place)
        image = image[::step, ::step].copy()
        if mask is not None and image.dtype != np.uint8 and (kept := mask[::step, ::step]).any():
            image[~kept] = image[kept].min(axis=0)  # A nodata value would use up the range of greys.
        rows.setdefault(place[0].start, []).append((image, store.read(plane, place)[::step, ::step].copy()))
    image, labels = (
        np.vstack([np.hstack([part[field] for part in row]) for row in rows.values()]) for field in range(2)
    )
    return overlay(image, labels, legend)


def _areas(store: LabelStore, scan: Scan, size: PixelSize | None, classes: int) -> tuple[np.ndarray, np.ndarray | None]:
    """Pixels and areas (planes, classes). On the globe, a pixel's area depends on its row."""
    place = None if scan.treatment.given_size or not size else scan.source.place
    pixels, areas = np.zeros((store.planes, classes), np.int64), np.zeros((store.planes, classes))
    for plane, rows in ((plane, rows) for plane in range(store.planes) for rows in band_rows(store.shape, BAND_PIXELS)):
        labels = store.read(plane, (rows, WHOLE[1]))
        pixels[plane] += class_areas(labels, classes)
        if place:
            weights = np.abs(np.linalg.det(place.steps(np.arange(rows.start, rows.stop), store.shape[1] / 2)))
            areas[plane] += class_areas(labels, classes, weights)
    return pixels, areas if place else size and pixels * size.x * size.y


def _write_objects(path: Path, store: LabelStore, scan: Scan, size: PixelSize | None) -> None:
    """Objects are joined across slices, but not across times."""
    import pandas as pd

    from texpipe.measurement.components import object_sums
    from texpipe.measurement.objects import object_table

    depth, tables = scan.source.stack.get("Z", 1), []

    def read(time: int, z: int, rows: slice) -> np.ndarray:
        return store.read(time * depth + z, (rows, WHOLE[1]))

    for time in range(store.planes // depth):
        sums = object_sums(partial(read, time), depth, store.shape)
        table = object_table(sums, depth > 1, size, None if scan.treatment.given_size else scan.source.place)
        tables.append(table.assign(time=time) if "T" in scan.source.stack else table)
    joined = pd.concat(tables).assign(object=lambda table: np.arange(1, len(table) + 1))
    unit = joined.pop("unit")
    save_h5(path, "objects", dict(joined.items()), {"columns": list(joined), "unit": next(iter(unit), "")})


def _label_one(segmenter: Any, sample: Sample, stem: str, how: Labelling, folder: Path) -> Measured:
    legend, out = legend_of(segmenter), folder / PRODUCTS
    scan = Scan(sample, how.treatment, segmenter.mask_)
    source, store = scan.source, LabelStore(folder / "labels.raw", scan.frame.planes, scan.shape)
    with ExitStack() as stack:
        probabilities = None
        if how.probabilities:
            settings = {"classes": [each.name for each in legend]}
            file = stack.enter_context(create_h5(out / "probabilities" / f"{stem}.h5", "probabilities", settings))
            chunks = (*[1] * len(source.stack), *np.minimum(scan.shape, _CHUNK), len(legend))
            probabilities = file.create_dataset(
                "probabilities", (*source.stack.values(), *scan.shape, len(legend)), np.float32, chunks=chunks
            )
        unfamiliar = _fill(store, segmenter, scan, probabilities)
    size = scan.pixel_size if source.place or not scan.pixel_size else scan.pixel_size.to(how.unit)
    pixels, areas = _areas(store, scan, size, len(legend))
    if not pixels.any() and not source.place:
        raise scan.empty()
    name = write_labels(out, stem, store, source, size, legend)
    shown = np.flatnonzero(pixels.any(axis=1) | ~pixels.any())
    write_png(out / "overlays" / f"{stem}.png", _overlay(store, scan, int(shown[len(shown) // 2]), legend))
    if how.objects:
        _write_objects(folder / OBJECTS, store, scan, size)
    if how.outlines:
        write_outlines(out / "outlines" / f"{stem}.geojson", store, source, legend)
    truth = read_truth(sample, scan.frame, legend, how.unlabelled) if sample.label_map else None
    confusion = truth.confusion(store.read, len(legend)) if truth else None
    return Measured(sample.name, stem, name, source.stack, pixels, areas, size, unfamiliar, confusion)


def label(_: Path, model: Path, images: list[tuple[Sample, str, Path]], how: Labelling) -> None:
    """Each image has a folder of its own, so that a killed run goes on where it was."""
    segmenter = load(model, how.device).set_params(**how.overrides)
    with progress_bar() as bar:
        for sample, stem, folder in bar.track(images, description="images"):
            if not is_done(folder):
                finish(folder, _label_one(segmenter, sample, stem, how, folder))
                for name in ("labels.json", "labels.raw"):
                    (folder / name).unlink()
