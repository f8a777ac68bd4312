"""Gathering labelled images into tables and a report."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from texpipe.io.classes import Legend, write_classes
from texpipe.io.images import read_image
from texpipe.io.spreadsheets import write_csv
from texpipe.io.store import load_h5
from texpipe.jobs.labelling import OBJECTS, Labelling
from texpipe.jobs.models import legend_of, load
from texpipe.jobs.runner import Summary
from texpipe.jobs.steps import PRODUCTS, record_of
from texpipe.measurement.classes import ClassScores, class_scores
from texpipe.report.page import write_page
from texpipe.report.sections import Section
from texpipe.report.segmentation import Measured, segmentation_sections
from texpipe.report.validation import validation_line

_AXIS_NAMES = {"T": "time", "Z": "slice"}
_AREA_COLUMNS = "path labels index name pixels fraction area unit unfamiliar time slice volume volume_unit".split()  # noqa: SIM905


def score_rows(confusion: np.ndarray, legend: Legend) -> Iterator[list[Any]]:
    """A class's name and its `ClassScores`, with an empty cell where one is undefined."""
    for each, scores in zip(legend, np.transpose(class_scores(confusion)).tolist(), strict=True):
        yield [each.name, *("" if np.isnan(score) else round(score, 6) for score in scores)]


def _area_rows(result: Measured, legend: Legend) -> Iterator[dict[str, Any]]:
    """A stack has rows for each plane, then for "all" its slices at each time, or for "all" its times."""
    axes, size = [_AXIS_NAMES[axis] for axis in result.stack], result.size
    numbers = np.arange(len(result.pixels)).reshape(tuple(result.stack.values()))
    groups: list[tuple[tuple[Any, ...], Any]] = [(at, [numbers[at]]) for at in np.ndindex(numbers.shape)]
    groups += [((*at, "all"), numbers[at]) for at in np.ndindex(numbers.shape[:-1]) if axes]
    for at, planes in groups:
        pixels = result.pixels[planes].sum(axis=0)
        for index, each in enumerate(legend):
            fraction = round(pixels[index] / pixels.sum(), 6) if pixels.any() else ""
            row = {
                "path": result.path,
                "labels": result.labels,
                "index": index,
                "name": each.name,
                "pixels": pixels[index],
                "fraction": fraction,
            }
            if size and result.areas is not None:
                row |= {"area": float(f"{(area := result.areas[planes, index].sum()):.12g}"), "unit": f"{size.unit}^2"}
                if size.z and "Z" in result.stack:
                    row |= {"volume": float(f"{area * size.z:.12g}"), "volume_unit": f"{size.unit}^3"}
            yield row | {"unfamiliar": result.unfamiliar} | dict(zip(axes, at, strict=True))


def _write_areas(path: Path, results: Sequence[Measured], legend: Legend) -> None:
    present = {name for result in results for name in next(_area_rows(result, legend))}
    header = [name for name in _AREA_COLUMNS if name in present]
    write_csv(
        path, header, ([row.get(name) for name in header] for result in results for row in _area_rows(result, legend))
    )


def _write_scores(folder: Path, confusions: Sequence[tuple[str, np.ndarray]], legend: Legend) -> str:
    from texpipe.measurement.scores import scores_from_counts

    scores = [(path, scores_from_counts(confusion.T)) for path, confusion in confusions]
    write_csv(
        folder / "scores.csv",
        ["path", *scores[0][1]],
        ([path, *np.round(list(each.values()), 4).tolist()] for path, each in scores),
    )
    rows = ([path, *row] for path, confusion in confusions for row in score_rows(confusion, legend))
    write_csv(folder / "class_scores.csv", ["path", "name", *ClassScores._fields], rows)
    pooled = np.sum([confusion for _, confusion in confusions], axis=0)
    return (
        f"Against the truth: mean IoU {class_scores(pooled).mean_iou:.1%}, and "
        f"{pooled.trace() / pooled.sum():.1%} of the pixels right."
    )


def _write_objects(path: Path, images: Sequence[Path], results: Sequence[Measured], legend: Legend) -> list[Section]:
    import pandas as pd

    from texpipe.report.sizes import size_sections

    tables, names = [], np.array([each.name for each in legend], object)
    for image, result in zip(images, results, strict=True):
        arrays, settings = load_h5(image / OBJECTS, "objects")
        columns = {name: arrays[name] for name in settings["columns"]}
        tables.append(
            pd.DataFrame({"path": result.path, "name": names[arrays["index"]], **columns, "unit": settings["unit"]})
        )
    table = pd.concat(tables, ignore_index=True)
    cells = (
        ["" if cell != cell else float(f"{cell:.10g}") if isinstance(cell, float) else cell for cell in row]
        for row in table.itertuples(index=False)
    )
    write_csv(path, list(table), cells)
    return size_sections(table, legend)


def summarise(folder: Path, model: Path, trained: Path | None, images: list[Path], how: Labelling) -> Summary:
    """`trained` is the step that made the model, if this job did."""
    folder, segmenter = folder / PRODUCTS, load(model, "cpu")
    legend, results = legend_of(segmenter), [record_of(image, Measured) for image in images]
    lines, leading = [], []
    if trained:
        segmenter.set_params(**how.overrides).save(folder / "model.h5")
        validation, leading = segmenter.validation_, record_of(trained, list[Section])
        rows = [row[:-1] for row in score_rows(validation.confusion, legend)] if validation else []
        write_csv(folder / "validation.csv", ["name", *ClassScores._fields[:-1]], rows)
        lines.append(validation_line(validation, legend))
    write_classes(folder / "classes.csv", legend)
    _write_areas(folder / "areas.csv", results, legend)
    if confusions := [(result.path, result.confusion) for result in results if result.confusion is not None]:
        lines.append(_write_scores(folder, confusions, legend))
    sizes = _write_objects(folder / "objects.csv", images, results, legend) if how.objects else []
    if any("Z" in result.stack and not (result.size and result.size.z) for result in results):
        lines.append("For volumes, a stack needs its pixel size and spacing. Pass --pixel-size or --slice-spacing.")
    if count := sum(bool(result.unfamiliar) for result in results):
        lines.append(f"{count} of {len(results)} images are unlike all the examples; see 'unfamiliar' in areas.csv.")

    def overlay_of(index: int) -> np.ndarray:
        return read_image(images[index] / PRODUCTS / "overlays" / f"{results[index].stem}.png")

    sections = leading + segmentation_sections(results, legend, sizes, overlay_of)
    write_page(folder / "report.html", "Texture segmentation", sections, segmenter.notice_)
    return Summary(lines, segmenter.notice_)
