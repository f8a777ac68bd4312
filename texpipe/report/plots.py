"""A figure, as a file and a section of the report."""

import io
import warnings
from dataclasses import dataclass
from typing import Any

from texpipe.io.store import PathLike, atomic
from texpipe.report.page import data_uri
from texpipe.report.sections import Grid, Section


def as_label(name: str) -> str:
    """A user's name, short enough for an axis, and with dollar signs that start no formula."""
    return name[:24].replace("$", r"\$")


def panels(rows: int, columns: int, width: float, height: float) -> tuple[Any, Any]:
    """A figure and its axes (rows, columns), each of the given size in inches."""
    from matplotlib.figure import Figure  # Slow, and not every report has a plot.

    figure = Figure((columns * width, rows * height), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False)


@dataclass
class Plot:
    title: str
    caption: str
    figure: Any
    grid: Grid | None = None

    def _png(self) -> bytes:
        buffer = io.BytesIO()
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # Glyphs that the font lacks.
            self.figure.savefig(buffer, format="png", dpi=100)
        return buffer.getvalue()

    def as_section(self, png: bytes | None = None) -> Section:
        picture = data_uri(png or self._png(), "png")
        return Section(title=self.title, caption=self.caption, picture=picture, grid=self.grid)

    def save(self, path: PathLike) -> Section:
        with atomic(path) as temporary:
            temporary.write_bytes(png := self._png())
        return self.as_section(png)
