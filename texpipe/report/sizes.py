"""Each class's distribution of object sizes."""

import numpy as np
import pandas as pd

from texpipe.io.classes import Legend
from texpipe.report.plots import Plot, as_label, panels
from texpipe.report.sections import Section, as_grid

_DRAWN_CLASSES = 12
_CAPTION = (
    "Equivalent diameters of the objects that touch neither the edge nor a left-out area. D50 is the diameter that "
    "half of them stay under, by number; by size, that under which half of their area or volume lies. "
    "objects.csv has every object."
)


def _distribution(objects: pd.DataFrame, unit: str, legend: Legend) -> Section:
    rows, drawn = [], []
    for index, members in objects.groupby("index"):
        whole = members[~members["touches_edge"]]
        row = {"class": legend[index].name, "objects": len(members), "whole": len(whole)}
        if len(whole):
            diameters = whole["equivalent_diameter"].to_numpy()
            sizes = whole["area"].fillna(whole.get("volume", 0)).to_numpy()
            row |= {f"D{share} ({unit})": f"{np.percentile(diameters, share):.4g}" for share in (10, 50, 90)}
            row[f"D50 by size ({unit})"] = f"{np.percentile(diameters, 50, weights=sizes, method='inverted_cdf'):.4g}"
            drawn.append((legend[index], diameters))
        rows.append(row)
    if not (drawn := drawn[:_DRAWN_CLASSES]):
        return Section(title="Object sizes", caption=_CAPTION, grid=as_grid(rows, 0))
    figure, grid = panels(-(-len(drawn) // 3), min(len(drawn), 3), 3.8, 2.6)
    for axes in grid.flat[len(drawn) :]:
        axes.set_axis_off()
    for axes, (each, diameters) in zip(grid.flat, drawn, strict=False):
        axes.hist(
            diameters,
            np.geomspace(diameters.min() / 1.1, diameters.max() * 1.1, 25),
            color=each.colour,
            edgecolor="0.3",
        )
        axes.axvline(np.median(diameters), color="k", linestyle=":")
        axes.set(xscale="log", title=as_label(each.name), xlabel=as_label(f"diameter ({unit})"), ylabel="objects")
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter("{x:g}" if diameters.max() < 5 * diameters.min() else "")
    return Plot("Object sizes", _CAPTION, figure, as_grid(rows, 0)).as_section()


def size_sections(objects: pd.DataFrame, legend: Legend) -> list[Section]:
    """One for each unit, since calibrated and uncalibrated images can't be pooled, nor volumes and planes."""
    kinds = objects.groupby(["unit", objects["area"].isna()])
    return [_distribution(members, str(unit), legend) for (unit, _), members in kinds]
