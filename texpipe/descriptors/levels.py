"""Windows and pyramids that respect a mask."""

from collections.abc import Iterator

import numpy as np
from PIL import Image

_RESIZED_SIDE = 512


def _halve(image: np.ndarray, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Average the kept pixels of each 2 x 2 block. A block is kept if any of them is."""
    if min(mask.shape) < 2:
        return image, mask
    height, width = len(mask) // 2 * 2, mask.shape[1] // 2 * 2
    if mask.all():
        rows = np.add(image[:height:2, :width], image[1:height:2, :width], dtype=np.result_type(image, np.float32))
        return (rows[:, ::2] + rows[:, 1::2]) / 4, np.ones((height // 2, width // 2), bool)
    total = np.zeros((height // 2, width // 2, image.shape[2]), np.result_type(image, np.float32))
    count = np.zeros((height // 2, width // 2, 1), np.uint8)
    for row, column in np.ndindex(2, 2):
        kept = mask[row:height:2, column:width:2, None]
        total += np.where(kept, image[row:height:2, column:width:2], 0)
        count += kept
    return (total / np.maximum(count, 1), count[..., 0] > 0) if count.any() else (image, mask)


def _interior(mask: np.ndarray, radius: int) -> np.ndarray:
    """The pixels whose square surroundings of this radius are all kept, and inside the image."""
    for _ in range(radius):
        rows = mask[:-2] & mask[1:-1] & mask[2:]
        mask = np.zeros_like(mask)
        mask[1:-1, 1:-1] = rows[:, :-2] & rows[:, 1:-1] & rows[:, 2:]
    return mask


def filled(image: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """The image with its kept pixels' mean in place of the others."""
    return np.where(mask[..., None], image, image[mask].mean(axis=0))


def extended(image: np.ndarray, mask: np.ndarray | None, radius: int) -> np.ndarray:
    """The image with masked pixels within `radius` of kept ones filled in from those, as an edge is by padding."""
    if mask is None or mask.all():
        return image
    image, known = image.astype(np.result_type(image, np.float32)), np.pad(mask, 1)
    for _ in range(2 * radius):
        touches = known[:-2, 1:-1] | known[2:, 1:-1] | known[1:-1, :-2] | known[1:-1, 2:]
        rows, columns = np.nonzero(touches & ~known[1:-1, 1:-1])
        down, across = rows + np.array([[-1], [1], [0], [0]]), columns + np.array([[0], [0], [-1], [1]])
        weights = known[down + 1, across + 1, None]
        image[rows, columns] = (image[down % len(mask), across % mask.shape[1]] * weights).sum(0) / weights.sum(0)
        known[rows + 1, columns + 1] = True
    return image


def without_specks(image: np.ndarray, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fill in masked specks and lines up to 4 pixels wide, each of which would cost a whole window's pixels."""
    if mask.all():
        return image, mask
    wide = _interior(np.pad(~mask, 4, "edge"), 2)
    closed = _interior(~wide, 2)[4:-4, 4:-4]
    return (image if np.array_equal(closed, mask) else extended(image, mask, 2)), np.ascontiguousarray(closed)


def resized(image: np.ndarray, mask: np.ndarray | None, zoom: float) -> tuple[np.ndarray, np.ndarray]:
    """The image (H, W, C) and its mask at another magnification; of a large image, a part around a kept pixel."""
    mask = np.ones(image.shape[:2], bool) if mask is None else mask
    rows = np.flatnonzero(mask.any(axis=1))
    columns = np.flatnonzero(mask[row := rows[len(rows) // 2]])
    starts = np.maximum(
        np.minimum([row, columns[len(columns) // 2]], np.subtract(mask.shape, _RESIZED_SIDE // 2)) - _RESIZED_SIDE // 2,
        0,
    )
    window = tuple(slice(start, start + _RESIZED_SIDE) for start in starts)
    image, mask = without_specks(image[window], mask[window])
    width, height = (max(1, round(zoom * side)) for side in mask.shape[::-1])

    def resize(plane: np.ndarray) -> np.ndarray:
        return np.asarray(Image.fromarray(plane.astype(np.float32)).resize((width, height), Image.Resampling.BICUBIC))

    if mask.all():
        return np.dstack([*map(resize, image.transpose(2, 0, 1))]), np.ones((height, width), bool)
    shares = resize(mask)
    return np.dstack([*map(resize, filled(image, mask).transpose(2, 0, 1))]), shares >= shares.max() / 2


def with_whole_windows(image: np.ndarray, mask: np.ndarray, radius: int) -> tuple[np.ndarray, np.ndarray]:
    """Keep only pixels whose windows hold no padding and nothing masked, since their share would depend on the size.

    If there are none, all stay, in a `filled` image.
    """
    inner = _interior(mask, radius)
    return (image, inner) if inner.any() else (filled(image, mask), mask)


def pyramid(image: np.ndarray, mask: np.ndarray | None, radius: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The image (H, W, C) at full, half, quarter, ... size, without end, each `with_whole_windows`."""
    mask = np.ones(image.shape[:2], bool) if mask is None else mask
    while True:
        yield with_whole_windows(image, mask, radius)
        image, mask = _halve(image, mask)
