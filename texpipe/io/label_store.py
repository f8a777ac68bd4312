"""An image's labels on disk while they are being made, so that memory does not grow with the image."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from texpipe.core.tiling import Window
from texpipe.io.classes import LEFT_OUT
from texpipe.io.source import WHOLE
from texpipe.io.store import damaged

BAND_PIXELS = 1 << 22  # Of labels that are worked on at once.


def signed(labels: np.ndarray) -> np.ndarray:
    """Stored indices, with -1 for what was left out."""
    return np.where(labels == LEFT_OUT, np.int16(-1), labels)


class LabelStore:
    """A byte per pixel, row after row. It is not mapped into memory, since a full disk would then crash the process."""

    def __init__(self, path: Path, planes: int, shape: tuple[int, int]) -> None:
        self.path, self.planes, self.shape = path, planes, shape
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()

    def _offsets(self, plane: int, window: Window) -> Iterator[int]:
        (height, width), left = self.shape, window[1].start or 0
        return ((plane * height + row) * width + left for row in range(*window[0].indices(height)))

    def write(self, plane: int, window: Window, labels: np.ndarray) -> None:
        with self.path.open("r+b") as file:
            for offset, row in zip(self._offsets(plane, window), labels.astype(np.uint8, order="C"), strict=True):
                file.seek(offset)
                file.write(row.data)

    def stored(self, plane: int, window: Window = WHOLE) -> np.ndarray:
        """As uint8."""
        labels = np.empty(
            [len(range(*part.indices(side))) for part, side in zip(window, self.shape, strict=True)], np.uint8
        )
        with self.path.open("rb", buffering=0) as file:
            for offset, row in zip(self._offsets(plane, window), labels, strict=True):
                file.seek(offset)
                if file.readinto(row) != len(row):
                    raise damaged(self.path.parent, "its labels are cut off")
        return labels

    def read(self, plane: int, window: Window = WHOLE) -> np.ndarray:
        return signed(self.stored(plane, window))
