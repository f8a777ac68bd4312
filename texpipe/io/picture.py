"""A decoded image file, and what the decoders share."""

from typing import NamedTuple

import numpy as np

from texpipe.core.errors import InputError

MAX_PIXELS = 400_000_000
MAX_SAMPLES = 4 * MAX_PIXELS
_GREY_RAMP = 0.8  # The share of a palette that is a plain ramp, where a microscope reserves the rest for its marks.
_MARKS = 0.05


class Picture(NamedTuple):
    pixels: np.ndarray  # (H, W) or (H, W, C), as they are shown.
    alpha: np.ndarray | None = None  # (H, W), 0 where the file has no pixel.
    stored: np.ndarray | None = None  # (H, W), the file's own numbers, where they are not what is shown.
    palette: np.ndarray | None = None  # (n, 3) uint8
    orientation: int = 1  # EXIF's.
    is_lossy: bool = False
    gain: float = 1  # By which values of fewer bits were spread over their type's range.
    legend: str = ""  # What a label map that texpipe wrote says of its values.

    @property
    def opaque(self) -> np.ndarray | None:
        return None if self.alpha is None or self.alpha.all() else self.alpha > 0


def upright(array: np.ndarray, orientation: int) -> np.ndarray:
    """Undo an EXIF orientation, 1 to 8."""
    if orientation in (5, 6, 7, 8):
        array = array.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        array = array[:, ::-1]
    if orientation in (3, 4, 7, 8):
        array = array[::-1]
    return np.ascontiguousarray(array)


def check_size(height: int, width: int, channels: int, pages: int) -> None:
    if pages > 1:
        raise InputError(f"a stack of {pages} pages. Save each page as an image of its own.")
    if height * width > MAX_PIXELS or height * width * channels > MAX_SAMPLES:
        raise InputError(
            f"{width} x {height} x {channels} is over the limit of {MAX_PIXELS:,} pixels "
            f"or {MAX_SAMPLES:,} values. Cut it into parts."
        )


def from_palette(indices: np.ndarray, palette: np.ndarray, alpha: np.ndarray | None, is_map: bool) -> Picture:
    """Grey if its pixels are. A few coloured marks on a grey ramp, as Zeiss draws, are no part of an image."""
    is_coloured = (palette != palette[:, :1]).any(axis=1)
    marks = is_coloured[indices]
    if not marks.any():
        return Picture(palette[:, 0][indices], alpha, indices, palette)
    is_ramp = (palette == np.arange(len(palette))[:, None]).all(axis=1).mean() > _GREY_RAMP
    if is_ramp and not is_map and marks.mean() < _MARKS:
        return Picture(indices.astype(np.uint8), ~marks if alpha is None else alpha * ~marks, indices, palette)
    return Picture(palette[indices], alpha, indices, palette)


def split_alpha(pixels: np.ndarray) -> Picture:
    return Picture(pixels[..., 0] if pixels.shape[2] == 2 else pixels[..., :-1], pixels[..., -1])
