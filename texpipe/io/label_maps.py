"""The marks in a window of a label map, and where they lie."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from texpipe.core.arrays import full_scale
from texpipe.core.errors import InputError
from texpipe.io.artefacts import find_classes
from texpipe.io.classes import Legend, parse_legend
from texpipe.io.images import MAX_CLASSES
from texpipe.io.picture import Picture

_GREY = 0x010101
_LOSSY_BLACK = 16
_MANY_GREYS = 24


class Mark(NamedTuple):
    """One value of a map: its grey value or palette index, if it has one, and the colour that it is shown in."""

    number: int | None
    colour: str
    is_paletted: bool = False  # In a palette of colours, where the number says nothing of the look.
    name: str = ""  # In files that name their classes.


# What lies outside the shapes of an annotation file, or is not painted over.
OUTSIDE = Mark(0, "", name="background")


class LabelMap(NamedTuple):
    marks: list[Mark]
    places: np.ndarray  # (H, W) indices into `marks`, and -1 where the file is transparent or -1.
    legend: Legend = ()  # Empty unless texpipe wrote it.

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


def is_painted_over(picture: Picture) -> bool:
    """Whether this is the grey picture itself, with a few solid colours on it."""
    if picture.pixels.ndim < 3 or picture.pixels.shape[2] != 3 or picture.is_lossy:
        return False
    red, green, blue = np.moveaxis(picture.pixels, 2, 0)
    is_grey = (red == green) & (green == blue)
    is_grainy = is_grey[:, 1:] & is_grey[:, :-1] & (red[:, 1:] != red[:, :-1])
    return bool(is_grainy.sum() > is_grey.sum() / 4 and len(np.unique(red[:, 1:][is_grainy])) > _MANY_GREYS)


def painted_marks(picture: Picture) -> LabelMap:
    """A soft brush's rim, which is a blend, is unlabelled."""
    codes = _codes(picture._replace(stored=None))[0]
    is_painted = (codes % _GREY > 0) & (codes > 0)
    is_inside = is_painted & (ndimage.minimum_filter(codes, 2) == ndimage.maximum_filter(codes, 2))
    values, counts = np.unique(codes[is_inside], return_counts=True)
    colours = values[counts > counts.max(initial=0) / 500]
    is_solid = np.isin(codes, colours)
    if len(colours) > _MANY_GREYS or is_solid.sum() < is_painted.sum() / 3:
        raise InputError("it is painted over the picture, but not in solid colours. Paint at full opacity.")
    places = np.where(is_solid, np.searchsorted(colours, codes) + 1, np.where(is_painted, -1, 0)).astype(np.int16)
    return LabelMap([OUTSIDE, *(Mark(None, f"#{code:06x}", name=f"#{code:06x}") for code in colours)], places)


def plain_marks(picture: Picture, declared: Collection[str]) -> LabelMap:
    """`declared` are values known to be classes, however thin."""
    if picture.pixels.size > 3 and all(each is None or (each == each[:1, :1]).all() for each in picture[:3]):
        marks, places, legend = plain_marks(picture.map(lambda array: array[:1, :1]), declared)
        return LabelMap(marks, np.broadcast_to(places, picture.pixels.shape[:2]), legend)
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
    return LabelMap(marks, places, legend)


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


def kept_by(picture: Picture) -> np.ndarray:
    """(H, W), true where a mask keeps pixels."""
    is_set, opaque = _is_set(picture), picture.opaque
    if opaque is None or picture.alpha is None:
        return is_set
    opaque &= picture.alpha >= ndimage.maximum_filter(picture.alpha, 5) / 2
    return opaque & (is_set | ~is_set[opaque].any())  # A mask painted in black on a transparent layer keeps its paint.
