"""The report on segmented images."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from texpipe.core.arrays import Array
from texpipe.io.classes import Legend
from texpipe.measurement.classes import class_scores
from texpipe.report.previews import preview_uri
from texpipe.report.sections import Card, Section, as_grid
from texpipe.report.validation import SCORE_WORDS, score_grid

_SHOWN = 24
_LISTED = 500


class Measured(NamedTuple):
    """One labelled image. The last two fields are from its truth map."""

    path: str
    stem: str
    pixels: Array  # Per class.
    unfamiliar: bool | None
    confusion: Array | None = None
    scores: dict[str, float] = {}  # noqa: RUF012


def _against_truth(scored: Sequence[Measured], legend: Legend) -> list[Section]:
    confusions = [np.asarray(result.confusion) for result in scored]
    rows: list[dict[str, Any]] = [
        {
            "image": result.path,
            "mean IoU (%)": 100 * class_scores(each).mean_iou,
            "pixels right (%)": result.scores["CO"],
        }
        for result, each in zip(scored, confusions, strict=True)
    ]
    caption = f"Over all pixels of {len(scored)} images. {SCORE_WORDS} Pixels that were also examples flatter these."
    return [
        Section(title="Against the truth", caption=caption, grid=score_grid(np.sum(confusions, axis=0), legend)),
        Section(
            title="Image by image",
            caption="The worst come first. class_scores.csv and scores.csv have all the measures.",
            grid=as_grid(sorted(rows, key=lambda row: row["mean IoU (%)"])[:_LISTED], 1),
        ),
    ]


def segmentation_sections(
    results: Sequence[Measured],
    legend: Legend,
    pixel_size: float | None,
    unit: str,
    overlay_of: Callable[[int], np.ndarray],
) -> list[Section]:
    totals = np.sum([result.pixels for result in results], axis=0)
    areas = [
        {"class": each.name, "index": index, "pixels": int(pixels), "share (%)": 100 * pixels / totals.sum()}
        | ({f"area ({unit}²)": f"{pixels * pixel_size**2:.6g}"} if pixel_size else {})
        for index, (each, pixels) in enumerate(zip(legend, totals, strict=True))
    ]
    caption = "Over all images; areas.csv has them per image."
    if strangers := sum(bool(result.unfamiliar) for result in results):
        caption += (
            f" {strangers} of them are unlike all the examples, so their labels mean little. They are shown first."
        )
    cards = [
        Card(
            picture=preview_uri(overlay_of(index), 380),
            caption=f"Unfamiliar: {results[index].path}" if results[index].unfamiliar else results[index].path,
        )
        for index in sorted(range(len(results)), key=lambda index: not results[index].unfamiliar)[:_SHOWN]
    ]
    scored = [result for result in results if result.scores]
    return [
        *(_against_truth(scored, legend) if scored else []),
        Section(title="Areas", caption=caption, grid=as_grid(areas, 2)),
        Section(
            title="Overlays",
            caption=f"{len(cards)} of {len(results)}; all are in overlays/.",
            legend=[each[:2] for each in legend],
            cards=cards,
        ),
    ]
