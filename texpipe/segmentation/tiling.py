"""Running a network over an image of any size."""

from collections.abc import Iterator
from itertools import product

Window = tuple[slice, slice]

TILE = 1280


def tiles(shape: tuple[int, ...], margin: int, side: int = TILE) -> Iterator[tuple[Window, Window, Window]]:
    """Yield each tile's place in the image, the window with its margin, and its place in that window.

    With `side` and `margin` multiples of the network's stride, and `margin` its reach, tiling changes no output.
    """

    def spans(length: int) -> Iterator[tuple[slice, slice, slice]]:
        for start in range(0, length, side):
            stop, outer = min(start + side, length), max(start - margin, 0)
            yield (
                slice(start, stop),
                slice(outer, min(stop + margin, length)),
                slice(start - outer, stop - outer),
            )

    for rows, columns in product(spans(shape[0]), spans(shape[1])):
        yield (rows[0], columns[0]), (rows[1], columns[1]), (rows[2], columns[2])
