"""The report on segmented images."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from texpipe.core.arrays import Array
from texpipe.io.classes import Legend
from texpipe.io.units import PixelSize
from texpipe.measurement.classes import class_scores, mean_interval
from texpipe.report.previews import preview_uri
from texpipe.report.sections import Card, Section, as_grid
from texpipe.report.validation import SCORE_WORDS, score_grid

_SHOWN = 24
_LISTED = 500


class Measured(NamedTuple):
    """One labelled image."""

    path: str
    stem: str
    labels: str  # Their file in the output folder.
    stack: dict[str, int]
    pixels: Array  # (planes, classes)
    areas: Array | None  # The same, in the square of the size's unit.
    size: PixelSize | None
    unfamiliar: bool | None
    confusion: Array | None  # Against its truth.


def _against_truth(confusions: Sequence[tuple[str, np.ndarray]], legend: Legend) -> list[Section]:
    rows = [
        {
            "image": path,
            "mean IoU (%)": 100 * class_scores(each).mean_iou,
            "pixels right (%)": 100 * each.trace() / each.sum(),
        }
        for path, each in sorted(confusions, key=lambda pair: class_scores(pair[1]).mean_iou)[:_LISTED]
    ]
    pooled = np.sum([each for _, each in confusions], axis=0)
    caption = f"Over all pixels of the scored images. {SCORE_WORDS} Pixels that were also examples flatter these."
    return [
        Section(title="Against the truth", caption=caption, grid=score_grid(pooled, legend)),
        Section(
            title="Image by image",
            caption="The worst come first. class_scores.csv and scores.csv have all the measures.",
            grid=as_grid(rows, 1),
        ),
    ]


def _areas(results: Sequence[Measured], legend: Legend) -> Section:
    results = [result for result in results if result.pixels.any()] or results[:1]
    pixels = np.array([result.pixels.sum(axis=0) for result in results])
    columns: dict[str, Any] = {"class": [each.name for each in legend], "pixels": pixels.sum(axis=0)}
    columns["share of pixels (%)"] = 100 * pixels.sum(axis=0) / max(pixels.sum(), 1)
    caption = "Over all images; areas.csv has them per image."
    if len(results) > 1:
        shares = pixels / pixels.sum(axis=1, keepdims=True)
        columns["mean of the images (%)"] = 100 * shares.mean(axis=0)
        columns["95 % interval"] = [f"{low:.2f} to {high:.2f}" for low, high in 100 * mean_interval(shares).T]
        caption += " The interval shows how images vary, if they are independent. It leaves out the model's own errors."
    sized = [
        (result, result.size, result.areas.sum(axis=0))
        for result in results
        if result.size and result.areas is not None
    ]
    if (
        len(sized) == len(results)
        and len({size.unit for _, size, _ in sized}) == 1
        and not any("T" in each.stack for each in results)
    ):
        is_volume = all(size.z and "Z" in result.stack for result, size, _ in sized)
        totals = np.sum([areas * (size.z if is_volume else 1) for _, size, areas in sized], axis=0)
        title = f"volume ({sized[0][1].unit}³)" if is_volume else f"area ({sized[0][1].unit}²)"
        columns[title] = [f"{total:.6g}" for total in totals]
    if strangers := sum(bool(result.unfamiliar) for result in results):
        caption += f" {strangers} images are unlike all the examples, so their labels mean little."
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return Section(title="Areas", caption=caption, grid=as_grid(rows, 2))


def segmentation_sections(
    results: Sequence[Measured], legend: Legend, sizes: Sequence[Section], overlay_of: Callable[[int], np.ndarray]
) -> list[Section]:
    cards = [
        Card(
            picture=preview_uri(overlay_of(index), 380),
            caption=f"Unfamiliar: {results[index].path}" if results[index].unfamiliar else results[index].path,
        )
        for index in sorted(range(len(results)), key=lambda index: not results[index].unfamiliar)[:_SHOWN]
    ]
    confusions = [(result.path, result.confusion) for result in results if result.confusion is not None]
    return [
        *(_against_truth(confusions, legend) if confusions else []),
        _areas(results, legend),
        *sizes,
        Section(
            title="Overlays",
            caption=f"{len(cards)} of {len(results)}; all are in overlays/.",
            legend=[each[:2] for each in legend],
            cards=cards,
        ),
    ]
