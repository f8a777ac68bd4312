"""The parts of a report."""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import BaseModel


class Grid(BaseModel):
    header: list[str]
    rows: list[list[str]]


def as_grid(rows: Sequence[Mapping[str, Any]], digits: int, columns: Sequence[str] = ()) -> Grid:
    def text(value: Any) -> str:
        return (
            "" if value is None or value != value else f"{value:.{digits}f}" if isinstance(value, float) else str(value)
        )

    header = list(columns or dict.fromkeys(name for row in rows for name in row))
    return Grid(header=header, rows=[[text(row.get(name)) for name in header] for row in rows])


class Card(BaseModel):
    picture: str  # A data URI.
    caption: str


class Section(BaseModel):
    title: str
    caption: str = ""
    grid: Grid | None = None
    picture: str = ""  # A data URI.
    cards: list[Card] = []
    legend: list[tuple[str, str]] = []  # Names and their CSS colours.
    not_run: list[str] = []
