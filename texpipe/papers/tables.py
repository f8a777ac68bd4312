"""A table, as CSV, Markdown, LaTeX and a section of the report."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from texpipe.io.spreadsheets import csv_text
from texpipe.report.sections import Grid, Section

NOT_RUN = "not run"

_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}


def published(name: str) -> pd.DataFrame:
    return pd.read_csv(Path(__file__).parent / "published" / f"{name}.csv")


def not_run_notes(missing: Mapping[str, str], titles: Mapping[str, str]) -> list[str]:
    return [f"{titles[name]}: {reason}" for name, reason in missing.items() if reason]


def _latex(text: str) -> str:
    return re.sub(r"[\\~^&%$#_{}]", lambda match: _LATEX.get(match[0], "\\" + match[0]), text)


def markdown_lines(grid: Grid) -> list[str]:
    rows = [grid.header, ["---"] * len(grid.header), *grid.rows]
    return ["| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in rows]


@dataclass
class Table:
    """`shown` replaces `grid` in the report, where there is room to set it beside the published values."""

    title: str
    caption: str
    grid: Grid
    shown: Grid | None = None
    not_run: list[str] = field(default_factory=list)

    def as_csv(self) -> str:
        return csv_text([self.grid.header, *self.grid.rows])

    def as_markdown(self) -> str:
        return "\n".join([f"**{self.title}.** {self.caption}", "", *markdown_lines(self.grid), ""])

    def as_latex(self) -> str:
        header, *rows = (" & ".join(map(_latex, row)) + r" \\" for row in [self.grid.header, *self.grid.rows])
        lines = [
            r"\begin{table}",
            rf"\caption{{{_latex(self.title)}. {_latex(self.caption)}}}",
            rf"\begin{{tabular}}{{l{'r' * (len(self.grid.header) - 1)}}}",
            *(r"\hline", header, r"\hline", *rows, r"\hline"),
            r"\end{tabular}",
            r"\end{table}",
        ]
        return "\n".join([*lines, ""])

    def as_section(self) -> Section:
        return Section(title=self.title, caption=self.caption, grid=self.shown or self.grid, not_run=self.not_run)
