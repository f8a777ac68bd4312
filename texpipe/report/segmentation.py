"""The report of `segment`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from texpipe.report.colours import class_colours
from texpipe.report.sections import Card, Section, as_grid

SHOWN = 24
_LISTED = 500


def sections(
    results: Sequence[Mapping[str, Any]], names: Sequence[str], pixel_size: float | None, unit: str
) -> list[Section]:
    totals = np.sum([result["pixels"] for result in results], axis=0)
    areas = [
        {"class": name, "index": index, "pixels": int(pixels), "share (%)": 100 * pixels / totals.sum()}
        | ({f"area ({unit}²)": f"{pixels * pixel_size**2:.6g}"} if pixel_size else {})
        for index, (name, pixels) in enumerate(zip(names, totals, strict=True))
    ]
    cards = [Card(picture=result["preview"], caption=result["path"]) for result in results if "preview" in result][
        :SHOWN
    ]
    legend = [
        (name, "#" + colour.tobytes().hex()) for name, colour in zip(names, class_colours(len(names)), strict=True)
    ]
    parts = [
        Section(title="Areas", caption="Over all images; areas.csv has them per image.", grid=as_grid(areas, 2)),
        Section(
            title="Overlays",
            caption=f"{len(cards)} of {len(results)}; all are in overlays/.",
            legend=legend,
            cards=cards,
        ),
    ]
    if "scores" in results[0]:
        columns = {"pixel accuracy (CO)": "CO", "weighted IoU (CA)": "CA", "NVOI": "NVOI", "BCE": "BCE"}
        rows = [
            {"image": result["path"]} | {title: result["scores"][name] for title, name in columns.items()}
            for result in results
        ]
        mean = {"image": "mean"} | {title: np.mean([row[title] for row in rows]) for title in columns}
        caption = "In percent; scores.csv has all the measures. Pixels that were also training examples flatter them."
        parts.insert(
            0,
            Section(title="Scores against the truth", caption=caption, grid=as_grid([mean, *rows[:_LISTED]], 2)),
        )
    return parts
