"""One label map or mask: the marks that it holds, and where."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from texpipe.core.arrays import full_scale
from texpipe.core.errors import InputError
from texpipe.io.artefacts import find_classes
from texpipe.io.classes import Legend, parse_legend
from texpipe.io.images import MAX_CLASSES, read_picture
from texpipe.io.picture import Picture, upright

_GREY = 0x010101
_LOSSY_BLACK = 16


class Mark(NamedTuple):
    """One value of a map: its grey value or palette index, if it has one, and the colour that it is shown in."""

    number: int | None
    colour: str
    is_paletted: bool = False  # In a palette of colours, where the number says nothing of the look.


class Frame(NamedTuple):
    """The upright image that a map belongs to."""

    name: str
    shape: tuple[int, ...]
    orientation: int = 1


class LabelMap(NamedTuple):
    marks: list[Mark]
    places: np.ndarray  # (H, W) indices into `marks`, and -1 where the file is transparent or -1.
    legend: Legend  # Empty unless texpipe wrote it.

    def classes(self, lookup: Sequence[int]) -> np.ndarray:
        """(H, W) int16, given each mark's class or -1."""
        return np.array([*lookup, -1], np.int16)[self.places]


def _eight_bits(pixels: np.ndarray) -> np.ndarray:
    """Colours of any depth, unless they are 8-bit values in a wider type."""
    white = full_scale(pixels)
    if pixels.dtype == np.uint8 or (white > 1 and pixels.max() <= 255) or (white == 1 and pixels.max() > 1):
        return pixels.astype(np.uint8)
    return np.rint(pixels * np.float32(255 / white)).astype(np.uint8)


def _is_plain_palette(picture: Picture) -> bool:
    """Whether a grey palette just packs the greys in use. A whole ramp, as Fiji's inverted one, only displays."""
    return picture.palette is not None and picture.pixels.ndim == 2 and len(np.unique(picture.palette[:, 0])) < 256


def _codes(picture: Picture) -> tuple[np.ndarray, bool]:
    """Whole numbers (H, W), -1 where there is no pixel, and whether they are colours."""
    values = picture.pixels if picture.stored is None or _is_plain_palette(picture) else picture.stored
    is_drawn = None
    if picture.alpha is not None and picture.alpha.min() < picture.alpha.max(initial=1):
        # The faded rim of a stroke has no exact colour.
        is_drawn = (picture.alpha > 0) & (picture.alpha >= ndimage.maximum_filter(picture.alpha, 3))
        values = np.where(is_drawn.T, values.T, False).T
    if values.ndim == 3 and values.shape[2] != 3:
        raise InputError(f"its {values.shape[2]} channels can't be labels. Save it as a grey or RGB PNG.")
    if is_colour := values.ndim == 3 and (values.dtype.itemsize == 1 or bool((values != values[..., :1]).any())):
        red, green, blue = np.moveaxis(_eight_bits(values), 2, 0)
        values = red.astype(np.int32) << 16 | green.astype(np.int32) << 8 | blue
    values = np.atleast_3d(values)[..., 0]
    if values.dtype.kind == "f" and not np.array_equal(values, np.rint(values)):
        raise InputError("labels must be whole numbers. Save it with integer values.")
    if values.dtype.kind == "u" and values.dtype.itemsize > 2:  # A -1 that was cast to an unsigned type.
        values = values.view(values.dtype.str.replace("u", "i"))
    if values.min() < -1 or values.max() >= 2**31:
        raise InputError("labels must be from 0 to 2147483647, or -1 for unlabelled.")
    codes = values.astype(np.int32)
    if is_drawn is not None:
        codes[~is_drawn] = -1
    return codes, is_colour


