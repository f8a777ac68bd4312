"""Gathering labelled images into tables and a report."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from texpipe.io.classes import Legend, write_classes
from texpipe.io.images import read_image
from texpipe.io.spreadsheets import write_csv
from texpipe.jobs.models import legend_of, load
from texpipe.jobs.runner import Summary
from texpipe.jobs.steps import PRODUCTS, record_of
from texpipe.measurement.classes import ClassScores, class_scores
from texpipe.report.page import write_page
from texpipe.report.sections import Section
from texpipe.report.segmentation import Measured, segmentation_sections
from texpipe.report.validation import validation_line


def score_rows(confusion: np.ndarray, legend: Legend) -> Iterator[list[Any]]:
    """A class's name and its `ClassScores`, with an empty cell where one is undefined."""
    for each, scores in zip(legend, np.transpose(class_scores(confusion)).tolist(), strict=True):
        yield [each.name, *("" if np.isnan(score) else round(score, 6) for score in scores)]


def _write_areas(path: Path, results: Sequence[Measured], legend: Legend, pixel_size: float | None, unit: str) -> None:
    header = ["path", "labels", "index", "name", "pixels", "fraction", *(["area", "unit"] if pixel_size else [])]
    rows = (
        [
            result.path,
            f"labels/{result.stem}.png",
            index,
            legend[index].name,
            pixels,
            round(pixels / result.pixels.sum(), 6),
        ]
        + ([float(f"{pixels * pixel_size**2:.12g}"), f"{unit}^2"] if pixel_size else [])
        + [result.unfamiliar]
        for result in results
        for index, pixels in enumerate(result.pixels.tolist())
    )
    write_csv(path, [*header, "unfamiliar"], rows)


def _write_scores(folder: Path, scored: Sequence[Measured], legend: Legend) -> str:
    rows = ([result.path, *np.round(list(result.scores.values()), 4).tolist()] for result in scored)
    write_csv(folder / "scores.csv", ["path", *scored[0].scores], rows)
    confusions = [np.asarray(result.confusion) for result in scored]
    rows = (
        [result.path, *row] for result, each in zip(scored, confusions, strict=True) for row in score_rows(each, legend)
    )
    write_csv(folder / "class_scores.csv", ["path", "name", *ClassScores._fields], rows)
    pooled = np.sum(confusions, axis=0)
    return (
        f"Against the truth: mean IoU {class_scores(pooled).mean_iou:.1%}, and "
        f"{pooled.trace() / pooled.sum():.1%} of the pixels right."
    )


def summarise(
    folder: Path,
    model: Path,
    trained: Path | None,
    images: list[Path],
    overrides: dict[str, Any],
    pixel_size: float | None,
    unit: str,
) -> Summary:
    """`trained` is the step that made the model, if this job did."""
    folder, segmenter = folder / PRODUCTS, load(model, "cpu")
    legend, results = legend_of(segmenter), [record_of(image, Measured) for image in images]
    lines, leading = [], []
    if trained:
        segmenter.set_params(**overrides).save(folder / "model.h5")
        validation, leading = segmenter.validation_, record_of(trained, list[Section])
        rows = [row[:-1] for row in score_rows(validation.confusion, legend)] if validation else []
        write_csv(folder / "validation.csv", ["name", *ClassScores._fields[:-1]], rows)
        lines.append(validation_line(validation, legend))
    write_classes(folder / "classes.csv", legend)
    _write_areas(folder / "areas.csv", results, legend, pixel_size, unit)
    if scored := [result for result in results if result.scores]:
        lines.append(_write_scores(folder, scored, legend))
    if count := sum(bool(result.unfamiliar) for result in results):
        lines.append(f"{count} of {len(results)} images are unlike all the examples; see 'unfamiliar' in areas.csv.")

    def overlay_of(index: int) -> np.ndarray:
        return read_image(images[index] / PRODUCTS / "overlays" / f"{results[index].stem}.png")

    sections = leading + segmentation_sections(results, legend, pixel_size, unit, overlay_of)
    write_page(folder / "report.html", "Texture segmentation", sections, segmenter.notice_)
    return Summary(lines, segmenter.notice_)
