"""A decoded image file, and what the decoders share."""

from collections.abc import Callable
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
    is_lossy: bool = False
    gain: float = 1  # By which values of fewer bits were spread over their type's range.
    legend: str = ""  # What a label map that texpipe wrote says of its values.

    @property
    def opaque(self) -> np.ndarray | None:
        return None if self.alpha is None or self.alpha.all() else self.alpha > 0

    def map(self, change: Callable[[np.ndarray], np.ndarray]) -> Picture:
        """With each array of pixels changed alike."""
        pixels, alpha, stored = (None if each is None else change(each) for each in self[:3])
        return self._replace(pixels=pixels, alpha=alpha, stored=stored)  # type: ignore[arg-type]


def upright(array: np.ndarray, orientation: int) -> np.ndarray:
    """Undo an EXIF orientation, 1 to 8."""
    if orientation in (5, 6, 7, 8):
        array = array.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        array = array[:, ::-1]
    if orientation in (3, 4, 7, 8):
        array = array[::-1]
    return np.ascontiguousarray(array)


def check_size(height: int, width: int, channels: int = 1) -> None:
    """For what is decoded at once."""
    if height * width > MAX_PIXELS or height * width * channels > MAX_SAMPLES:
        raise InputError(
            f"{width} x {height} is over the limit of {MAX_PIXELS:,} pixels or {MAX_SAMPLES:,} values that are read at "
            "once. Cut it into parts; segmenting also takes larger tiled TIFF and OME-Zarr."
        )


def is_grey_palette(indices: np.ndarray, palette: np.ndarray, is_map: bool) -> bool:
    """An image is grey if its pixels are, but for a few coloured marks on a grey ramp, as Zeiss draws."""
    is_coloured = (palette != palette[:, :1]).any(axis=1)
    if is_map:
        return not is_coloured.any()
    is_ramp = (palette == np.arange(len(palette))[:, None]).all(axis=1).mean() > _GREY_RAMP
    return bool(is_coloured[indices].mean() <= (_MARKS if is_ramp else 0))


def from_palette(indices: np.ndarray, palette: np.ndarray, alpha: np.ndarray | None, is_grey: bool) -> Picture:
    """Coloured marks on a grey image are left out."""
    if not is_grey:
        return Picture(palette[indices], alpha, indices, palette)
    is_plain = (palette == palette[:, :1]).all(axis=1)
    if not (kept := is_plain[indices]).all():
        alpha = kept if alpha is None else alpha * kept
    return Picture(
        np.where(is_plain, palette[:, 0], np.arange(len(palette))).astype(np.uint8)[indices], alpha, indices, palette
    )


def split_alpha(pixels: np.ndarray) -> Picture:
    return Picture(pixels[..., 0] if pixels.shape[2] == 2 else pixels[..., :-1], pixels[..., -1])