def _mark(code: int, is_colour: bool, picture: Picture) -> Mark:
    if is_colour:
        return Mark(None if code % _GREY else code // _GREY, f"#{code:06x}")
    if picture.palette is not None and not _is_plain_palette(picture):
        return Mark(code, f"#{picture.palette[code].tobytes().hex()}", picture.pixels.ndim == 3)
    level = 255 * code if picture.pixels.dtype == bool else code if code < 256 else min(code >> 8, 255)
    return Mark(code, f"#{level * _GREY:06x}")


def _in_frame(places: np.ndarray, own_orientation: int, frame: Frame) -> np.ndarray:
    """Some programs show a photograph turned as its EXIF says, and others as it is stored."""
    size = frame.shape[:2]
    if frame.orientation in range(2, 9) and own_orientation == 1:
        turned = upright(places, frame.orientation)
        if turned.shape == size != places.shape:
            return turned
        if turned.shape == size and not np.array_equal(turned, places):
            raise InputError(
                f"{frame.name} has an EXIF rotation, and nothing shows whether this was drawn on it turned or as "
                "stored. Save the photograph without that tag, lying as this does."
            )
    if places.shape != size:
        raise InputError(
            f"it is {places.shape[1]} x {len(places)}, but {frame.name} is {size[1]} x {size[0]}. Resize it."
        )
    return places


def _label_map(picture: Picture, frame: Frame, declared: Collection[str]) -> LabelMap:
    legend = parse_legend(picture.legend)
    codes, is_colour = _codes(picture)
    if picture.palette is not None and picture.pixels.ndim == 3:
        known: Collection[int] = range(len(picture.palette))
    else:
        colours = [int(text[1:], 16) for text in declared if text.startswith("#")]
        numbers = [int(text) for text in declared if not text.startswith("#")]
        known = [*colours, *(number * _GREY for number in numbers)] if is_colour else numbers
    values, places = find_classes(codes, is_colour, picture.is_lossy, known)
    if len(values) > MAX_CLASSES + 2:
        raise InputError(f"it has {len(values)} different values, and a label map may have {MAX_CLASSES} classes.")
    marks = [_mark(code, is_colour, picture) for code in values.tolist() if code >= 0]
    places = places - 1 if values[0] < 0 else places
    # What texpipe wrote lies as the upright image does.
    return LabelMap(marks, _in_frame(places, 0 if legend else picture.orientation, frame), legend)


def read_label_map(path: str, frame: Frame, declared: Collection[str] = ()) -> LabelMap:
    """`declared` are values known to be classes, however thin."""
    picture = read_picture(path, is_map=True)
    try:
        return _label_map(picture, frame, declared)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _is_set(picture: Picture) -> np.ndarray:
    """Where a mask is not 0, as it was before any resizing or lossy saving."""
    pixels, stored = np.atleast_3d(picture.pixels), picture.stored
    is_lit = pixels.any(axis=2)
    # A palette with no black in use is QuPath's, whose background 0 is white.
    if stored is not None and ((not _is_plain_palette(picture) and pixels.shape[2] == 1) or is_lit.all()):
        is_grey_alone = pixels.shape[2] == 1 and _is_plain_palette(picture) and stored.min() == stored.max()
        pixels = pixels if is_grey_alone else stored[..., None]
    brightest = np.nan_to_num(pixels).max(axis=2)
    if brightest.dtype.kind == "f" and brightest.max() <= 1:
        brightest = np.ceil(255 * brightest)
    try:
        values, places = find_classes(brightest.astype(np.int32).clip(0), False, picture.is_lossy)
    except InputError:
        if picture.is_lossy and brightest.max() > 4 * _LOSSY_BLACK:
            return brightest > brightest.max() / 2
        if picture.is_lossy:
            raise
        return brightest > 0  # Many values, as in a masked copy of the image.
    return (values > (_LOSSY_BLACK if picture.is_lossy else 0))[places]


def read_mask(path: str, frame: Frame) -> np.ndarray:
    """(H, W), true where pixels are kept."""
    picture = read_picture(path, is_map=True)
    try:
        is_set, opaque = _is_set(picture), picture.opaque
        if opaque is not None:  # A mask painted in black on a transparent layer keeps what is painted.
            assert picture.alpha is not None
            opaque &= picture.alpha >= ndimage.maximum_filter(picture.alpha, 5) / 2
            is_set = opaque & (is_set | ~is_set[opaque].any())
        return _in_frame(is_set, 0 if picture.legend else picture.orientation, frame)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
