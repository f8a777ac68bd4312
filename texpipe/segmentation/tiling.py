"""Cutting an image of any size into tiles with margins."""

from collections.abc import Iterator
from itertools import product

Window = tuple[slice, slice]

TILE = 1344
# Both are multiples of the networks' stride. The margin covers their reach, which is 160 pixels.
MARGIN = 192


def tiles(shape: tuple[int, ...], side: int = TILE) -> Iterator[tuple[Window, Window, Window]]:
    """Yield each tile's place in the image, the window with its margin, and its place in that window."""

    def spans(length: int) -> Iterator[tuple[slice, slice, slice]]:
        for start in range(0, length, side):
            stop, outer = min(start + side, length), max(start - MARGIN, 0)
            yield slice(start, stop), slice(outer, min(stop + MARGIN, length)), slice(start - outer, stop - outer)

    for rows, columns in product(spans(shape[0]), spans(shape[1])):
        yield (rows[0], columns[0]), (rows[1], columns[1]), (rows[2], columns[2])
