"""The parts of a report."""

from pydantic import BaseModel


class Grid(BaseModel):
    header: list[str]
    rows: list[list[str]]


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
