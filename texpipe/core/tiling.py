"""The one way to cut an image into tiles."""

from collections.abc import Iterator
from itertools import pairwise, product
from typing import Literal, NamedTuple

Window = tuple[slice, slice]
Remainder = Literal["short", "drop", "even"]


class Tile(NamedTuple):
    place: Window  # In the image. Places do not overlap.
    window: Window  # The place with its margin.
    inner: Window  # The place within that window.


def _edges(length: int, side: int, remainder: Remainder) -> list[int]:
    if remainder == "even":
        count = -(-length // side)
        return [length * index // count for index in range(count + 1)]
    return [*range(0, length, side), length] if remainder == "short" else [*range(0, length + 1, side)]


def tiles(shape: tuple[int, ...], side: int, margin: int = 0, remainder: Remainder = "short") -> Iterator[Tile]:
    """Tiles of an image (H, W, ...), row by row, none over `side` a side.

    What does not divide makes the last tile "short", is left out ("drop"), or is shared so that all are "even".
    """

    def spans(length: int) -> Iterator[tuple[slice, slice, slice]]:
        for start, stop in pairwise(_edges(length, side, remainder)):
            outer = max(start - margin, 0)
            yield slice(start, stop), slice(outer, min(stop + margin, length)), slice(start - outer, stop - outer)

    for rows, columns in product(spans(shape[0]), spans(shape[1])):
        yield Tile(*zip(rows, columns, strict=True))


def band_rows(shape: tuple[int, ...], pixels: int) -> list[slice]:
    """Ranges of whole rows, of about `pixels` pixels each."""
    return [slice(*pair) for pair in pairwise(_edges(shape[0], max(1, pixels // shape[1]), "short"))]
