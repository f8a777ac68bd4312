"""The Mixer paper's tables. Each function takes the result records and why other data sets are missing."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from texpipe.papers.datasets.registry import SOURCES, TILE_SETS
from texpipe.papers.tables import NOT_RUN, Table, not_run_notes, published
from texpipe.report.sections import as_grid

PAPER_SETS = ("outex13", "curet", "usptex", "mbt")
TITLES = {name: SOURCES[tile_set.source].title for name, tile_set in TILE_SETS.items()}
_UNKNOWN_SETTINGS = (
    "The paper does not give these settings: LPQ's window (3 here), CLBP's points and radius (8 and 1), whether "
    "CNTD's differences are signed (they are), and Opponent-Gabor's filters (6 octaves from 1/3 cycle per pixel, "
    "4 orientations). MCND and SSR are not defined well enough to compute."
)


def _cells(records: pd.DataFrame) -> dict[str, Any]:
    """Accuracy on the paper's sets, their average if all were run, and then any other set."""
    accuracy = dict(zip(records.dataset, records.accuracy, strict=True))
    cells = {name: accuracy.pop(name, NOT_RUN) for name in PAPER_SETS}
    return cells | {"average": NOT_RUN if NOT_RUN in cells.values() else np.mean(list(cells.values()))} | accuracy


def table1(records: pd.DataFrame, missing: Mapping[str, str]) -> Table:
    paper = published("mixer_table1").set_index(["omega1", "omega2"])
    rows, shown, differences = [], [], []
    for pair, group in records.groupby(records.widths.map(tuple)) if len(records) else ():
        row = {"omega1": pair[0], "omega2": pair[1]} | _cells(group)
        beside = {}
        for name, value in row.items():
            beside[TITLES.get(name, name)] = value
            if name in paper.columns:
                beside[f"{TITLES.get(name, name)} published"] = reference = paper[name].get(pair)
                if reference is not None and value != NOT_RUN:
                    difference = round(round(value, 1) - reference, 1) + 0.0
                    beside[f"{TITLES.get(name, name)} difference"] = f"{difference:+.1f}"
                    differences += [difference] if name in PAPER_SETS else []
        rows.append(row)
        shown.append(beside)
    caption = "Leave-one-out accuracy (%) of LDA on two fused widths. The average needs all four of the paper's sets."
    if differences:
        caption += (
            f" {differences.count(0)} of {len(differences)} computed cells equal the published ones;"
            f" the largest difference is {np.abs(differences).max():.1f}."
        )
    grid = as_grid(rows, 1, () if rows else ("omega1", "omega2", *PAPER_SETS, "average"))
    return Table("Mixer, Table 1: pairs of widths", caption, grid, as_grid(shown, 1), not_run_notes(missing, TITLES))


def table2(records: pd.DataFrame, missing: Mapping[str, str]) -> Table:
    computed = dict(list(records.groupby("method")))
    rows = []
    for paper in published("mixer_table2").astype({"features": "Int64"}).to_dict("records")[::-1]:
        if (group := computed.get(paper["method"])) is not None:
            cost = {
                "features": group.features.max(),
                "milliseconds": np.average(group.milliseconds, weights=group.images),
            }
            rows.append({"method": paper["method"], "source": "computed"} | _cells(group) | cost)
        rows.append(paper | {"source": "published"})
    caption = (
        f"Leave-one-out accuracy (%) of LDA, and processor time per image. Mixer fuses the widths "
        f"{computed['Mixer'].widths.iloc[0]}. {_UNKNOWN_SETTINGS}"
    )
    return Table("Mixer, Table 2: comparison", caption, as_grid(rows, 1), not_run=not_run_notes(missing, TITLES))


def _by(records: pd.DataFrame, *keys: str) -> list[dict[str, Any]]:
    return [dict(zip(keys, values, strict=True)) | _cells(group) for values, group in records.groupby(list(keys))]


def widths(records: pd.DataFrame, missing: Mapping[str, str]) -> Table:
    grid = as_grid(_by(records, "branches", "width"), 2)
    return Table("Mixer: single widths and branches", "The accuracies (%) behind Figures 4 and 5.", grid)


def grid(records: pd.DataFrame, missing: Mapping[str, str]) -> Table:
    rows = _by(records, "gamma_direct", "gamma_mixed")
    rows = [row | {name: f"{row[name]:g}" for name in ("gamma_direct", "gamma_mixed")} for row in rows]
    return Table("Mixer: regularisation grid", "The accuracies (%) behind Figures 2 and 3.", as_grid(rows, 2))
