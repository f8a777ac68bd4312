"""What a detector learns from: a sample of the good images' cells, and of flaws made up on them, of bounded size."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from scipy import ndimage
from torch.nn import functional

from texpipe.core.intensity import MIN_SIDE
from texpipe.core.progress import progress_bar
from texpipe.detection.committee import Rows, usual_parts
from texpipe.detection.features import CELL, Maps, describe
from texpipe.detection.flaws import KINDS, drifted, with_flaws
from texpipe.detection.viewer import View, Viewer

MOST_IMAGES = 160
_GOOD_TILES, _GOOD_ROWS = 128, 24_000
_CROPS, _FEWEST_CROPS, _CROP = 132, 48, 224
_CROPS_TO_AN_AREA, _SHORT_SIDES = 3, 0.2
_ROWS_TO_A_CROP = 120
_GALLERY, _CELLS_TO_A_PATCH = 768, 36
_TOUCHED = 0.1  # The share of a cell that makes it flawed.


class Gallery(NamedTuple):
    """Good patches to show beside a flaw."""

    patches: np.ndarray  # (n, side, side, 1 or 3)
    rows: np.ndarray  # (n, features)


def _some(values: torch.Tensor, count: int, random: np.random.Generator) -> torch.Tensor:
    return values[random.permutation(len(values))[:count]].half()


def _kept_rows(part: torch.Tensor, kept: torch.Tensor) -> torch.Tensor:
    return part.flatten(1).T[functional.adaptive_max_pool2d(kept[None].float(), part.shape[1:]).flatten() > 0]


def _oddest(rows: torch.Tensor, count: int) -> torch.Tensor:
    """Edges and harmless marks are rare, but it is they that must not be taken for flaws."""
    squares = (rows - rows.mean(0)).square()
    oddness = (squares / (squares.mean(0) + 1e-9)).sum(1)
    return rows[oddness.topk(min(count, 1 + len(rows) // 8)).indices].half()


def _flawed_crop(viewer: Viewer, view: View, device: str, random: np.random.Generator) -> list[torch.Tensor]:
    """The rows of each kind of flaw, of the cells clear of them, and then the usual parts of those well clear."""
    kept = np.argwhere(view.kept_cells())
    centre, window = CELL * kept[random.integers(len(kept))] + random.integers(CELL, size=2), []
    for middle, length in zip(centre.tolist(), view.image.shape, strict=False):
        # Other sizes of image must be known to be harmless.
        side = min(_CROP, length) * (random.uniform(0.25, 1) if random.random() < _SHORT_SIDES else 1)
        side = max(int(side - random.integers(CELL)), min(MIN_SIDE, length))
        start = max(min(middle - side // 2, length - side), 0)
        window.append(slice(start, start + side))
    rgb = drifted(viewer.rgb(view, (window[0], window[1])), random)
    rgb, is_flaw = with_flaws(rgb, viewer.profile.channels == 1, random)
    rows = (maps := describe(rgb, viewer.network, device)).rows()
    by_kind = functional.avg_pool2d(torch.from_numpy(is_flaw).float(), CELL, ceil_mode=True).numpy()
    shares = by_kind.max(axis=0)
    parts = *(by_kind >= np.clip(shares.max(), 1e-6, _TOUCHED)), ndimage.maximum_filter(shares, 3) == 0
    is_clear = torch.from_numpy(ndimage.maximum_filter(shares, 9) == 0)
    found = [rows[torch.from_numpy(part.ravel())] for part in parts]
    return [
        _some(each, _ROWS_TO_A_CROP, random)
        for each in found + [_kept_rows(part, is_clear) for part in usual_parts(maps)]
    ]


class Lessons(NamedTuple):
    good: Rows
    odd: Rows
    flawed: list[Rows]  # By kind.
    usual: list[Rows]
    shown: Rows
    patches: np.ndarray  # One for each row of `shown`.
    known: dict[tuple[int, int], Maps]  # By image and tile, so that these need not be described again.

    @classmethod
    def gather(
        cls, viewer: Viewer, view_of: Callable[[int], View], images: Sequence[int], area: int, device: str, seed: int
    ) -> Self:
        """From these good images, which have `area` pixels in all."""
        random, count = np.random.default_rng(seed), len(images)
        crops = -(-int(np.clip(_CROPS_TO_AN_AREA * area / _CROP**2, _FEWEST_CROPS, _CROPS)) // count)
        good, odd, flawed, usual, shown, patches, known = [], [], [], [], [], [], {}
        with progress_bar() as bar:
            for image in bar.track(images, description="good images"):
                view = view_of(image)
                tiles, kept_cells = viewer.tiles(view), view.kept_cells()
                chosen = random.permutation(len(tiles))[: -(-_GOOD_TILES // count)].tolist()
                for number in chosen:
                    maps = known[image, number] = viewer.maps(view, tiles[number], device)
                    window, share = tiles[number].window, count * len(chosen)
                    kept = torch.from_numpy(kept_cells[window])
                    rows, limit = maps.rows()[kept.flatten()], _GOOD_ROWS // share
                    good.append((image, _some(rows, limit, random)))
                    odd.append((image, _oddest(rows, limit // 2)))
                    usual.append([(image, _some(_kept_rows(part, kept), limit, random)) for part in usual_parts(maps)])
                    picks = random.permutation(len(rows))[: 1 + min(_GALLERY // share, len(rows) // _CELLS_TO_A_PATCH)]
                    shown.append((image, rows[picks].half()))
                    cells = np.argwhere(kept_cells[window])[picks] + [each.start for each in window]
                    patches += [viewer.patch(view, cell) for cell in cells]
                for _ in range(crops):
                    found = [(image, each) for each in _flawed_crop(viewer, view, device, random)]
                    flawed.append(found[: len(KINDS)])
                    good.append(found[len(KINDS)])
                    usual.append(found[len(KINDS) + 1 :])
        kinds, joined = ([Rows.join(parts) for parts in zip(*each, strict=True)] for each in (flawed, usual))
        return cls(Rows.join(good), Rows.join(odd), kinds, joined, Rows.join(shown), np.stack(patches), known)

    def gallery(self, suspects: np.ndarray) -> Gallery:
        kept = ~np.isin(self.shown.images.numpy(), suspects)
        return Gallery(self.patches[kept], self.shown.values.numpy()[kept])
