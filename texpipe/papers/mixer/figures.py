"""The Mixer paper's Figures 2 to 5. The paper prints few of their values; those it does are set beside them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from texpipe.papers.mixer.tables import TITLES
from texpipe.papers.tables import NOT_RUN, published
from texpipe.report.plots import Plot, panels
from texpipe.report.sections import Grid, as_grid

# The paper's pairs of data sets, and the gammas that it found best for each.
_PAIRS = {("outex13", "curet"): "10000, 100000", ("usptex", "mbt"): "1, 1"}


def _beside_published(computed: Mapping[tuple[str, str], float]) -> Grid:
    rows = [
        {"data set": TITLES[dataset], "quantity": quantity, "computed": value, "published": reference}
        | {"difference": f"{round(round(value, 1) - reference, 1) + 0.0:+.1f}"}
        for dataset, quantity, reference in published("mixer_text").itertuples(index=False)
        if (value := computed.get((dataset, quantity))) is not None
    ]
    return as_grid(rows, 1)


def _heat_map(axes: Any, title: str, records: pd.DataFrame) -> str:
    """Draw the mean accuracy over the gammas, and return the best pair."""
    table = records.pivot_table("accuracy", "gamma_mixed", "gamma_direct")
    axes.figure.colorbar(axes.imshow(table, origin="lower"), label="accuracy (%)", shrink=0.8)
    row, column = np.unravel_index(table.to_numpy().argmax(), table.shape)
    axes.plot(column, row, "r*")
    axes.set_xticks(range(table.shape[1]), [f"{np.log10(gamma):.2g}" for gamma in table.columns])
    axes.set_yticks(range(table.shape[0]), [f"{np.log10(gamma):.2g}" for gamma in table.index])
    axes.set(
        title=f"{title}: best {table.iloc[row, column]:.1f}",
        xlabel="log10 gamma direct",
        ylabel="log10 gamma mixed",
    )
    return f"{table.columns[column]:g}, {table.index[row]:g}"


def figure2(records: pd.DataFrame, missing: Mapping[str, str]) -> Plot:
    groups = records.groupby("dataset", sort=False)
    figure, axes = panels(1, len(groups), 4.6, 3.9)
    for panel, (dataset, group) in zip(axes.flat, groups, strict=True):
        _heat_map(panel, TITLES[dataset], group)
    best = {(dataset, "best of the grid"): group.accuracy.max() for dataset, group in groups if group.width.max() == 59}
    caption = f"Accuracy at width {records.width.max()} over both branches' regularisation. The star is the maximum."
    return Plot("Mixer, Figure 2: regularisation", caption, figure, _beside_published(best))


def figure3(records: pd.DataFrame, missing: Mapping[str, str]) -> Plot:
    figure, axes = panels(1, len(_PAIRS), 4.6, 3.9)
    rows = []
    for panel, (pair, reference) in zip(axes.flat, _PAIRS.items(), strict=True):
        title, best = " and ".join(TITLES[name] for name in pair), NOT_RUN
        if absent := [TITLES[name] for name in pair if name not in set(records.dataset)]:
            panel.text(0.5, 0.5, f"{NOT_RUN}: needs {' and '.join(absent)}", ha="center")
            panel.set(title=title, xticks=[], yticks=[])
        else:
            best = _heat_map(panel, title, records[records.dataset.isin(pair)])
        rows.append({"data sets": title, "best gammas (direct, mixed)": best, "published": reference})
    return Plot(
        "Mixer, Figure 3: paired averages",
        "Mean accuracy of each pair of data sets.",
        figure,
        as_grid(rows, 1),
    )


def figure4(records: pd.DataFrame, missing: Mapping[str, str]) -> Plot:
    means = records.pivot_table("accuracy", "dataset", "branches", sort=False)[["direct", "mixed", "both"]]
    figure, axes = panels(1, len(means), 3.4, 3.2)
    for panel, (dataset, row) in zip(axes.flat, means.iterrows(), strict=True):
        panel.bar_label(panel.bar(row.index, row, color=["C0", "C1", "C2"]), fmt="%.2f")
        spread = max(np.ptp(row.to_numpy()), 0.1)
        panel.set(title=TITLES[dataset], ylabel="accuracy (%)", ylim=(row.min() - spread, row.max() + spread / 3))
    caption = (
        "Accuracy with either branch or both, averaged over the widths. Published: both are best on Outex13 and CUReT, "
        "the mixed branch on USPtex, and the direct branch on MBT."
    )
    return Plot("Mixer, Figure 4: branches", caption, figure)


def figure5(records: pd.DataFrame, missing: Mapping[str, str]) -> Plot:
    both = records[records.branches == "both"]
    figure, axes = panels(1, 1, 7, 3.8)
    for dataset, group in both.groupby("dataset", sort=False):
        axes[0, 0].plot(group.width, group.accuracy, "o-", label=TITLES[dataset])
    axes[0, 0].set(xlabel="width", ylabel="accuracy (%)", xticks=both.width.unique())
    axes[0, 0].legend()
    computed = {(row.dataset, f"width {row.width}"): row.accuracy for row in both.itertuples()}
    return Plot("Mixer, Figure 5: widths", "Accuracy of a single width.", figure, _beside_published(computed))
