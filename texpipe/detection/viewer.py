"""From an image of any size and exposure to the features of its windows."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from texpipe.backbones.dinov2 import Dinov2
from texpipe.core.errors import InputError
from texpipe.core.intensity import Facts, Profile
from texpipe.core.tiling import Tile, Window
from texpipe.descriptors.colours import as_rgb, colour_matrix
from texpipe.detection.features import CELL, LEVEL, Maps, describe, mirrored_in
from texpipe.detection.windows import Windows

PATCH = 48  # The side of the patches that a report shows.
_LEAST_SHARE, _ALWAYS_ENOUGH = 0.2, 112**2  # Of the good windows' area, and in pixels.
_EXPOSURE_SLACK = 1.3  # So far beyond the good images' exposures is still put right.


def _in_pixels(window: Window, shape: tuple[int, ...]) -> Window:
    """A window that ends in a short cell starts that much earlier, and so keeps its size."""
    stops = (min(CELL * each.stop, side) for each, side in zip(window, shape, strict=False))
    rows, columns = (
        slice(max(stop - CELL * (each.stop - each.start), 0), stop) for each, stop in zip(window, stops, strict=True)
    )
    return rows, columns


def centres(length: int) -> np.ndarray:
    """The pixel that stands for each cell along one side."""
    starts = np.arange(0, length, CELL)
    return (starts + np.minimum(starts + CELL, length)) // 2


class View(NamedTuple):
    """An image, cut to the box of its mask."""

    image: np.ndarray  # (H, W, C)
    mask: np.ndarray | None
    level: float

    @property
    def area(self) -> int:
        return self.image[..., 0].size

    def kept_cells(self) -> np.ndarray:
        rows, columns = map(centres, self.image.shape[:2])
        kept = np.ones((len(rows), len(columns)), bool) if self.mask is None else self.mask[np.ix_(rows, columns)]
        return kept if kept.any() else ~kept


class Viewer(NamedTuple):
    """How a model sees images."""

    profile: Profile
    levels: tuple[float, float]  # The range of mean values that is put down to exposure.
    colours: list[list[float]]
    network: Dinov2 | None
    windows: Windows

    @classmethod
    def suited(
        cls,
        profile: Profile,
        facts: Sequence[Facts],
        pixels: Sequence[np.ndarray],
        network: Dinov2 | None,
        shapes: Sequence[Sequence[int]],
    ) -> Self:
        """`pixels` has a sample (n, C) of each good image, and `shapes` are those of their views."""
        levels = [each.level for each in facts if each.level] or [1.0]
        windows = Windows.of([[-(-side // CELL) for side in shape[:2]] for shape in shapes])
        viewer = cls(profile, (min(levels) / _EXPOSURE_SLACK, max(levels) * _EXPOSURE_SLACK), [], network, windows)
        exposed = [viewer._exposed(sample[None], each.level)[0] for sample, each in zip(pixels, facts, strict=True)]
        return viewer._replace(colours=colour_matrix(np.concatenate(exposed)))

    def _exposed(self, image: np.ndarray, level: float) -> np.ndarray:
        return self.profile.conform(image) * np.float32(LEVEL / 255 / np.clip(level, *self.levels))

    def rgb(self, view: View, window: Window) -> np.ndarray:
        """A window of pixels, as the features want it."""
        mask = None if view.mask is None or not view.mask[window].any() else view.mask[window]
        return as_rgb(self._exposed(mirrored_in(view.image[window], mask), view.level), self.colours)

    def check(self, view: View) -> None:
        """A few tokens look strange to a model that knows many, whatever they show."""
        least = round(min(CELL**2 * np.prod(self.windows.least) * _LEAST_SHARE, _ALWAYS_ENOUGH))
        if self.network and view.area < least:
            raise InputError(
                f"An image of {view.area} pixels is so much smaller than the good ones that it would seem flawed. "
                f"Give at least {least}, add good images of its size, or fit with `pretrained` false."
            )

    def tiles(self, view: View) -> list[Tile]:
        """In cells. Those that the mask leaves out are skipped."""
        kept = view.kept_cells()
        return [tile for tile in self.windows.tiles(kept.shape) if kept[tile.place].any()]

    def maps(self, view: View, tile: Tile, device: str) -> Maps:
        return describe(self.rgb(view, _in_pixels(tile.window, view.image.shape)), self.network, device)

    def patch(self, view: View, cell: Sequence[int]) -> np.ndarray:
        """(PATCH, PATCH, 1 or 3) uint8 around a cell, to look at."""
        starts = (
            max(min(CELL * at + (CELL - PATCH) // 2, side - PATCH), 0)
            for at, side in zip(cell, view.image.shape, strict=False)
        )
        rows, columns = (slice(start, start + PATCH) for start in starts)
        rgb = self.rgb(view, (rows, columns))[..., : 1 if self.profile.channels == 1 else 3]
        return np.pad(rgb, [(0, PATCH - rgb.shape[0]), (0, PATCH - rgb.shape[1]), (0, 0)]).clip(0, 255).astype(np.uint8)
