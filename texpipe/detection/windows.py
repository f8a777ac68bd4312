"""Cutting images into windows of the sizes that the good images have.

A transformer's tokens change with the size of its window, so in any other size, good cells would look flawed.
"""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple, Self

from texpipe.core.tiling import Tile, tiles

_LONGEST, _MARGIN = 56, 4


def _spans(length: int, least: int, most: int) -> list[tuple[slice, slice, slice]]:
    """Along one side: each place, its window, and the place within that."""
    margin, spans = min(_MARGIN, most // 6), []
    for place, window, _ in tiles((length, 1), most if length <= most else most - 2 * margin, margin, "even"):
        size = min(max(window[0].stop - window[0].start, least), length)
        start = min(window[0].start, length - size)
        spans.append((place[0], slice(start, start + size), slice(place[0].start - start, place[0].stop - start)))
    return spans


class Windows(NamedTuple):
    """The least and the most rows and columns, in cells."""

    least: Sequence[int]
    most: Sequence[int]

    @classmethod
    def of(cls, grids: Sequence[Sequence[int]]) -> Self:
        least, most = [], []
        for lengths in zip(*grids, strict=True):
            most.append(min(max(lengths), _LONGEST))
            windows = (window for length in set(lengths) for _, window, _ in _spans(length, 0, most[-1]))
            least.append(min(window.stop - window.start for window in windows))
        return cls(least, most)

    def tiles(self, grid: Sequence[int]) -> list[Tile]:
        rows, columns = map(_spans, grid, self.least, self.most, strict=True)
        return [Tile(*zip(*pair, strict=True)) for pair in product(rows, columns)]
